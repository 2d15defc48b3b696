/* Estimates who holds the memory that a process has gained, for reports, top and the daemon. */
#pragma once

#include "memspy/analysis/leak_result.h"

/* Replaces the contents of @ret. */
void ms_holdings_estimate(const struct ms_profile *profile, struct ms_holdings *ret);
void ms_holdings_free(struct ms_holdings *holdings);
