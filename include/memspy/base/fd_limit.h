/* Shares out memspy's own file descriptors, for code that would keep one open. */
#pragma once

#include <stdbool.h>

/*
 * Whether @fd, which has just been opened, may stay open although memspy could do without it.
 * If not, the caller closes it and takes its slower way.
 */
bool ms_fd_can_spare(int fd);
