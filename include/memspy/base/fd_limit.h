/*
 * Budgets memspy's own file descriptors. Code in target/, sample/ and memory/ asks here before it
 * keeps one open. Descriptors that only save time may use the first part of RLIMIT_NOFILE. The last
 * part is a reserve, for files that are open for a moment, for libraries and for the daemon's
 * clients.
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
 * Whether @fd, which has just been opened and only saves time, may stay open. If not, the caller
 * closes it and uses its slower method.
 */
bool ms_fd_can_spare(int fd);
/* Whether one more essential descriptor can be opened without using the reserve. */
bool ms_fd_has_room(void);
