/*
 * The processes that sampler.c samples: the target and, with --subprocesses, its descendants as
 * they come and go. The companion reads the set too.
 */
#pragma once

#include "memspy/sample/gauges.h"
#include "memspy/sample/idle_processes.h"
#include "memspy/sample/python_children.h"

/* A zeroed one is ready. */
struct ms_process_set {
    ms_sampled_processes members; /* the first is the one that was asked for */
    struct ms_idle_processes idle;
    struct ms_map known;    /* by pid: each member, or NULL for a process not to try again */
    struct ms_map left_out; /* the pids skipped for lack of a descriptor */
    uint64_t shortages;     /* ms_shortage_count() at the last update */
    uint64_t next_search;   /* for children of the threads that have run */
    uint64_t next_sweep;    /* for children of all threads */
    uint64_t sweeps;
    bool has_searched;
    bool lacks_lists; /* the kernel has no /proc/PID/task/TID/children */

    struct ms_python_children children;
    struct ms_gauge_reader gauge_reader;
    ms_page_events page_events; /* since the caller last emptied it */
    uint64_t next_poll;         /* of the resident sizes */
    bool ended;                 /* the first member has ended */
    bool failed; /* the first member cannot be read; see the tick context's problem */
};

/* Returns the members that the present tick has to look at. */
static inline ms_sampled_processes *ms_process_set_in_tick(struct ms_process_set *processes)
{
    return processes->idle.are_left_out ? &processes->idle.others : &processes->members;
}

void ms_process_set_add(struct ms_process_set *processes, struct ms_sampled_process *sampled);
/* Finds new members and their interpreters, follows exec, and removes those that have ended. */
void ms_process_set_update(struct ms_process_set *processes, struct ms_tick_context *tick_context,
                           uint64_t now, bool tick_follows);
/*
 * Removes the members that have ended since the last update, and waits for those that are killed.
 * Call it as sampling ends, since the reason may be such an end: systemd stops a daemon as soon as
 * its service's cgroup counts an OOM kill, which is before the victim has died.
 */
void ms_process_set_note_last_ends(struct ms_process_set *processes,
                                   struct ms_tick_context *tick_context, uint64_t now);
/* Reads the members' sizes, and charges their rises to stacks. Call it after each tick. */
void ms_process_set_read_memory(struct ms_process_set *processes,
                                struct ms_tick_context *tick_context);
/* Takes the last gauges, when sampling ends. */
void ms_process_set_finish(struct ms_process_set *processes, struct ms_tick_context *tick_context);
struct ms_sampled_thread *ms_process_set_find_thread(const struct ms_process_set *processes,
                                                     pid_t tid);
void ms_process_set_free(struct ms_process_set *processes);
