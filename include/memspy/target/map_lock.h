/*
 * Tells whether a process holds the lock on its own memory map, as in fork or munmap, for
 * sample/map_calls.c. Every read of its memory waits for that lock, and the kernel has no way to
 * try it. So a helper thread makes a read, and the caller sees whether that blocks.
 */
#pragma once

#include "memspy/target/process.h"

/* Returns false too if it is not known. Takes some microseconds, and never over 0.4 ms. */
bool ms_map_is_locked(const struct ms_process *process);
