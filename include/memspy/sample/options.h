/* What to sample, and how. */
#pragma once

#include "memspy/sample/stats.h"

struct ms_sampling {
    enum ms_mode mode;
    uint64_t period;
    uint64_t duration;   /* 0 for no limit */
    double max_overhead; /* a share of the time; 0 for no limit */
    bool subprocesses;
    bool is_for_one_process; /* the command has no --subprocesses to suggest */
    bool native;
    bool nonblocking;
    bool memory;      /* a companion samples allocations, and has most of the overhead */
    bool watches_gil; /* on every tick, whatever is sampled */
    /* One tick for each start, with a sample for every thread, even one that cannot be read. */
    bool single_tick;
};

static inline bool ms_sampling_unwinds(const struct ms_sampling *options)
{
    return options->native || options->memory;
}
