/* Samples the allocations of one process with hardware breakpoints, for tracker.c. Each active
 * thread has four: two posts catch allocations, and two vigils see whether those blocks are freed.
 * docs/memory.md explains the method. */
#pragma once

#include "memspy/memory/alloc_probes.h"
#include "memspy/memory/overhead.h"

/* How often the roving posts take a turn. The sums are of seconds, and fade. */
struct ms_pace {
    uint64_t next_rotation;
    uint64_t reviewed_at;
    uint64_t cpu_time; /* then */
    uint64_t own_time; /* memspy's */
    uint64_t spent;    /* of the budget, then */
    double seconds;
    double busy_seconds;
    double rotations;
    double rotation_seconds; /* of CPU time, that those turns stand for */
    double cost;             /* of those turns */
    double clock_stretch;    /* stretches the clocks */
};

struct ms_breakpoint_engine {
    struct ms_tracked_process
        tracked; /* first, so that the operations on threads can find the engine */
    struct ms_overhead overhead;
    struct ms_alloc_sources sources;
    struct ms_sites sites;
    struct ms_free_watches watches;
    struct ms_pending_allocs allocs;
    struct ms_alloc_probes probes;

    struct ms_pace pace;
    uint64_t looked_at;
    uint64_t resumed_at;
    uint64_t due;
};

struct ms_breakpoint_engine *ms_engine_create(struct ms_tracker_shared *shared,
                                              struct ms_sampled_process *sampled,
                                              struct ms_stats_job *job);
void ms_engine_destroy(struct ms_breakpoint_engine *engine);
/* Does what is due, and returns when there will be more. */
uint64_t ms_engine_act(struct ms_breakpoint_engine *engine, uint64_t now);
/* Deals with an alarm, resumes the thread, and goes on while more alarms follow at once. */
void ms_engine_serve(struct ms_breakpoint_engine *engine, struct ms_probed_thread *probed,
                     struct ms_stop stop, bool was_awaited);
/* Pays for a stop that the thread makes only because it is held. */
void ms_engine_note_stop(struct ms_breakpoint_engine *engine);
