/*
 * Reads the state of one thread from /proc, without disturbing it. sample/, dump/, memory/ and
 * freeze.c use it to learn whether a thread has run, and which call it sleeps in.
 */
#pragma once

#include "memspy/target/arch.h"
#include "memspy/target/process.h"
#include "memspy/target/status.h"

/* The scheduler's account of a thread. Its times lag by up to a kernel tick while it runs. */
struct ms_task_times {
    uint64_t on_cpu;
    uint64_t awaiting_cpu;
    uint64_t runs; /* 0 if the kernel keeps no such account */
};

struct ms_task {
    struct ms_process *process;
    pid_t tid;
    /* Kept open once used, since reading costs a fraction of opening. */
    int schedstat;
    int syscall;
    int status;
    struct ms_task_times times; /* at the last ms_task_run_count */
};

enum ms_task_state {
    MS_TASK_GONE,
    MS_TASK_RUNNING, /* on a CPU or waiting for one */
    MS_TASK_BLOCKED,
};

struct ms_task_view {
    enum ms_task_state state;
    /*
     * Only for a blocked thread. The registers are at most the stack pointer and program counter.
     */
    struct ms_syscall call;
    struct ms_regs regs;
};

void ms_task_init(struct ms_task *task, struct ms_process *process, pid_t tid);
void ms_task_deinit(struct ms_task *task);

void ms_task_read_state(struct ms_task *task, struct ms_task_view *ret);
/*
 * Gets how many times the thread has been put on a CPU. Returns false if it is gone. A thread that
 * was seen blocked between two equal counts did not run in between. Unless ms_kernel_counts_runs(),
 * no two counts are equal.
 */
bool ms_task_run_count(struct ms_task *task, uint64_t *ret);
int ms_task_status(const struct ms_task *task, struct ms_status *ret);
/* The same, but keeps the file open. */
int ms_task_status_often(struct ms_task *task, struct ms_status *ret);

struct ms_task_usage {
    uint64_t faults;
    uint64_t kernel_ticks; /* system time, in ticks of 10 ms */
};

/* Returns the thread's page faults and system time, or zeros if they cannot be read. */
struct ms_task_usage ms_task_usage(const struct ms_task *task);
/* Whether the blocked thread would carry on after a stop as if there had been none. */
bool ms_task_can_stop_unnoticed(const struct ms_task *task, const struct ms_syscall *call);
