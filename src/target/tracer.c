#include "memspy/target/tracer.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/target/access.h"
#include "memspy/target/tracer_state.h"

/* How long to busy-wait for a stop: enough for a thread on another CPU. */
#define SPIN_TIME (60 * MS_MICROSECOND)
/* How long to sleep for a stop after that: enough for a thread that needs memspy's CPU. */
#define PROMPT_STOP_TIME (300 * MS_MICROSECOND)
/* After this many busy-waits in a row have failed, the next STOPS_WITHOUT_SPIN stops skip them. */
#define SPIN_FAILURES_MAX 3
#define STOPS_WITHOUT_SPIN 64
/* The clock's period for a thread that did not stop promptly, to cost it fewer timer interrupts. */
#define SLOW_CLOCK_PERIOD (250 * MS_MICROSECOND)
#define LATE_POLL_INTERVAL_MIN (20 * MS_MICROSECOND)

struct ms_tracer *ms_tracer_create(struct ms_tracer_advisor *advisor)
{
    struct ms_tracer *tracer = ms_alloc(sizeof(*tracer));
    tracer->shared.advisor = advisor;
    tracer->shared.note_ignored_signal = ms_tracer_note_ignored_signal;
    tracer->shared.needs_call_stops = ms_tracer_needs_call_stops;
    pthread_mutex_init(&tracer->held_lock, NULL);
    sem_init(&tracer->shift_ended, 0, 0);
    return tracer;
}

void ms_tracer_destroy(struct ms_tracer *tracer)
{
    if (!tracer)
        return;
    pthread_mutex_destroy(&tracer->held_lock);
    ms_vec_free(&tracer->held);
    ms_map_free(&tracer->signalled);
    free(tracer);
}

struct ms_tracee *ms_tracer_find(const struct ms_tracer *tracer, pid_t tid)
{
    ms_vec_each(tracee, &tracer->held) {
        if (tracee->tid == tid && !tracee->ended)
            return tracee;
    }
    return NULL;
}

static void forget(struct ms_tracer *tracer, pid_t tid)
{
    struct ms_tracee *tracee = ms_tracer_find(tracer, tid);
    pthread_mutex_lock(&tracer->held_lock);
    if (tracee)
        ms_vec_remove(&tracer->held, tracee - tracer->held.items);
    pthread_mutex_unlock(&tracer->held_lock);
}

bool ms_tracer_poll(struct ms_tracer *tracer, pid_t tid, struct ms_stop *ret)
{
    struct ms_tracee *tracee = ms_tracer_find(tracer, tid);
    *ret = (struct ms_stop){.tid = tid, .ended = true};
    bool has_news = !tracee || ms_tracee_poll(tracee, &tracer->shared, ret);
    tracer->wants_new_shift |= has_news && ret->ended;
    /* If it has called exec instead, only a stop can show that the main thread's call is gone. */
    const struct ms_tracee *main_thread =
        tracee && tracee->ended ? ms_tracer_find(tracer, tracee->pid) : NULL;
    if (main_thread && main_thread->is_finishing)
        ptrace(PTRACE_INTERRUPT, main_thread->tid, NULL, NULL);
    /* No caller expects the stops of a guard. Resuming it leaves the list of tracees as it is. */
    if (has_news && !ret->ended && ms_tracee_is_only_guarded(tracee) && !ret->job_control &&
        !ret->new_thread) {
        ms_tracer_resume(tracer, ret);
        has_news = false;
    }
    ms_tracer_add_guards(tracer);
    return has_news;
}

void ms_tracer_wait(struct ms_tracer *tracer, uint64_t deadline)
{
    /* SIGCHLD is for the next shift. A guard that keeps making calls waits for each poll. */
    if (tracer->is_late) {
        uint64_t quiet_time = ms_now() - tracer->shared.call_stop_at;
        ms_sleep(MS_MIN(MS_MAX(quiet_time / 2, LATE_POLL_INTERVAL_MIN), MS_POLL_INTERVAL));
        return;
    }
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    struct timespec timeout = ms_timespec(MS_MIN(ms_time_until(deadline), MS_SECOND));
    siginfo_t info;
    if (sigtimedwait(&signals, &info, &timeout) != SIGCHLD)
        return;
    tracer->unchecked_events = true;
    tracer->likeliest_tid = info.si_pid;
}

void ms_tracer_poll_all(struct ms_tracer *tracer)
{
    struct ms_stop stop;
    for (size_t i = 0; i < tracer->held.count; i++) {
        if (!tracer->held.items[i].ended)
            ms_tracer_poll(tracer, tracer->held.items[i].tid, &stop);
    }
}

static long options_for(unsigned keepers)
{
    return PTRACE_O_TRACESYSGOOD | (keepers & MS_KEEPER_OF_NEW_THREADS ? PTRACE_O_TRACECLONE : 0);
}

static void add_tracee(struct ms_tracer *tracer, struct ms_tracee tracee)
{
    pthread_mutex_lock(&tracer->held_lock);
    ms_vec_push(&tracer->held, tracee);
    pthread_mutex_unlock(&tracer->held_lock);
}

static int seize(struct ms_tracer *tracer, pid_t pid, pid_t tid, unsigned keepers,
                 struct ms_error *err)
{
    struct ms_tracee *tracee = ms_tracer_find(tracer, tid);
    if (tracee) {
        tracee->keepers |= keepers;
        return 0;
    }
    long options = options_for(keepers);
    if (ptrace(PTRACE_SEIZE, tid, NULL, options) < 0)
        return errno == ESRCH ? ms_fail(err, MS_ERR_GONE, "thread %d has ended", tid)
                              : ms_explain_untraceable(tid, err);
    struct ms_tracee added = {.pid = pid, .tid = tid, .keepers = keepers, .options = options};
    ms_arch_note_seize(&added.cut.history, tid);
    add_tracee(tracer, added);
    return 0;
}

bool ms_tracer_has_clock(struct ms_tracer *tracer, pid_t tid, const struct ms_status *status)
{
    return ms_arch_can_read_cut_calls() && ms_stop_clock_open(&tracer->shared.clocks, tid, status);
}

int ms_tracer_start_clock(struct ms_tracer *tracer, pid_t pid, pid_t tid, struct ms_error *err)
{
    if (seize(tracer, pid, tid, 0, err) < 0)
        return -1;
    struct ms_tracee *tracee = ms_tracer_find(tracer, tid);
    tracee->request = tracee->request ?: MS_TRACEE_BY_CLOCK;
    ms_stop_clock_start(&tracer->shared.clocks, tid);
    return 0;
}

void ms_tracer_slow_clock(struct ms_tracer *tracer, pid_t tid)
{
    struct ms_perf_event *clock = ms_stop_clock_find(&tracer->shared.clocks, tid);
    if (clock && clock->is_on && clock->period != SLOW_CLOCK_PERIOD)
        ms_perf_event_set_delay(clock, SLOW_CLOCK_PERIOD);
}

int ms_tracer_interrupt(struct ms_tracer *tracer, pid_t pid, pid_t tid, struct ms_error *err)
{
    if (seize(tracer, pid, tid, 0, err) < 0)
        return -1;
    /* A thread that is finishing a call stops at its end anyway. */
    struct ms_tracee *tracee = ms_tracer_find(tracer, tid);
    if (!tracee->is_finishing && ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) < 0) {
        tracee->keepers = 0;
        ms_tracer_cancel_stop(tracer, tid);
        return ms_fail(err, MS_ERR_GONE, "thread %d has ended", tid);
    }
    tracee->request = MS_TRACEE_BY_INTERRUPT;
    return 0;
}

void ms_tracer_list_asked(const struct ms_tracer *tracer, ms_pid_list *ret)
{
    ms_vec_each(tracee, &tracer->held) {
        if (tracee->request && !tracee->ended)
            ms_vec_push(ret, tracee->tid);
    }
}

/*
 * Busy-waits for @tid to stop. Sleeping would add memspy's own wake-up to the pause, but spinning
 * helps only if the thread is on another CPU.
 */
static bool spin(struct ms_tracer *tracer, pid_t tid, struct ms_stop *ret)
{
    if (tracer->stops_until_spin) {
        tracer->stops_until_spin--;
        return false;
    }
    for (uint64_t deadline = ms_now() + SPIN_TIME; ms_now() < deadline;) {
        if (ms_tracer_poll(tracer, tid, ret)) {
            tracer->spin_failures = 0;
            return true;
        }
    }
    if (++tracer->spin_failures >= SPIN_FAILURES_MAX)
        tracer->stops_until_spin = STOPS_WITHOUT_SPIN;
    return false;
}

static bool await_any_stop(struct ms_tracer *tracer, pid_t tid, struct ms_stop *ret)
{
    if (spin(tracer, tid, ret))
        return true;
    for (uint64_t deadline = ms_now() + PROMPT_STOP_TIME; !ms_tracer_poll(tracer, tid, ret);) {
        if (ms_now() >= deadline)
            return false;
        ms_tracer_wait(tracer, deadline);
    }
    return true;
}

/* A stop stays until its thread is resumed, so ms_tracer_next will find this one again. */
static bool leave_for_later(struct ms_tracer *tracer, pid_t tid)
{
    tracer->unchecked_events = true;
    tracer->likeliest_tid = tid;
    return false;
}

bool ms_tracer_await(struct ms_tracer *tracer, pid_t tid, struct ms_stop *ret)
{
    return await_any_stop(tracer, tid, ret) && (!ret->by_event || leave_for_later(tracer, tid));
}

bool ms_tracer_await_until(struct ms_tracer *tracer, pid_t tid, uint64_t deadline,
                           struct ms_stop *ret)
{
    for (bool is_late = false; !is_late;) {
        is_late = ms_now() >= deadline;
        if (ms_tracer_poll(tracer, tid, ret))
            return !ret->by_event || leave_for_later(tracer, tid);
    }
    return false;
}

bool ms_tracer_await_event(struct ms_tracer *tracer, pid_t tid, uint64_t deadline,
                           struct ms_stop *ret)
{
    while (ms_tracer_find(tracer, tid)) {
        if (ms_tracer_poll(tracer, tid, ret))
            return ret->by_event || leave_for_later(tracer, tid);
        if (ms_now() >= deadline)
            break;
        /* The thread may need this very CPU. */
        sched_yield();
    }
    return false;
}

bool ms_tracer_next(struct ms_tracer *tracer, uint64_t deadline, struct ms_stop *ret)
{
    if (!tracer->unchecked_events)
        ms_tracer_wait(tracer, deadline);
    pid_t likeliest_tid = tracer->likeliest_tid;
    tracer->likeliest_tid = 0;
    if (ms_tracer_find(tracer, likeliest_tid) && ms_tracer_poll(tracer, likeliest_tid, ret))
        return true;
    for (size_t i = 0; tracer->unchecked_events && i < tracer->held.count; i++) {
        if (!tracer->held.items[i].ended && ms_tracer_poll(tracer, tracer->held.items[i].tid, ret))
            return true;
    }
    tracer->unchecked_events = false;
    return false;
}

void ms_tracer_resume(struct ms_tracer *tracer, const struct ms_stop *stop)
{
    struct ms_tracee *tracee = ms_tracer_find(tracer, stop->tid);
    if (stop->ended || !tracee || !tracee->has_stop)
        return;

    /* The caller's stop is out of date if the thread has been resumed as a guard since. */
    struct ms_stop latest = tracee->stop;
    stop = &latest;
    pid_t pid = tracee->pid;
    /* A stop by a perf event does not satisfy a request, but any stop uses up an interrupt. */
    tracee->has_stop = false;
    tracee->request = stop->by_event ? tracee->request : MS_TRACEE_NO_REQUEST;
    if (tracee->request == MS_TRACEE_BY_INTERRUPT)
        ptrace(PTRACE_INTERRUPT, stop->tid, NULL, NULL);

    ms_stop_clock_put_away(&tracer->shared.clocks, stop->tid);

    /* Detaching puts a thread back into a job-control stop, which continuing would end. */
    bool stays = (tracee->keepers || tracee->request || tracee->is_guarded) && !stop->job_control;
    if (stays && tracee->options != options_for(tracee->keepers)) {
        tracee->options = options_for(tracee->keepers);
        ptrace(PTRACE_SETOPTIONS, stop->tid, NULL, tracee->options);
    }
    ms_arch_review_restart(&tracee->cut.history, stop->tid, stop->signal);
    /*
     * Only the advisor sets breakpoints. Detaching a thread that is mid-step would leave them off
     * for good, so the shift's end releases it. Until then, listening keeps it in a job-control
     * stop.
     */
    bool steps = tracer->shared.advisor && ms_arch_has_pending_step(stop->tid);
    bool is_group_stop = stop->job_control && !stop->signal;
    tracee->stops_at_calls = !steps && ms_tracer_needs_call_stops(&tracer->shared, tracee);
    int request = steps && is_group_stop   ? PTRACE_LISTEN
                  : steps                  ? PTRACE_SINGLESTEP
                  : !stays                 ? PTRACE_DETACH
                  : tracee->stops_at_calls ? PTRACE_SYSCALL
                                           : PTRACE_CONT;
    if (ptrace(request, stop->tid, NULL, (long)stop->signal) < 0 || (steps && !stays)) {
        tracee->keepers = 0;
        ms_tracer_cancel_stop(tracer, stop->tid);
    } else if (!stays) {
        forget(tracer, stop->tid);
    }
    if (stop->new_thread) {
        add_tracee(tracer, (struct ms_tracee){.pid = pid,
                                              .tid = stop->new_thread,
                                              .creator = stop->tid,
                                              .options = options_for(MS_KEEPER_OF_NEW_THREADS)});
        leave_for_later(tracer, stop->new_thread);
    }
}

void ms_tracer_cancel_stop(struct ms_tracer *tracer, pid_t tid)
{
    struct ms_tracee *tracee = ms_tracer_find(tracer, tid);
    ms_stop_clock_close(&tracer->shared.clocks, tid);
    if (!tracee)
        return;
    tracee->request = MS_TRACEE_NO_REQUEST;
    tracer->wants_new_shift |= !tracee->keepers;
}

int ms_tracer_keep(struct ms_tracer *tracer, pid_t pid, pid_t tid, unsigned keepers,
                   struct ms_error *err)
{
    if (seize(tracer, pid, tid, keepers, err) < 0)
        return -1;
    if (keepers & MS_KEEPER_FREEZE && ms_tracer_is_signalled(tracer, pid))
        ms_tracee_interrupt(ms_tracer_find(tracer, tid));
    return 0;
}

bool ms_tracer_holds(const struct ms_tracer *tracer, pid_t tid)
{
    return ms_tracer_find(tracer, tid);
}

bool ms_tracer_keeps(const struct ms_tracer *tracer, pid_t tid, unsigned keepers)
{
    const struct ms_tracee *tracee = ms_tracer_find(tracer, tid);
    return tracee && tracee->keepers & keepers;
}

void ms_tracer_dismiss(struct ms_tracer *tracer, pid_t tid, unsigned keepers)
{
    struct ms_tracee *tracee = ms_tracer_find(tracer, tid);
    if (!tracee)
        return;
    tracee->keepers &= ~keepers;
    tracer->wants_new_shift |= !tracee->keepers && !tracee->request;
}

bool ms_tracer_wants_new_shift(const struct ms_tracer *tracer)
{
    return tracer->wants_new_shift && !ms_tracer_is_finishing_call(tracer);
}

bool ms_tracer_is_finishing_call(const struct ms_tracer *tracer)
{
    ms_vec_each(tracee, &tracer->held) {
        if (tracee->is_finishing && !tracee->ended)
            return true;
    }
    return false;
}

void ms_tracer_wake(void)
{
    kill(getpid(), SIGCHLD);
}
