/* Tells the C library among a process's files, for all code that looks for it or leaves it out. */
#pragma once

#include <stdbool.h>

/* Whether @path is named as glibc's or musl's C library is. */
bool ms_is_libc_file(const char *path);
