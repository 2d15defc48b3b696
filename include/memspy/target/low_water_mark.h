/*
 * Finds how many bytes a read waits for, so that transfer.c can tell whether a stop cut it short.
 * /proc does not show that, so it asks a duplicate of the target's descriptor.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/*
 * Returns a stream socket's SO_RCVLOWAT or a terminal's VMIN, for the descriptor @fd of the thread
 * @tid, whose file has @mode. Returns 0 for other files, and if it cannot be known.
 */
uint64_t ms_low_water_mark(pid_t tid, int fd, mode_t mode);
