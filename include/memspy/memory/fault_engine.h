/*
 * Samples the page faults of one process, for tracker.c. A thread stops after every so many faults
 * in user mode, and its stack claims those pages in sample/page_samples.h. This needs to know
 * nothing of the allocator. docs/memory-methods.md explains the method.
 */
#pragma once

#include "memspy/memory/short_threads.h"
#include "memspy/memory/traced_threads.h"

struct ms_fault_engine {
    /* First, so that the operations on threads can find the engine. */
    struct ms_tracked_process tracked;
    struct ms_short_threads short_threads;
    int pagemap;            /* or -1 */
    uint64_t stale;         /* the unclaimed bytes from before the memory last began to rise */
    uint64_t polled_at;     /* when the threads were last polled */
    uint64_t paid_switches; /* the part of tracked.switch_cost that the budget has been charged */
    uint64_t off_until;     /* it has no perf events until then, because they cost too much */
    uint64_t reported;      /* the part of the budget's spending that has been taken */
    double recent_share;    /* of the time, that it has cost lately */
    uint64_t spent_at_poll;
    uint64_t doubtful_stops; /* for this many more, a fault need not mean a new page */
    uint64_t watched_growth; /* set by the tracker: bytes of growth that breakpoints can explain */
};

struct ms_fault_engine *ms_fault_engine_create(struct ms_tracker_shared *shared,
                                               struct ms_sampled_process *sampled);
void ms_fault_engine_destroy(struct ms_fault_engine *engine);
/* Does the periodic work that is due. */
void ms_fault_engine_act(struct ms_fault_engine *engine, uint64_t now);
const struct ms_perf_event *ms_fault_engine_event(const struct ms_fault_engine *engine, pid_t tid,
                                                  int signal, int fd);
/* Is offered every stop of the process. Returns true if it has resumed the thread. */
bool ms_fault_engine_take_stop(struct ms_fault_engine *engine, const struct ms_stop *stop);
/* Returns an address that a system call of the thread has just faulted in, or 0. */
uint64_t ms_fault_engine_kernel_address(struct ms_fault_engine *engine, pid_t tid);
/* Returns the nanoseconds that the process has lost since the last call. */
uint64_t ms_fault_engine_take_cost(struct ms_fault_engine *engine);
