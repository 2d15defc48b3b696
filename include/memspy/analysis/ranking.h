/* Sums a profile by function, line, thread or process, for the tables of the reports and top. */
#pragma once

#include "memspy/analysis/call_tree.h"

enum ms_order {
    MS_ORDER_OWN,
    MS_ORDER_TOTAL,
};

struct ms_rank {
    uint32_t id; /* a frame of the group, the thread or the process */
    struct ms_weights weights;
    struct ms_weights base;
};

typedef MS_VEC(struct ms_rank) ms_ranking;

enum ms_relation {
    MS_EVERYTHING,
    MS_CALLERS, /* the direct callers of the query's frame, by the weight of those calls */
    MS_CALLEES,
};

struct ms_rank_query {
    const struct ms_profile *profile;
    const struct ms_tallies *tallies;
    const struct ms_tallies *base; /* or NULL */
    enum ms_grouping grouping;
    enum ms_order order;
    enum ms_relation relation;
    uint32_t focus; /* the frame whose callers or callees are wanted */
};

/* Replaces the contents of @ret, largest first. */
void ms_rank(struct ms_rank_query query, ms_ranking *ret);
