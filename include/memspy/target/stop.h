/* Describes why a traced thread has stopped. tracee.c fills this in for the tracer's callers. */
#pragma once

#include "memspy/target/arch.h"

struct ms_perf_event;

struct ms_stop {
    pid_t tid;
    bool ended; /* the thread is gone, and the rest is empty */
    int signal; /* about to be delivered to the thread, or 0 */
    bool job_control;
    bool got_ignored_signal; /* a signal that reached the thread only because it is traced */
    bool by_event;       /* stopped by one of the advisor's perf events; its signal is discarded */
    bool by_watchpoint;  /* that event is a breakpoint on data */
    int event;           /* the descriptor of that perf event */
    uint64_t clock_time; /* CPU time from starting its stop clock to the stop, or 0 */
    bool cut_call;       /* the stop broke into @call, which was then finished or restarted */
    pid_t new_thread;    /* that this one is starting, or 0 */
    pid_t creator;       /* if this is a new thread, which can take signals by now; otherwise 0 */
    struct ms_regs regs;
    struct ms_syscall call;
};

/*
 * Callbacks through which the tracer asks the owner of a thread's perf events what only it knows.
 */
struct ms_tracer_advisor {
    /* Returns its event with the descriptor @fd that sends @signal to @tid, or NULL. */
    const struct ms_perf_event *(*find_event)(struct ms_tracer_advisor *self, pid_t tid, int signal,
                                              int fd);
    /* Whether the code that made the call goes on after EINTR, for the time that was left. */
    bool (*retries_call)(struct ms_tracer_advisor *self, const struct ms_stop *stop);
};
