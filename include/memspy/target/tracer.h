/*
 * Stops threads with ptrace, leaving no trace. docs/architecture.md lists the traps that shape it.
 *
 * The kernel releases a thread without stopping it only when its tracer ends. So the work runs in
 * shifts, each on a thread of its own, and a shift ends whenever a sleeper has to be let go.
 * SIGCHLD must be blocked in every thread of memspy.
 */
#pragma once

#include "memspy/target/arch.h"

struct ms_tracer;

struct ms_stop {
    pid_t tid;
    bool ended; /* the thread is gone, and the rest is empty */
    int signal; /* on its way to the thread, or 0 */
    bool job_control;
    bool by_alarm; /* whose signal is memspy's own, and goes no further */
    int alarm;     /* its descriptor */
    struct ms_regs regs;
    struct ms_syscall call;
};

/* What only the owner of a thread's alarms knows. */
struct ms_tracer_advisor {
    bool (*owns_alarm)(struct ms_tracer_advisor *self, pid_t tid, int signal, int fd);
    /* Whether the code that made the call goes on after EINTR, for the time that was left. */
    bool (*retries_call)(struct ms_tracer_advisor *self, const struct ms_stop *stop);
};

/* @advisor may be NULL. */
struct ms_tracer *ms_tracer_create(struct ms_tracer_advisor *advisor);
void ms_tracer_destroy(struct ms_tracer *tracer);

/*
 * Runs @shift on a new thread and returns once everything that it held has been released.
 * The functions below, but for ms_tracer_wake, are for that thread.
 */
int ms_tracer_run_shift(struct ms_tracer *tracer, void (*shift)(void *), void *context,
                        struct ms_error *err);

/* Asks a thread of @pid to stop. It runs no more of its own code until it is resumed. */
int ms_tracer_interrupt(struct ms_tracer *tracer, pid_t pid, pid_t tid, struct ms_error *err);
/* Waits for @tid, which was just interrupted, for as long as a thread on a CPU takes to stop. */
bool ms_tracer_await(struct ms_tracer *tracer, pid_t tid, struct ms_stop *ret);
/* Stays on the CPU until @deadline, for an alarm of @tid. Other stops are left for later. */
bool ms_tracer_await_alarm(struct ms_tracer *tracer, pid_t tid, uint64_t deadline,
                           struct ms_stop *ret);
/* Waits for any thread to stop. False at @deadline, and possibly sooner. */
bool ms_tracer_next(struct ms_tracer *tracer, uint64_t deadline, struct ms_stop *ret);
/* Passes on any signal and lets the thread run. With @hold it stays seized, if that is safe. */
void ms_tracer_resume(struct ms_tracer *tracer, const struct ms_stop *stop, bool hold);

/* Notes that @tid has gone to sleep or ended, and so must not be held any longer. */
void ms_tracer_disown(struct ms_tracer *tracer, pid_t tid);
/*
 * Keeps a thread seized without stopping it, asleep or not, until it is dismissed. The end of the
 * shift and a job-control stop release it all the same.
 */
int ms_tracer_keep(struct ms_tracer *tracer, pid_t pid, pid_t tid, struct ms_error *err);
bool ms_tracer_keeps(const struct ms_tracer *tracer, pid_t tid);
/* If it @will_stop, that stop releases it. Otherwise the shift has to end. */
void ms_tracer_dismiss(struct ms_tracer *tracer, pid_t tid, bool will_stop);

/* Whether some thread is waiting to be released by the end of the shift. */
bool ms_tracer_wants_new_shift(const struct ms_tracer *tracer);

/* Makes ms_tracer_next return. For any thread. */
void ms_tracer_wake(void);
