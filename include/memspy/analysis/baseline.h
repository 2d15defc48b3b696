/* An earlier profile, in the frames and stacks of the one that it is compared with. */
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

/* In seconds of weight for each second that was observed. */
struct ms_change {
    double before;
    double after;
    bool is_noise; /* sampling alone could explain the difference */
};

struct ms_change ms_change_of(const struct ms_profile *profile, const struct ms_baseline *baseline,
                              uint64_t before, uint64_t after);
