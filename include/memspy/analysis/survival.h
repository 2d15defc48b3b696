/*
 * Estimates what share of each site's blocks is never freed, from the blocks that were watched.
 * bucket_growth.c calls it.
 */
#pragma once

#include "memspy/profile/profile.h"

struct ms_survival {
    double share;
    bool is_proven;     /* a block like its own was watched to MS_PROVEN_AGE */
    bool is_suspect;    /* such a block was watched for at least some milliseconds */
    unsigned survivors; /* if most blocks were freed, those that outlived the last free; else 0 */
};

/* Returns an estimate for each site of the profile's alloc_table. The caller frees the result. */
struct ms_survival *ms_survival_estimate(const struct ms_profile *profile);
