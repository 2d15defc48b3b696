/* Talking to the user. Messages go to standard error, and may quote the target. */
#pragma once

#include <stdbool.h>
#include <stdio.h>

#include "memspy/base/error.h"

void ms_say(const char *format, ...) MS_PRINTF(1, 2);

/* A line that the next one replaces. Shown only on a terminal; returns whether it was. */
bool ms_progress(const char *format, ...) MS_PRINTF(1, 2);
void ms_progress_clear(void);

bool ms_wants_colour(FILE *out);
