/*
 * The state that any engine of --memory needs for one process: its budget, its allocators and its
 * traced threads. What belongs to breakpoints is in breakpoint_engine.h.
 */
#pragma once

#include "memspy/memory/budget.h"
#include "memspy/memory/stats_thread.h"
#include "memspy/sample/tick_context.h"

/* What all hunts share. */
struct ms_tracker_shared {
    struct ms_tick_context *tick_context;
    struct ms_costs costs;
    uint64_t random;
    size_t thinning; /* by how much the busy processes must thin their samples to share memspy */
    struct ms_stack_copy copy;
    struct ms_alloc_record *undecoded; /* whose stack is in that copy */
    struct ms_read_cache scratch;
    struct ms_python_stack scratch_stack;
    struct ms_unwinder *unwinder;
    struct ms_memory_events outbox;
};

/* From 0 to 1, and neither. */
double ms_tracker_random(struct ms_tracker_shared *shared);

struct ms_traced_thread;

struct ms_tracked_process {
    struct ms_tracker_shared *shared;
    struct ms_sampled_process *sampled;
    struct ms_stats_job *job;
    struct ms_allocator_info allocators;
    ms_blocks to_poll; /* not yet handed to the account */
    unsigned blind_spots;

    struct ms_budget budget;
    uint64_t switch_cost; /* in nanoseconds, since the start */
    bool is_resting;      /* to pay back a debt, with every thread released */

    const struct ms_traced_thread_ops *thread_ops; /* the engine's */
    MS_VEC(struct ms_traced_thread *) threads;
    struct ms_map refused; /* threads that cannot have a rig, to when they are tried again */
};

static inline struct ms_reader *ms_tracked_reader(const struct ms_tracked_process *tracked)
{
    return &tracked->sampled->process.reader;
}

/* 0 if it cannot be read. */
uint64_t ms_tracked_word(const struct ms_tracked_process *tracked, uint64_t address);

/* Takes over @job. @share is the part of the target's time that stops may take. */
void ms_tracked_init(struct ms_tracked_process *tracked, struct ms_tracker_shared *shared,
                     struct ms_sampled_process *sampled, struct ms_stats_job *job, double share);
/* Its rigs must have been removed. */
void ms_tracked_deinit(struct ms_tracked_process *tracked);
