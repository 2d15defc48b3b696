/*
 * The processes that sampler.c samples: the target and, with --subprocesses, its descendants as
 * they come and go. The companion reads the set too.
 */
#pragma once

#include "memspy/sample/tick_context.h"

/* A zeroed one is ready. */
struct ms_process_set {
    MS_VEC(struct ms_sampled_process *) members; /* the first is the one that was asked for */
    struct ms_map known;    /* by pid: each member, or NULL for a process not to try again */
    struct ms_map left_out; /* the pids skipped for lack of a descriptor */
    uint64_t shortages;     /* ms_shortage_count() at the last update */
    uint64_t next_search;   /* for children of the threads that have run */
    uint64_t next_sweep;    /* for children of all threads */
    bool has_searched;
    bool lacks_lists; /* the kernel has no /proc/PID/task/TID/children */

    ms_gauges gauges; /* read since the caller last emptied it */
    bool ended;       /* the first member has ended */
    bool failed;      /* the first member cannot be read; see the tick context's problem */
};

void ms_process_set_add(struct ms_process_set *processes, struct ms_sampled_process *sampled);
/* Finds new members and their interpreters, follows exec, and removes those that have ended. */
void ms_process_set_update(struct ms_process_set *processes, struct ms_tick_context *tick_context,
                           uint64_t now);
struct ms_sampled_thread *ms_process_set_find_thread(const struct ms_process_set *processes,
                                                     pid_t tid);
void ms_process_set_free(struct ms_process_set *processes);
