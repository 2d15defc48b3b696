/*
 * The state that any engine of --memory needs for one process: its budget, its allocators and its
 * traced threads. An engine embeds it; see breakpoint_engine.h and fault_engine.h.
 */
#pragma once

#include "memspy/memory/budget.h"
#include "memspy/memory/stats_thread.h"
#include "memspy/sample/tick_context.h"

/* What all tracked processes share. tracker.c owns it, and only the sampler's thread uses it. */
struct ms_tracker_shared {
    struct ms_tick_context *tick_context;
    struct ms_costs costs;
    uint64_t random; /* the state of ms_tracker_random */
    size_t thinning; /* divides each process's sampling rate, when many are busy */
    struct ms_stack_copy copy;
    struct ms_alloc_record *undecoded; /* the record whose stack is in that copy, or NULL */
    struct ms_read_cache scratch;
    struct ms_python_stack scratch_stack;
    struct ms_unwinder *unwinder;
    struct ms_memory_events outbox; /* not yet pushed to the event queue */
};

/* Returns a random number strictly between 0 and 1. */
double ms_tracker_random(struct ms_tracker_shared *shared);

struct ms_traced_thread;
struct ms_traced_thread_ops;

struct ms_tracked_process {
    struct ms_tracker_shared *shared;
    struct ms_sampled_process *sampled;
    struct ms_allocator_info allocators; /* this and the next are only for breakpoints */
    ms_blocks to_poll;                   /* not yet handed to the stats job */
    unsigned blind_spots;                /* of enum ms_blind_spot */

    struct ms_budget budget;
    uint64_t switch_cost; /* in nanoseconds, since the start */
    bool is_suspended;    /* all threads are released: in debt, between bursts, or at shutdown */

    const struct ms_traced_thread_ops *thread_ops; /* the engine's */
    unsigned keepers; /* of enum ms_keeper, as which it keeps threads seized */
    MS_VEC(struct ms_traced_thread *) threads;
    struct ms_map refused; /* threads whose events could not be opened, to their next try */
};

static inline struct ms_reader *ms_tracked_reader(const struct ms_tracked_process *tracked)
{
    return &tracked->sampled->process.reader;
}

/* Returns the target's word at @address, or 0 if it cannot be read. */
uint64_t ms_tracked_word(const struct ms_tracked_process *tracked, uint64_t address);

/* @share is the part of the target's time that stops may take. */
void ms_tracked_init(struct ms_tracked_process *tracked, struct ms_tracker_shared *shared,
                     struct ms_sampled_process *sampled, const struct ms_traced_thread_ops *ops,
                     unsigned keepers, double share);
