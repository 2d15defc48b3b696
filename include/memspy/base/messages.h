/* Prints messages and progress lines on standard error, for cli/, record/ and daemon/. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "memspy/base/error.h"

/* Prints one line. Control characters are escaped, because a message may quote the target. */
void ms_say(const char *format, ...) MS_PRINTF(1, 2);

/* Shows a line that the next one replaces, only on a terminal. Returns whether it was shown. */
bool ms_progress(const char *format, ...) MS_PRINTF(1, 2);
void ms_progress_clear(void);

bool ms_wants_colour(FILE *out);
