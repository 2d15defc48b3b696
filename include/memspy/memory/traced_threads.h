/* Which threads have alarms, and which of those it is safe to keep traced. */
#pragma once

#include "memspy/memory/tracked_process.h"

/* A thread that has perf events. An engine keeps those in a struct that starts with this one. */
struct ms_traced_thread {
    pid_t tid;
    int signal;                  /* that its events send */
    bool is_held;                /* seized, so that their signals stop it */
    bool has_begun_fragile_wait; /* since the last look */
    uint64_t hold_from;
    bool is_running; /* at the last look */
    uint64_t run_count;
    uint64_t last_ran_at;
    uint64_t next_signal_check;
};

/* What an engine does with the threads that this module chooses. */
struct ms_traced_thread_ops {
    /* Opens the events of a thread that is not held yet. NULL, with errno set, on failure. */
    struct ms_traced_thread *(*open)(struct ms_tracked_process *tracked, pid_t tid, int signal,
                                     struct ms_error *err);
    void (*close)(struct ms_tracked_process *tracked, struct ms_traced_thread *traced);
    /* Nothing would discard the signals of a thread that is not held, so it must get none. */
    void (*set_held)(struct ms_tracked_process *tracked, struct ms_traced_thread *traced,
                     bool is_held);
    /* What its events add to one context switch, in nanoseconds. */
    uint64_t (*switch_cost)(const struct ms_costs *costs, struct ms_traced_thread *traced);
};

struct ms_traced_thread *ms_traced_thread_find(const struct ms_tracked_process *tracked, pid_t tid);
/* NULL once it has ended. */
struct ms_watched_thread *ms_traced_thread_watched(const struct ms_tracked_process *tracked,
                                                   const struct ms_traced_thread *traced);

/* A thread that has run since the time that this returns counts as active. */
uint64_t ms_traced_threads_lately(const struct ms_tracked_process *tracked, uint64_t now);
/* Rigs threads that have stirred, and lets go of those that ended or must be left alone. */
void ms_traced_threads_update(struct ms_tracked_process *tracked, uint64_t now);
/* After a change of shift. */
void ms_traced_threads_hold_again(struct ms_tracked_process *tracked);
void ms_traced_threads_release(struct ms_tracked_process *tracked);
void ms_traced_threads_remove(struct ms_tracked_process *tracked);
