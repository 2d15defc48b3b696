/*
 * Shares out memspy's own file descriptors, for code that would keep one open. Those that only save
 * time get the first part of the limit. The last part is a reserve, for files that are open for a
 * moment, for libraries and for the daemon's clients.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Raises the soft limit to the hard one. */
void ms_fd_limit_raise(void);
/* Puts back the limit that memspy was started with, for a child that is about to call exec. */
void ms_fd_limit_restore(void);
uint64_t ms_fd_limit(void);

/*
 * Whether @fd, which has just been opened, may stay open although memspy could do without it.
 * If not, the caller closes it and takes its slower way.
 */
bool ms_fd_can_spare(int fd);
/* Whether one more descriptor that memspy cannot do without would leave the reserve whole. */
bool ms_fd_has_room(void);
