/*
 * Decides which threads have perf events, and which of those it is safe to keep
 * traced. An engine calls it at each poll, and supplies the events through ms_traced_thread_ops.
 */
#pragma once

#include "memspy/memory/tracked_process.h"

/* A thread that has perf events. An engine keeps those in a struct that starts with this one. */
struct ms_traced_thread {
    pid_t tid;
    int signal;                  /* that its events send */
    bool is_seized;              /* traced, so that those signals stop it */
    bool has_begun_fragile_wait; /* one that EINTR could break, since the last poll */
    uint64_t seize_from;         /* the time before which it must not be seized */
    bool is_running;             /* at the last poll */
    uint64_t run_count;          /* how often it has been put on a CPU */
    uint64_t last_ran_at;
    uint64_t next_signal_check;
};

/* What an engine does with the threads that this module chooses. */
struct ms_traced_thread_ops {
    /* Opens the events of a thread that is not seized yet. NULL, with errno set, on failure. */
    struct ms_traced_thread *(*open)(struct ms_tracked_process *tracked, pid_t tid, int signal,
                                     struct ms_error *err);
    void (*close)(struct ms_tracked_process *tracked, struct ms_traced_thread *traced);
    /* Nothing would discard the signals of a thread that is not seized, so it must get none. */
    void (*set_seized)(struct ms_tracked_process *tracked, struct ms_traced_thread *traced,
                       bool is_seized);
    /* What its events add to one context switch, in nanoseconds. */
    uint64_t (*switch_cost)(const struct ms_costs *costs, struct ms_traced_thread *traced);
};

struct ms_traced_thread *ms_traced_thread_find(const struct ms_tracked_process *tracked, pid_t tid);
/* Returns the sampler's state for the thread, or NULL once the thread has ended. */
struct ms_sampled_thread *ms_traced_thread_sampled(const struct ms_tracked_process *tracked,
                                                   const struct ms_traced_thread *traced);

/* Returns the time since which a thread must have run to count as active. */
uint64_t ms_traced_threads_active_since(const struct ms_tracked_process *tracked, uint64_t now);
/*
 * Opens perf events for threads that have run lately, seizes those that are safe to trace, and
 * releases those that have ended or must be left alone.
 */
void ms_traced_threads_update(struct ms_tracked_process *tracked, uint64_t now);
/* Opens the events of the new thread that is in @stop, seizes it, and charges the budget. */
void ms_traced_threads_adopt(struct ms_tracked_process *tracked, const struct ms_stop *stop);
/* Changes as whom the threads are kept. One of the keepers must stay. */
void ms_traced_threads_set_keepers(struct ms_tracked_process *tracked, unsigned keepers);
/* Traces the seized threads again after a change of shift. */
void ms_traced_threads_seize_again(struct ms_tracked_process *tracked);
/* Stops tracing all threads, but keeps their perf events. */
void ms_traced_threads_release(struct ms_tracked_process *tracked);
/* Stops tracing all threads, and closes their perf events. */
void ms_traced_threads_remove(struct ms_tracked_process *tracked);
