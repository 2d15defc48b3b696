/* Finds which functions changed between a baseline and a profile. For the reports. */
#pragma once

#include "memspy/analysis/baseline.h"

struct ms_changed_function {
    uint32_t frame;
    struct ms_change own;
    struct ms_change total;
};

struct ms_comparison {
    struct ms_change whole;
    MS_VEC(struct ms_changed_function) functions; /* beyond the noise, largest change first */
    size_t unchanged;
    /* The function that accounts best for the change, with the libraries that it calls. */
    uint32_t lead_frame; /* or MS_NO_FRAME */
    struct ms_change lead;
};

/* The caller frees the vector. */
struct ms_comparison ms_compare(const struct ms_profile *profile,
                                const struct ms_baseline *baseline);
/* Returns the change in own time, or if that is noise, in total time. */
struct ms_change ms_main_change(const struct ms_changed_function *function);
/* Whether the whole time grew by more than @share, and by more than rounding to ticks explains. */
bool ms_is_slower_by(const struct ms_profile *profile, const struct ms_baseline *baseline,
                     double share);

static inline double ms_step_of(struct ms_change change)
{
    return change.after - change.before;
}
