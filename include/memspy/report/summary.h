/* How far a recording can be trusted, and what it cost the target. */
#pragma once

#include "memspy/report/report.h"

/* @problem is the latest reason for a dropped sample. */
void ms_write_summary(FILE *out, const struct ms_report *report, const char *problem);
/* Why a profile has no samples, and what to try. */
const char *ms_explain_empty(const struct ms_report *report);
