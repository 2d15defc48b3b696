/*
 * Tells a thread whose work has stalled from one that is idle, for daemon/stall_triggers.c. It
 * takes the samples of all threads one at a time, and learns where they wait for work and where
 * they do it.
 */
#pragma once

#include "memspy/analysis/thread_habits.h"

enum ms_stall_kind {
    MS_STALL_NONE,
    MS_STALL_LOOP,    /* one callback of an event loop */
    MS_STALL_GIL,     /* one call that keeps the GIL from other threads */
    MS_STALL_WAIT,    /* at one place */
    MS_STALL_RUNNING, /* in one function */
    MS_STALL_IF_HUNG, /* a stall only if a dump has a verdict, since the thread looks idle */
    MS_STALL_OVER,    /* the thread's last stall has ended */
};

struct ms_stall_news {
    enum ms_stall_kind kind;
    uint64_t since; /* dates */
    uint64_t until;
    uint64_t place; /* the same for the same stack, in any process or capture */
};

/* A zeroed one with @patience is ready. */
struct ms_stalls {
    uint64_t patience; /* how long work must stand still */
    struct ms_habits habits;
    struct ms_map threads; /* by serial */
};

/* @sample is of @profile. Each stall is news once, and once more when it is over. */
struct ms_stall_news ms_stalls_add(struct ms_stalls *stalls, const struct ms_profile *profile,
                                   const struct ms_timed_sample *sample);
/* Has the long waits in the parent of @child checked again, since they may have been for it. */
void ms_stalls_note_death(struct ms_stalls *stalls, const struct ms_profiled_process *child,
                          uint64_t date);
/* Call this when the profile starts anew, since its stacks then have other numbers. */
void ms_stalls_forget_stacks(struct ms_stalls *stalls);
/* Forgets the threads that have had no sample since @date. */
void ms_stalls_forget_threads(struct ms_stalls *stalls, uint64_t date);
void ms_stalls_free(struct ms_stalls *stalls);
