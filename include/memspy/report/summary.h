/*
 * Describes how far a recording can be trusted, and what it cost the target. For cli/, html.c and
 * top.
 */
#pragma once

#include "memspy/report/report.h"

/* Writes the rate reached, the samples lost and the pauses. */
void ms_write_quality(FILE *out, const struct ms_profile *profile);
/* Writes the warnings that a reader of the profile needs, one a line; usually none. */
void ms_write_caveats(FILE *out, const struct ms_profile *profile);
/* Returns why a profile has no samples, and what to try. */
const char *ms_explain_empty(const struct ms_recording *recording);
