/*
 * Adds up all that --memory costs one process, and keeps that within --max-overhead. Stops are paid
 * from a budget (budget.h), whose share is set here. tracked_process.c calls this at each look.
 */
#pragma once

#include "memspy/memory/duty.h"
#include "memspy/memory/meter.h"

/* A zeroed one with the share of its duty is ready. */
struct ms_overhead {
    struct ms_meter meter;
    struct ms_slowdown slowdown;
    struct ms_duty duty;
    double switch_share; /* of the time, that context switches lose while breakpoints are on */
    double meter_share;
    double stop_share; /* that the budget is to have */
    double unreported; /* seconds lost; negative after a correction */

    /* At the last review. */
    uint64_t time;
    uint64_t stop_cost;
    uint64_t switch_cost;
};

struct ms_overhead_input {
    uint64_t now;
    uint64_t lately;    /* a thread that has not run since is idle */
    uint64_t stop_cost; /* these two in nanoseconds, since the start */
    uint64_t switch_cost;
    double utilization;
};

void ms_overhead_review(struct ms_overhead *overhead, struct ms_sampled_process *sampled,
                        const struct ms_costs *costs, struct ms_overhead_input input);
/* The nanoseconds lost since the last call. */
uint64_t ms_overhead_take(struct ms_overhead *overhead);
