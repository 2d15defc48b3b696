/* How far a recording can be trusted, and what it cost the target. */
#pragma once

#include "memspy/report/report.h"

/* The rate reached, the samples lost and the pauses. */
void ms_write_quality(FILE *out, const struct ms_profile *profile);
/* What a reader of the profile must know, a line each; usually nothing. */
void ms_write_caveats(FILE *out, const struct ms_profile *profile);
/* Why a profile has no samples, and what to try. */
const char *ms_explain_empty(const struct ms_recording *recording);
