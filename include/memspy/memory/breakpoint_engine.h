/*
 * Samples the allocations of one process with hardware breakpoints, for tracker.c. Each active
 * thread has four: two probes sample allocations, and two free watches see whether those blocks are
 * freed. docs/memory-methods.md explains the method.
 *
 * A sample passes through these modules: alloc_sources.h chooses what to probe, alloc_probes.h sets
 * the breakpoint, pending_alloc.h follows the call to its block, free_watch.h waits for the free,
 * and polled_blocks.h takes over when the watch ends. Each result is queued as in events.h.
 */
#pragma once

#include "memspy/memory/alloc_probes.h"
#include "memspy/memory/overhead.h"

/*
 * Paces the rotations of the probes. The sums are in seconds, or counts, and decay at each review.
 */
struct ms_pace {
    uint64_t next_rotation;
    uint64_t reviewed_at;
    uint64_t cpu_time;          /* the process's, at the last review */
    uint64_t own_time;          /* memspy's CPU time, at the last review */
    uint64_t spent;             /* from the budget, up to the last review */
    uint64_t shared_cpu_charge; /* made at the last review */
    double seconds;             /* of wall time */
    double busy_seconds;        /* of the process's CPU time */
    double rotations;
    double rotation_seconds; /* of CPU time, that those rotations stand for */
    double cost;             /* of those rotations */
    double clock_stretch;    /* a factor on the clocks' delays, which grows with debt */
};

struct ms_breakpoint_engine {
    /* First, so that the operations on threads can find the engine. */
    struct ms_tracked_process tracked;
    struct ms_stats_job *job;
    struct ms_overhead overhead;
    double other_share; /* of the time, that the fault engine costs; tracker.c sets it */
    struct ms_alloc_sources sources;
    struct ms_sites sites;
    struct ms_free_watches watches;
    struct ms_pending_allocs allocs;
    struct ms_alloc_probes probes;

    struct ms_pace pace;
    uint64_t looked_at;  /* when the threads and the allocators' state were last polled */
    uint64_t resumed_at; /* when a stopped thread was last resumed */
    uint64_t due;        /* when tracker.c is next to call ms_engine_act */
};

/* @job must outlive the engine. */
struct ms_breakpoint_engine *ms_engine_create(struct ms_tracker_shared *shared,
                                              struct ms_sampled_process *sampled,
                                              struct ms_stats_job *job);
void ms_engine_destroy(struct ms_breakpoint_engine *engine);
/* Does the periodic work that is due, and returns when to call it next. */
uint64_t ms_engine_act(struct ms_breakpoint_engine *engine, uint64_t now);
/*
 * Handles a stop caused by a perf event, resumes the thread, and goes on while more such stops
 * follow at once. @was_awaited says that memspy was awake and waiting for this one.
 */
void ms_engine_serve(struct ms_breakpoint_engine *engine, struct ms_probed_thread *probed,
                     struct ms_stop stop, bool was_awaited);
/* Charges the budget for a stop that the thread makes only because it is traced, at a signal. */
void ms_engine_note_stop(struct ms_breakpoint_engine *engine);
/* Returns the recent growth in small blocks, whose lines this engine can find and prove. */
uint64_t ms_engine_watched_growth(const struct ms_breakpoint_engine *engine);
