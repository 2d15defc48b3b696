/*
 * Divides the growth that no line was seen to hold, for leak_estimate.c: into copied pages, pages
 * of files, free space in allocators, and the lines that first touched the rest.
 */
#pragma once

#include "memspy/analysis/leak_result.h"

/* Fills in @estimate's parts. Its account, its holders and its free space must be there. */
void ms_growth_parts_compute(const struct ms_profile *profile, struct ms_leak_estimate *estimate);
