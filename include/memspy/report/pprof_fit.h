/*
 * Chooses where to cut stacks short, so that pprof.c's file of them stays within a server's limits.
 * daemon/fleet_profile.c does the cutting.
 */
#pragma once

#include "memspy/profile/profile.h"

/* In bytes: the longest label that the limits leave room for. */
#define MS_PPROF_LABEL_MAX 100

/* One sample of the file. Several have the same stack if their labels differ. */
struct ms_pprof_row {
    uint32_t stack;
    double importance; /* not negative */
};

struct ms_pprof_contents {
    const struct ms_profile *profile;
    MS_VEC(struct ms_pprof_row) rows;
    size_t label_count; /* of distinct values; at least 1 */
};

struct ms_pprof_limits {
    size_t samples;
    size_t bytes; /* before compression */
};

/*
 * Fills @ret with the part to keep of each stack in the profile: the stack itself, or one of its
 * callers. The limits hold if each cut stack ends in one marker frame, and equal ones are summed.
 * The calls with the least importance under them go first, and none goes if all fit.
 */
void ms_pprof_fit(const struct ms_pprof_contents *contents, struct ms_pprof_limits limits,
                  ms_ids *ret);
