/* Lowers the rate for as long as the pauses would cost the target more than it allows. */
#pragma once

#include "memspy/sample/stats.h"

struct ms_governor {
    uint64_t asked_period;
    double max_overhead; /* a share of the time; 0 for no limit */

    struct ms_stats at_last_review;
    double pause; /* of a running thread in one tick, smoothed */
};

/* Call it after each tick. Returns the period for the next. */
uint64_t ms_governor_review(struct ms_governor *governor, const struct ms_stats *stats,
                            uint64_t period);
