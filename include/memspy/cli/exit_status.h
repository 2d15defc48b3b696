/* Turns a failure into a message and an exit status, for every command. */
#pragma once

#include "memspy/base/error.h"

enum {
    MS_EXIT_DONE = 0,
    MS_EXIT_FAILED = 1,
    MS_EXIT_USAGE = 2,
    MS_EXIT_SLOWER = 3, /* than --fail-over allows */
};

/* Prints @err and returns the exit status for it. */
int ms_print_error(const struct ms_error *err);
