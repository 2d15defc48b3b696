/*
 * Stops threads with ptrace, in ways that they cannot notice, for sample/, memory/ and freeze.c.
 * docs/architecture.md lists the pitfalls that shape it. A stop is reported only once any system
 * call that it broke into has been repaired.
 *
 * The kernel releases a thread without stopping it only when its tracer ends. So the work runs in
 * shifts, each on a thread of its own, and a shift ends whenever a sleeping thread has to be
 * released. SIGCHLD must be blocked in every thread of memspy.
 */
#pragma once

#include "memspy/target/arch.h"
#include "memspy/target/process.h"
#include "memspy/target/status.h"
#include "memspy/target/stop.h"

struct ms_tracer;

/* Creates a tracer. @advisor may be NULL. */
struct ms_tracer *ms_tracer_create(struct ms_tracer_advisor *advisor);
void ms_tracer_destroy(struct ms_tracer *tracer);

/*
 * Runs @shift on a new thread and returns once everything that it held has been released.
 * The functions below, but for ms_tracer_wake, are for that thread. If @shift returns true, as it
 * has more to do, it is called again in case a thread cannot be released yet.
 */
int ms_tracer_run_shift(struct ms_tracer *tracer, bool (*shift)(void *), void *context,
                        struct ms_error *err);

/* Whether a clock can stop the thread @tid, whose current @status this is. */
bool ms_tracer_has_clock(struct ms_tracer *tracer, pid_t tid, const struct ms_status *status);
/*
 * Asks a thread of @pid that has a clock to stop in user mode, after MS_STOP_CLOCK_PERIOD more CPU
 * time or a multiple of that. This neither wakes a sleeper nor disturbs a call.
 */
int ms_tracer_start_clock(struct ms_tracer *tracer, pid_t pid, pid_t tid, struct ms_error *err);
/* Makes a clock that has been started try less often, which is cheaper for a thread in a call. */
void ms_tracer_slow_clock(struct ms_tracer *tracer, pid_t tid);
/*
 * Asks a thread of @pid to stop at once, and so to run no more of its own code. This is for a
 * thread that is thought to be in no call that would notice.
 */
int ms_tracer_interrupt(struct ms_tracer *tracer, pid_t pid, pid_t tid, struct ms_error *err);
/* Whether @tid is seized. */
bool ms_tracer_holds(const struct ms_tracer *tracer, pid_t tid);
/* Lists the threads that have been asked to stop and have not been resumed since. */
void ms_tracer_list_asked(const struct ms_tracer *tracer, ms_pid_list *ret);

/* Waits for @tid, which was just asked to stop, but only as long as a running thread needs. */
bool ms_tracer_await(struct ms_tracer *tracer, pid_t tid, struct ms_stop *ret);
/* Like ms_tracer_await, but busy-waits, until @deadline. */
bool ms_tracer_await_until(struct ms_tracer *tracer, pid_t tid, uint64_t deadline,
                           struct ms_stop *ret);
/* Busy-waits until @deadline for a perf event to stop @tid. Other stops are left for later. */
bool ms_tracer_await_event(struct ms_tracer *tracer, pid_t tid, uint64_t deadline,
                           struct ms_stop *ret);
/* Waits for any thread to stop. False at @deadline, and possibly sooner. */
bool ms_tracer_next(struct ms_tracer *tracer, uint64_t deadline, struct ms_stop *ret);
/* Passes on any signal and lets the thread run. It stays seized only if it is kept. */
void ms_tracer_resume(struct ms_tracer *tracer, const struct ms_stop *stop);

/*
 * Releases, by a stop, the threads of each process that gets ignored signals. Released otherwise,
 * one could lose its call to a signal that the kernel has kept because of the tracer. The stop does
 * no more to a call than each of those signals does. Beside a receiver of signals that is still
 * finishing a call, they stay traced as guards. Every shift ends with this.
 */
void ms_tracer_release_signalled(struct ms_tracer *tracer);

/* Gives up waiting for a stop of @tid. Unless the thread is kept, the shift has to end. */
void ms_tracer_cancel_stop(struct ms_tracer *tracer, pid_t tid);

/* Who keeps a thread seized, as bits. */
enum ms_keeper {
    MS_KEEPER_FREEZE = 1,
    MS_KEEPER_BREAKPOINTS = 2,
    MS_KEEPER_FAULTS = 4,
    /* From the thread's next stop on, each thread that it starts is reported by a stop too. */
    MS_KEEPER_OF_NEW_THREADS = 8,
    MS_KEEPER_ANY = 15,
};

/*
 * Keeps a thread seized without stopping it, asleep or not, until all its keepers have dismissed
 * it. The end of the shift and a job-control stop release it all the same.
 */
int ms_tracer_keep(struct ms_tracer *tracer, pid_t pid, pid_t tid, unsigned keepers,
                   struct ms_error *err);
bool ms_tracer_keeps(const struct ms_tracer *tracer, pid_t tid, unsigned keepers);
/* If it has been asked to stop, that stop releases it. Otherwise the shift has to end. */
void ms_tracer_dismiss(struct ms_tracer *tracer, pid_t tid, unsigned keepers);

/* Whether some thread is waiting to be released by the end of the shift, and that may come now. */
bool ms_tracer_wants_new_shift(const struct ms_tracer *tracer);
/* Whether a thread is still moving the rest of a call's data, and so cannot be released. */
bool ms_tracer_is_finishing_call(const struct ms_tracer *tracer);
/*
 * How long the last shift should wait for such a call. After that it is a late call: the shift's
 * thread stays to finish it, and holds any other sleeper until then too.
 */
#define MS_FINISH_CALL_TIMEOUT MS_SECOND
/* Whether any tracer has a late call, so that memspy must not exit yet. For any thread. */
bool ms_tracer_has_late_calls(void);
/* Makes the late calls return their true but short counts, and waits for that. For any thread. */
void ms_tracer_abandon_late_calls(void);

/* Makes ms_tracer_next return. Any thread may call it. */
void ms_tracer_wake(void);
