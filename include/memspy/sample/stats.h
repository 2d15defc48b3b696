/*
 * The sampler's modes, thread states and counters, for code such as profile/ that must know nothing
 * of how samples are taken.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Captures store the numbers of these three enums. */
enum ms_mode {
    MS_MODE_CPU,  /* time on a CPU */
    MS_MODE_WALL, /* all threads */
    MS_MODE_GIL,  /* threads that hold a GIL, or run Python in a build that needs none */
};

enum ms_thread_state {
    MS_STATE_ACTIVE = 1, /* on a CPU, or preempted */
    MS_STATE_PYTHON = 2, /* has a thread state in some interpreter */
    MS_STATE_HAS_GIL = 4,
    MS_STATE_WANTS_GIL = 8,
    MS_STATE_ATTACHED = 16,
    MS_STATE_IN_GC = 32,
    MS_STATE_MAYBE_IN_GC = 64,   /* some thread is collecting, and it could be this one */
    MS_STATE_APPROXIMATE = 128,  /* it was not stopped, and moved while it was read */
    MS_STATE_AWAITS_CPU = 256,   /* stopped, or runnable and has not run since the tick before */
    MS_STATE_IN_CALLBACK = 512,  /* of an event loop */
    MS_STATE_GIL_AWAITED = 1024, /* another thread waits for the GIL that it holds */
    /* The next three compare a sample with the thread's sample before. */
    MS_STATE_SAME_CALLBACK = 2048,
    MS_STATE_SAME_COLLECTION = 4096,
    MS_STATE_SAME_GIL_HOLD = 8192,  /* at the same instruction, with no switch in between */
    MS_STATE_GENERATION = 3 << 14,  /* of its collection, plus one; 0 if unknown */
    MS_STATE_NEW_SLEEP = 1 << 16,   /* it has run since the sample before */
    MS_STATE_PLAIN_SLEEP = 1 << 17, /* it waits only for time to pass */
};

#define MS_STATE_GENERATION_SHIFT 14
/* These help the daemon to find stalls, and are not kept in captures. */
#define MS_STATES_OF_SLEEPS (MS_STATE_NEW_SLEEP | MS_STATE_PLAIN_SLEEP)
/* A thread in one of these states holds up other work, so its samples are kept in every mode. */
#define MS_STATES_OF_PAUSES (MS_STATE_IN_CALLBACK | MS_STATE_IN_GC | MS_STATE_HAS_GIL)

/* A task or a greenlet is recorded as a thread, with an id from here up, which no thread has. */
#define MS_FIRST_TASK_ID ((1 << 22) + 1)

/* Whether @mode takes samples of a thread in @state. */
static inline bool ms_mode_counts(enum ms_mode mode, unsigned state)
{
    return mode == MS_MODE_WALL ||
           state & (mode == MS_MODE_CPU ? MS_STATE_ACTIVE : MS_STATE_ATTACHED);
}

enum ms_drop_reason {
    MS_DROP_TORN,    /* every attempt read an inconsistent stack */
    MS_DROP_NO_STOP, /* the requested stop never came */
    MS_DROP_REFUSED, /* the stop was refused, or memspy lacked descriptors or memory */
    MS_DROP_BACKLOG, /* symbolization or output fell behind */
    MS_DROP_REASON_COUNT,
};

/* How a recording has gone so far. Times are in nanoseconds. */
struct ms_stats {
    uint64_t ticks;
    uint64_t missed_ticks;
    uint64_t merged_ticks; /* the missed ones whose weight went to the next tick */
    uint64_t time;         /* that the ticks and the missed ticks together stand for */
    uint64_t samples;
    uint64_t outside_python; /* samples left out because the thread had no Python frames */
    uint64_t retaken;        /* repeated attempts to read a thread */
    uint64_t approximate;    /* samples of a thread that moved while it was read */
    uint64_t dropped[MS_DROP_REASON_COUNT];
    uint64_t stops;
    uint64_t paused;       /* the total time of the stops */
    uint64_t active_ticks; /* in which some thread ran */
    uint64_t gil_ticks;    /* in which some thread held a GIL, if that was watched */
    uint64_t unread_processes;
    uint64_t allocations;        /* that were sampled */
    uint64_t page_faults;        /* likewise */
    uint64_t lost_memory_events; /* because symbolization or output fell behind */
    uint64_t memory_cost;        /* the estimated time that sampling allocations cost the target */
    uint64_t memory_time;        /* the time for which allocations were sampled */
    uint64_t cpu_time;           /* as the kernel counts it */
    uint64_t cpu_wait;           /* for which threads were runnable, and had no CPU */
    uint64_t unsampled_cpu;      /* CPU time of threads that no sample found running */
    uint64_t quota_periods;      /* of the cgroup's CPU limit, in which it ran */
    uint64_t throttled_periods;  /* those in which it reached the limit */

    /* The rest are not sums. */
    uint64_t cpu_limit; /* in thousandths of a CPU, or 0 */
    uint64_t longest_pause;
    uint64_t threads; /* at the last tick */
    bool without_gil;
    bool has_python_children; /* that were not recorded, for want of --subprocesses */
};

/* Returns the counts since @before. The members that are not sums are those of @now. */
struct ms_stats ms_stats_since(struct ms_stats now, struct ms_stats before);
/* Counts a stop. @since can be an estimate, and so be later than @until. */
void ms_stats_count_pause(struct ms_stats *stats, uint64_t since, uint64_t until);
/* Adds the counts of the interval that follows @sum. */
void ms_stats_add(struct ms_stats *sum, struct ms_stats later);
/* Scales the counts down to a part of their interval. @share is at most 1. */
void ms_stats_scale(struct ms_stats *stats, double share);
/* Returns the percentage of its time that a running thread spent paused. */
double ms_overhead_percent(const struct ms_stats *stats);
uint64_t ms_dropped_samples(const struct ms_stats *stats);
