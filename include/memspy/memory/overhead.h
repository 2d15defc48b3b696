/*
 * Adds up all that --memory costs one process, and keeps that within --max-overhead. Stops are paid
 * from a budget (budget.h), whose share is set here. breakpoint_engine.c calls this at each poll,
 * and tracker.c reports the total.
 */
#pragma once

#include "memspy/memory/duty.h"
#include "memspy/memory/meter.h"

/* Set duty.share and zero the rest. */
struct ms_overhead {
    struct ms_meter meter;
    struct ms_slowdown slowdown;
    struct ms_duty duty;
    double switch_share; /* of the time, that context switches lose while breakpoints are on */
    double meter_share;  /* of the time, that the meter costs */
    double stop_share;   /* of the time, that the budget is to have */
    double unreported;   /* seconds lost; negative after a correction */

    /* The input of the last review. */
    uint64_t time;
    uint64_t stop_cost;
    uint64_t switch_cost;
};

struct ms_overhead_input {
    uint64_t now;
    uint64_t active_since; /* a thread that has not run since is idle */
    uint64_t stop_cost;    /* in nanoseconds, since the start */
    uint64_t switch_cost;  /* likewise */
    double utilization;    /* the process's CPU seconds per second */
};

/* Accounts for the time since the last review, and updates stop_share and duty.is_off. */
void ms_overhead_review(struct ms_overhead *overhead, struct ms_sampled_process *sampled,
                        const struct ms_costs *costs, struct ms_overhead_input input);
/* Returns the nanoseconds that the process has lost since the last call. */
uint64_t ms_overhead_take(struct ms_overhead *overhead);
