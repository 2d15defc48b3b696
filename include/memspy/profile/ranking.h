/* A profile summed by function, by line or by thread. */
#pragma once

#include "memspy/profile/profile.h"

enum ms_grouping {
    MS_BY_FUNCTION,
    MS_BY_LINE,
    MS_BY_THREAD,
};

enum ms_order {
    MS_ORDER_OWN,
    MS_ORDER_TOTAL,
};

struct ms_rank {
    uint32_t id;    /* a frame of the group, or the thread */
    uint64_t own;   /* the weight with it on top */
    uint64_t total; /* the weight with it anywhere, counted once however often it recurs */
};

typedef MS_VEC(struct ms_rank) ms_ranking;

/* Replaces the contents of @ret, largest first. */
void ms_profile_rank(const struct ms_profile *profile, enum ms_grouping grouping,
                     enum ms_order order, ms_ranking *ret);
