/*
 * Samples where a process's threads spend their CPU time, with no stops. overhead.c passes the
 * samples to slowdown.h. The sampling has a cost of its own, and pauses when that has used up its
 * allowance.
 */
#pragma once

#include "memspy/memory/budget.h"
#include "memspy/memory/slowdown.h"
#include "memspy/sample/sampled_process.h"
#include "memspy/target/perf_event.h"

struct ms_metered_thread {
    pid_t tid;
    struct ms_perf_event event;
    uint64_t run_count;
};

struct ms_meter_account {
    int64_t overspent; /* in nanoseconds */
    bool is_paused;
};

/* A zeroed one is ready. */
struct ms_meter {
    MS_VEC(struct ms_metered_thread) threads;
    struct ms_meter_account with, without; /* for time with breakpoints on, and off */
};

struct ms_meter_reading {
    struct ms_time_mix samples;
    uint64_t cost; /* to the target, in nanoseconds */
};

/*
 * Returns the samples since the last call. Sampling that interval may cost @allowance nanoseconds.
 * From now on it samples the threads that have run since the time @active_since. @is_off says that
 * breakpoints are off.
 */
struct ms_meter_reading ms_meter_read(struct ms_meter *meter, struct ms_sampled_process *sampled,
                                      const struct ms_costs *costs, uint64_t active_since,
                                      uint64_t allowance, bool is_off);
void ms_meter_close(struct ms_meter *meter);
