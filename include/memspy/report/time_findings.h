/* Puts into words what a report of time opens with, for text.c and the page. */
#pragma once

#include "memspy/analysis/pauses.h"
#include "memspy/analysis/time_shares.h"
#include "memspy/report/report.h"

/* The caller frees the texts. "The event loop was blocked for 407 ms in lookup (api.py:11), ..." */
char *ms_pause_group_text(const struct ms_profile *profile, const struct ms_pause_group *group);
/* Returns a line each for much garbage collection, a lack of CPU and throttling; usually "". */
char *ms_time_warnings(const struct ms_profile *profile, const struct ms_time_shares *shares);
/* Returns a line each for the largest packages and imports, up to @limit of them, or "". */
char *ms_packages_text(const struct ms_profile *profile, const struct ms_time_shares *shares,
                       size_t limit);

/* Writes all of those and the user's hottest lines, with up to @limit of each. */
void ms_write_time_findings(FILE *out, const struct ms_profile *profile, size_t limit);
