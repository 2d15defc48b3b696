/*
 * Decides when to trace threads from their start, for fault_engine.c. A thread that serves one
 * request can end before any poll sees it. Tracing a start costs a dozen stops, so only some are
 * traced, and each stands for the others.
 */
#pragma once

#include "memspy/sample/sampled_process.h"

/* A zeroed one is ready. */
struct ms_short_threads {
    bool are_wanted; /* memory rises unclaimed, while threads that end take faults */
    uint64_t reviewed_at;
    uint64_t unclaimed; /* bytes, when those last rose by much */
    uint64_t wanted_until;
    uint64_t ended_faults; /* of all threads that had ended at the last count */
    /* Decaying sums of faults, since they were first wanted. */
    double all_faults;
    double traced_faults; /* the caller adds to this */
};

void ms_short_threads_review(struct ms_short_threads *threads, struct ms_sampled_process *sampled,
                             uint64_t now);
/* Returns how many threads one that is traced from its start stands for. */
double ms_short_threads_weight(const struct ms_short_threads *threads);
