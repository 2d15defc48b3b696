/*
 * Divides the CPU time that the kernel has counted among a process's samples; cpu_time.c feeds it.
 * Samples alone miscount: a thread may be runnable without a CPU, and short runs end before they
 * can be read. So samples are held for a moment, and then scaled to the kernel's figure.
 *
 * A thread that has run enough has an account of its own. The others share one, which also gets the
 * time of threads that came and went between two ticks.
 */
#pragma once

#include "memspy/sample/trace.h"
#include "memspy/target/task.h"

struct ms_cpu_account {
    struct ms_task_times times; /* the latest reading */
    struct ms_task_times first;
    struct ms_task_times settled;
    uint64_t unsent; /* the weight of ticks at which it ran, whose samples are yet to come */
    bool has_ended;
    bool is_own;
    uint64_t assigned;  /* to its samples so far */
    int64_t unassigned; /* CPU time that is in no sample yet */
    struct ms_last_stack running;
    struct ms_last_stack waiting; /* where it was last read asleep */

    /* Sums over the held samples that found it running. */
    uint64_t weight;
    uint64_t count;
    double claims;
    double scale; /* from a claim to CPU time */
};

struct ms_held_sample {
    struct ms_sample sample;
    struct ms_cpu_account *account; /* or NULL */
    double claim;                   /* its account's time is divided in proportion to these */
};

/* A zeroed one is ready. */
struct ms_cpu_accounts {
    uint64_t period;    /* of sampling */
    uint64_t opened_at; /* 0 until the first reading */
    uint64_t settled_at;
    uint64_t cpu_time; /* of the whole process: the latest reading, and that when last settled */
    uint64_t settled_cpu_time;
    uint64_t cpu_time_read_at;
    MS_VEC(struct ms_cpu_account *) threads;
    struct ms_cpu_account shared;
    /* The account of the thread whose stack is @shared's running one, or NULL if that has gone. */
    const struct ms_cpu_account *last_sharer;
    bool last_sharer_is_own;
    MS_VEC(struct ms_held_sample) held;
};

/* Adds an account that counts from @first. It is freed once it has ended and been settled. */
struct ms_cpu_account *ms_cpu_accounts_add(struct ms_cpu_accounts *accounts,
                                           struct ms_task_times first);
/*
 * Takes over @sample, which @looks ticks have seen. Its CPU time is an estimate so far, and
 * @preempted of it a poor one.
 */
void ms_cpu_accounts_hold(struct ms_cpu_accounts *accounts, struct ms_cpu_account *account,
                          struct ms_sample sample, uint64_t looks, uint64_t preempted);
/* Whether the thread's latest runs were too short to be much more than its wake-ups. */
bool ms_cpu_account_only_wakes(const struct ms_cpu_account *account);

struct ms_settling {
    uint64_t now;
    uint64_t period;
    bool is_last;
    struct ms_stats *stats;
};

/*
 * Gives the held samples their CPU time, and appends them to @ret. CPU time that none of them can
 * stand for is kept for later ones, or appended as a sample with no weight.
 */
void ms_cpu_accounts_settle(struct ms_cpu_accounts *accounts, struct ms_settling settling,
                            ms_samples *ret);
void ms_cpu_accounts_free(struct ms_cpu_accounts *accounts);
