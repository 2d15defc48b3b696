/* Keeps two memspy commands from writing one file, in which case one result would be lost. */
#pragma once

#include <stdbool.h>

/*
 * Locks the name @path, whether or not a file has it yet. False if it is locked already. Where the
 * folder cannot be locked, it is true.
 */
bool ms_output_lock(const char *path);
/* The end of memspy does the same. */
void ms_output_unlock_all(void);
