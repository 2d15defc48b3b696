/* What to sample, and how. The command line fills this in, for the sampler, dump/ and memory/. */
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
    bool keeps_waits; /* sample every thread as wall mode does, but count only what @mode does */
    bool watches_gil; /* poll the GIL on every tick, in any mode */
    /* For dumps: each start takes one tick, with a sample even for a thread that cannot be read. */
    bool single_tick;
};

static inline bool ms_sampling_unwinds(const struct ms_sampling *options)
{
    return options->native || options->memory;
}

/* Returns the mode that decides which threads are read. */
static inline enum ms_mode ms_sampled_mode(const struct ms_sampling *options)
{
    return options->keeps_waits ? MS_MODE_WALL : options->mode;
}
