/* Tells the interpreter's machinery for making calls from the work that a program asked of it. */
#pragma once

#include <stdbool.h>

/* For a native function of the interpreter itself. @file may be NULL. */
bool ms_is_plumbing(const char *function, const char *file, bool inlined);
/* The same for the helpers that Cython compiles into each extension. */
bool ms_is_cython_plumbing(const char *function);
