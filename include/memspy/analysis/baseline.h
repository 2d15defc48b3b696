/*
 * Compares a profile with an earlier one, the baseline, whose samples are translated into the
 * frames and stacks of the later one. The reports use it to show what changed.
 */
#pragma once

#include "memspy/profile/profile.h"

struct ms_baseline {
    const char *name;
    struct ms_recording recording;
    struct ms_tallies tallies; /* threads are not kept apart */
};

/* Adds the stacks of @base to @profile. A file that has moved is taken for the same file. */
struct ms_baseline ms_baseline_import(struct ms_profile *profile, const struct ms_profile *base,
                                      const char *name);

/* A weight in each of the two profiles, in seconds for each second that was observed. */
struct ms_change {
    double before;
    double after;
    bool is_noise; /* sampling alone could explain the difference */
};

/* Turns a weight in the baseline, @before, and one in @profile, @after, into comparable rates. */
struct ms_change ms_change_of(const struct ms_profile *profile, const struct ms_baseline *baseline,
                              uint64_t before, uint64_t after);
