/*
 * Keeps two memspy commands from writing the same file, which would lose one result. output.c takes
 * the locks, and cli/record.c and cli/top.c release them.
 */
#pragma once

#include <stdbool.h>

/*
 * Locks the name @path, whether or not a file has it yet. Returns false if it is locked already.
 * Returns true, with no lock, if the folder does not support locking.
 */
bool ms_output_lock(const char *path);
/* Releases every lock, as memspy's exit also does. */
void ms_output_unlock_all(void);
