/* Lowers the sampler's rate for as long as its pauses would exceed --max-overhead. */
#pragma once

#include "memspy/sample/stats.h"

struct ms_governor {
    uint64_t asked_period;
    double max_overhead; /* a share of the time; 0 for no limit */

    struct ms_stats at_last_review;
    double pause; /* nanoseconds that a running thread is paused per tick, smoothed */
};

/* Call it after each tick. Returns the period for the next. */
uint64_t ms_governor_review(struct ms_governor *governor, const struct ms_stats *stats,
                            uint64_t period);
