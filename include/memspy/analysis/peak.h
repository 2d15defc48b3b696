/*
 * Finds the largest size that a profile's processes reached together, and the stacks that had
 * raised memory to it. leak_estimate.c calls it.
 */
#pragma once

#include "memspy/analysis/blame.h"

/* A zeroed one is empty. */
struct ms_peak {
    struct ms_peak_size size;
    struct ms_tallies raised;
    ms_lines lines;
    bool is_coarse; /* most of those bytes were charged without samples of page faults */
};

/* A copy leaves a process's resident size as it is, and raises only the sum over a tree. */
bool ms_pages_raise_size(const struct ms_profile *profile, enum ms_page_kind kind);
void ms_peak_compute(const struct ms_profile *profile, struct ms_peak *ret);
void ms_peak_free(struct ms_peak *peak);
