/*
 * Recognizes the native functions that only implement Python calls ("plumbing"), as opposed to work
 * that the program asked for. For record/recorder.c.
 */
#pragma once

#include <stdbool.h>

/* Whether @function, of the interpreter itself, is plumbing. @file may be NULL. */
bool ms_is_plumbing(const char *function, const char *file, bool inlined);
/* Whether @function is one of the call helpers that Cython compiles into each extension. */
bool ms_is_cython_plumbing(const char *function);
