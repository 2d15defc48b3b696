/* What share of each site's blocks is never freed, as far as the watched ones tell. */
#pragma once

#include "memspy/profile/profile.h"

struct ms_survival {
    double share;
    bool is_proven;     /* a block like its own was watched to MS_PROVEN_AGE */
    bool is_suspect;    /* or at least for some milliseconds */
    unsigned survivors; /* that outlived its last free, where most were freed; otherwise 0 */
};

/* By the ledger's sites. The caller frees the result. */
struct ms_survival *ms_survival_estimate(const struct ms_profile *profile);
