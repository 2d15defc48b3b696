/*
 * Runs each of the tracer's shifts on a thread of its own, and keeps that thread for as long as a
 * tracee is finishing a call. tracer.h declares these functions.
 */
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "memspy/base/thread.h"
#include "memspy/target/tracer.h"
#include "memspy/target/tracer_state.h"

/* The time slice that the tracer's thread asks for. With a short one it is scheduled sooner. */
#define TIME_SLICE (500 * MS_MICROSECOND)
/* How often the thread that waits for a shift reaps dead tracees, which can hold up an exec. */
#define REAP_INTERVAL (100 * MS_MILLISECOND)

struct late_shift {
    pthread_t thread;
    pid_t tid;
};
static MS_VEC(struct late_shift) late_shifts;
static pthread_mutex_t late_shifts_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool abandons_calls;

/*
 * Whether @tracee may be reaped. Reaping memspy's own child would lose its exit status, whereas
 * that of any other process goes on to its parent.
 */
static bool may_reap(const struct ms_tracee *tracee)
{
    struct ms_status status;
    return tracee->tid != tracee->pid ||
           (ms_status_read(tracee->tid, &status) == 0 && status.parent != getpid());
}

/*
 * The supervisor's job. exec waits for dead threads to be reaped by their tracer, and seizing waits
 * for exec. So a shift that seizes at the wrong moment, or cannot end yet, needs another thread to
 * do its reaping.
 */
static void reap_dead_threads(struct ms_tracer *tracer)
{
    pthread_mutex_lock(&tracer->held_lock);
    ms_vec_each(tracee, &tracer->held) {
        siginfo_t info;
        if (ms_tracee_peek(tracee, &info) == 0 && info.si_pid && info.si_code != CLD_TRAPPED &&
            may_reap(tracee))
            waitid(P_PID, (id_t)tracee->tid, &info, WEXITED | WNOHANG | __WALL);
    }
    pthread_mutex_unlock(&tracer->held_lock);
}

/* Returns once the shift has ended. */
static void *supervise(void *argument)
{
    struct ms_tracer *tracer = argument;
    for (;;) {
        struct timespec deadline = ms_timespec(ms_now() + REAP_INTERVAL);
        if (sem_clockwait(&tracer->shift_ended, CLOCK_MONOTONIC, &deadline) == 0)
            return NULL;
        reap_dead_threads(tracer);
    }
}

/*
 * Cuts this thread's wake-up latency. From Linux 6.12, a thread that asks for short time slices is
 * scheduled sooner. Earlier kernels ignore the request.
 */
static void request_short_time_slices(void)
{
    struct {
        uint32_t size, policy;
        uint64_t flags;
        int32_t nice;
        uint32_t priority;
        uint64_t runtime, deadline, period;
    } attributes = {.size = sizeof(attributes)};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof(attributes), 0) == 0 &&
        attributes.policy == SCHED_OTHER) {
        attributes.runtime = TIME_SLICE;
        syscall(SYS_sched_setattr, 0, &attributes, 0);
    }
    prctl(PR_SET_TIMERSLACK, 1UL);
}

/* A thread that is still finishing a call must get its registers back before it is released. */
static void abandon_calls(struct ms_tracer *tracer)
{
    if (!ms_tracer_is_finishing_call(tracer))
        return;
    tracer->shared.abandons_calls = true;
    ms_vec_each(tracee, &tracer->held) {
        if (tracee->is_finishing && !tracee->ended)
            ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
    }
    uint64_t deadline = ms_now() + MS_LAST_STOP_TIMEOUT;
    for (ms_tracer_poll_all(tracer); ms_tracer_is_finishing_call(tracer) && ms_now() < deadline;
         ms_tracer_poll_all(tracer))
        ms_sleep(MS_POLL_INTERVAL);
    tracer->shared.abandons_calls = false;
}

/* Releases each thread but the guards at its next stop, until none is finishing a call. */
static void serve_late_calls(struct ms_tracer *tracer)
{
    while (ms_tracer_is_finishing_call(tracer) && !abandons_calls) {
        ms_tracer_wait(tracer, MS_NEVER);
        for (size_t i = tracer->held.count; i-- > 0;) {
            struct ms_stop stop;
            struct ms_tracee *tracee = &tracer->held.items[i];
            tracee->keepers = 0;
            if (!tracee->ended && ms_tracer_poll(tracer, tracee->tid, &stop))
                ms_tracer_resume(tracer, &stop);
        }
    }
}

/* Destroys @tracer. Releasing the guards can cut further calls, which are finished too. */
static void finish_late_calls(struct ms_tracer *tracer)
{
    pthread_t supervisor;
    bool has_supervisor = ms_thread_start(&supervisor, supervise, tracer) == 0;
    do {
        serve_late_calls(tracer);
        abandon_calls(tracer);
        ms_tracer_release_signalled(tracer);
    } while (ms_tracer_is_finishing_call(tracer) && !abandons_calls);
    abandon_calls(tracer);
    sem_post(&tracer->shift_ended);
    if (has_supervisor)
        pthread_join(supervisor, NULL);
    ms_tracer_destroy(tracer);
}

/* Moves the tracees to a new tracer, since the caller may reuse or destroy this one. */
static struct ms_tracer *hand_over(struct ms_tracer *tracer)
{
    struct ms_tracer *late = ms_tracer_create(NULL);
    late->is_late = true;
    ms_map_each(entry, &tracer->signalled)
        ms_map_put(&late->signalled, entry->key)->number = entry->number;
    pthread_mutex_lock(&tracer->held_lock);
    ms_vec_each(tracee, &tracer->held)
        ms_vec_push(&late->held, *tracee);
    tracer->held.count = 0;
    pthread_mutex_unlock(&tracer->held_lock);
    return late;
}

static void *shift_main(void *argument)
{
    struct ms_tracer *tracer = argument;
    tracer->shift_tid = gettid();
    prctl(PR_SET_NAME, "memspy-sampler");
    request_short_time_slices();
    bool has_more;
    do {
        has_more = tracer->shift(tracer->context);
        ms_stop_clocks_close(&tracer->shared.clocks);
        ms_tracer_release_signalled(tracer);
    } while (has_more && ms_tracer_is_finishing_call(tracer));

    ms_vec_each(tracee, &tracer->held)
        ms_watch_step_cancel(&tracee->watch_step);
    struct ms_tracer *late = ms_tracer_is_finishing_call(tracer) ? hand_over(tracer) : NULL;
    tracer->outlives_shift = late;
    sem_post(&tracer->shift_ended);
    if (late)
        finish_late_calls(late);
    return NULL;
}

/* A join returns a moment before the kernel releases the thread's tracees. */
static void wait_for_release(pid_t shift_tid)
{
    while (tgkill(getpid(), shift_tid, 0) == 0)
        ms_sleep(5 * MS_MICROSECOND);
}

/* Joins the late shifts that have ended. Returns how many are left. */
static size_t join_late_shifts(void)
{
    pthread_mutex_lock(&late_shifts_lock);
    for (size_t i = late_shifts.count; i-- > 0;) {
        if (pthread_tryjoin_np(late_shifts.items[i].thread, NULL) != 0)
            continue;
        wait_for_release(late_shifts.items[i].tid);
        ms_vec_remove(&late_shifts, i);
    }
    size_t count = late_shifts.count;
    pthread_mutex_unlock(&late_shifts_lock);
    return count;
}

int ms_tracer_run_shift(struct ms_tracer *tracer, bool (*shift)(void *), void *context,
                        struct ms_error *err)
{
    tracer->shift = shift;
    tracer->context = context;
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, shift_main, tracer);
    if (failure)
        return ms_fail(err, MS_ERR_SYSTEM, "cannot start a thread: %s", strerror(failure));

    supervise(tracer);
    if (tracer->outlives_shift) {
        pthread_mutex_lock(&late_shifts_lock);
        ms_vec_push(&late_shifts, (struct late_shift){.thread = thread, .tid = tracer->shift_tid});
        pthread_mutex_unlock(&late_shifts_lock);
    } else {
        pthread_join(thread, NULL);
        wait_for_release(tracer->shift_tid);
        join_late_shifts();
    }

    tracer->held.count = 0;
    tracer->wants_new_shift = false;
    return 0;
}

bool ms_tracer_has_late_calls(void)
{
    return join_late_shifts();
}

void ms_tracer_abandon_late_calls(void)
{
    abandons_calls = true;
    while (join_late_shifts())
        ms_sleep(MS_POLL_INTERVAL);
    abandons_calls = false;
}
