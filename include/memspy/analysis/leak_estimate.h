/*
 * Estimates which lines hold the memory that a process has gained, for reports, top and the daemon.
 * It divides each bucket's growth (bucket_growth.h) among the lines whose samples survive.
 */
#pragma once

#include "memspy/analysis/leak_result.h"

/* Replaces the contents of @ret. */
void ms_leak_estimate_compute(const struct ms_profile *profile, struct ms_leak_estimate *ret);
void ms_leak_estimate_free(struct ms_leak_estimate *estimate);
