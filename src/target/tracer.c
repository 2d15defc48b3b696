#include "memspy/target/tracer.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/vec.h"
#include "memspy/target/access.h"
#include "memspy/target/status.h"

/* The kernel's own code for "restart, unless a handler runs first". */
#define ERESTARTNOHAND 514

/* A thread on another CPU stops within the first; one that needs our CPU, within the second. */
#define SPIN_TIME (60 * MS_MICROSECOND)
#define PROMPT_STOP_TIME (300 * MS_MICROSECOND)
#define SPIN_FAILURES_MAX 3
#define STOPS_WITHOUT_SPIN 64
#define TURN_LENGTH (500 * MS_MICROSECOND)
#define WATCHDOG_INTERVAL (100 * MS_MILLISECOND)

struct tracee {
    pid_t tid;
    bool leader;
    bool kept;
    bool ended; /* and listed only for the watchdog to reap */
};

struct ms_tracer {
    struct ms_tracer_advisor *advisor;
    MS_VEC(struct tracee) held;
    pthread_mutex_t held_lock; /* against the watchdog, which only reads */
    bool wants_new_shift;
    bool unchecked_events; /* a SIGCHLD was taken, and not every held thread asked since */
    pid_t likeliest;       /* the thread that it was about */
    unsigned spin_failures;
    unsigned stops_until_spin;

    pid_t shift_tid;
    void (*shift)(void *);
    void *context;
};

struct ms_tracer *ms_tracer_create(struct ms_tracer_advisor *advisor)
{
    struct ms_tracer *tracer = ms_alloc(sizeof(*tracer));
    tracer->advisor = advisor;
    pthread_mutex_init(&tracer->held_lock, NULL);
    return tracer;
}

void ms_tracer_destroy(struct ms_tracer *tracer)
{
    if (!tracer)
        return;
    pthread_mutex_destroy(&tracer->held_lock);
    ms_vec_free(&tracer->held);
    free(tracer);
}

static struct tracee *find(const struct ms_tracer *tracer, pid_t tid)
{
    ms_vec_each(tracee, &tracer->held) {
        if (tracee->tid == tid && !tracee->ended)
            return tracee;
    }
    return NULL;
}

static void forget(struct ms_tracer *tracer, pid_t tid)
{
    struct tracee *tracee = find(tracer, tid);
    pthread_mutex_lock(&tracer->held_lock);
    if (tracee)
        ms_vec_remove(&tracer->held, tracee - tracer->held.items);
    pthread_mutex_unlock(&tracer->held_lock);
}

/* WNOWAIT leaves a signal with its thread, so that it is still delivered if memspy dies now. */
static int peek_event(pid_t tid, siginfo_t *info)
{
    info->si_pid = 0;
    return waitid(P_PID, (id_t)tid, info, WEXITED | WSTOPPED | WNOHANG | WNOWAIT | __WALL);
}

/*
 * exec waits for dead threads to be reaped by their tracer, and seizing waits for exec. So a shift
 * that seizes at the wrong moment needs someone else to do its reaping.
 */
static void reap_dead_threads(struct ms_tracer *tracer)
{
    pthread_mutex_lock(&tracer->held_lock);
    ms_vec_each(tracee, &tracer->held) {
        siginfo_t info;
        if (!tracee->leader && peek_event(tracee->tid, &info) == 0 && info.si_pid &&
            info.si_code != CLD_TRAPPED)
            waitid(P_PID, (id_t)tracee->tid, &info, WEXITED | WNOHANG | __WALL);
    }
    pthread_mutex_unlock(&tracer->held_lock);
}

static bool is_stop_signal(int signal)
{
    return signal == SIGSTOP || signal == SIGTSTP || signal == SIGTTIN || signal == SIGTTOU;
}

static bool is_ignored(pid_t tid, int signal)
{
    struct ms_status status;
    return ms_status_read(tid, &status) == 0 && status.ignored_signals >> (signal - 1) & 1;
}

/*
 * Being traced can fail a wait with EINTR: through the interrupt, or through a signal that the
 * thread ignores. Such a wait has just begun and may begin again, or else its caller retries. If a
 * handler runs first, the kernel still gives the EINTR that it would have given.
 */
static void hide_interruption(const struct ms_tracer *tracer, const struct ms_stop *stop)
{
    if (stop->call.result == -EINTR && ms_syscall_is(&stop->call, MS_SYSCALL_FRAGILE) &&
        !stop->job_control &&
        !(tracer->advisor && tracer->advisor->retries_call(tracer->advisor, stop)))
        ms_arch_set_syscall_result(stop->tid, -ERESTARTNOHAND);
}

static void recognise_alarm(const struct ms_tracer *tracer, struct ms_stop *stop)
{
    siginfo_t info;
    if (!stop->signal || !tracer->advisor ||
        ptrace(PTRACE_GETSIGINFO, stop->tid, NULL, &info) < 0 || info.si_code != POLL_IN ||
        !tracer->advisor->owns_alarm(tracer->advisor, stop->tid, stop->signal, info.si_fd))
        return;
    stop->signal = 0;
    stop->by_alarm = true;
    stop->alarm = info.si_fd;
}

static bool poll_thread(struct ms_tracer *tracer, pid_t tid, struct ms_stop *ret)
{
    siginfo_t info;
    bool traced = peek_event(tid, &info) == 0;
    if (traced && !info.si_pid)
        return false;

    *ret = (struct ms_stop){.tid = tid};
    if (!traced || info.si_code != CLD_TRAPPED ||
        ms_arch_read_stopped(tid, &ret->regs, &ret->call) < 0) {
        /* Reaping could take an exit status that is another's. The kernel knows whose it is. */
        ret->ended = true;
        tracer->wants_new_shift = true;
        struct tracee *tracee = find(tracer, tid);
        if (tracee)
            tracee->ended = true;
        return true;
    }
    int signal = info.si_status & 0xff;
    ret->signal = info.si_status >> 8 == PTRACE_EVENT_STOP ? 0 : signal;
    ret->job_control = is_stop_signal(signal) && !(ret->signal && is_ignored(tid, signal));
    recognise_alarm(tracer, ret);
    hide_interruption(tracer, ret);
    return true;
}

/*
 * From Linux 6.12, a thread that asks for short turns gets them sooner. Earlier kernels ignore
 * this.
 */
static void ask_for_prompt_turns(void)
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
        attributes.runtime = TURN_LENGTH;
        syscall(SYS_sched_setattr, 0, &attributes, 0);
    }
    prctl(PR_SET_TIMERSLACK, 1UL);
}

static void *shift_main(void *argument)
{
    struct ms_tracer *tracer = argument;
    tracer->shift_tid = gettid();
    prctl(PR_SET_NAME, "memspy-sampler");
    ask_for_prompt_turns();
    tracer->shift(tracer->context);

    /*
     * A signal may have broken the wait of a thread that is about to be released. Looking mends it.
     */
    for (size_t i = tracer->held.count; i-- > 0;) {
        struct ms_stop stop;
        if (!tracer->held.items[i].ended)
            poll_thread(tracer, tracer->held.items[i].tid, &stop);
    }
    return NULL;
}

int ms_tracer_run_shift(struct ms_tracer *tracer, void (*shift)(void *), void *context,
                        struct ms_error *err)
{
    tracer->shift = shift;
    tracer->context = context;
    pthread_t thread;
    int failure = pthread_create(&thread, NULL, shift_main, tracer);
    if (failure)
        return ms_fail(err, MS_ERR_SYSTEM, "cannot start a thread: %s", strerror(failure));

    for (;;) {
        struct timespec deadline = ms_timespec(ms_now() + WATCHDOG_INTERVAL);
        if (pthread_clockjoin_np(thread, NULL, CLOCK_MONOTONIC, &deadline) != ETIMEDOUT)
            break;
        reap_dead_threads(tracer);
    }
    /* A join returns a moment before the kernel releases the thread's tracees. */
    while (tgkill(getpid(), tracer->shift_tid, 0) == 0)
        ms_sleep(5 * MS_MICROSECOND);

    tracer->held.count = 0;
    tracer->wants_new_shift = false;
    return 0;
}

static int seize(struct ms_tracer *tracer, pid_t pid, pid_t tid, struct ms_error *err)
{
    if (find(tracer, tid))
        return 0;
    if (ptrace(PTRACE_SEIZE, tid, NULL, NULL) < 0)
        return errno == ESRCH ? ms_fail(err, MS_ERR_GONE, "thread %d has ended", tid)
                              : ms_explain_untraceable(tid, err);
    pthread_mutex_lock(&tracer->held_lock);
    ms_vec_push(&tracer->held, (struct tracee){.tid = tid, .leader = tid == pid});
    pthread_mutex_unlock(&tracer->held_lock);
    return 0;
}

int ms_tracer_interrupt(struct ms_tracer *tracer, pid_t pid, pid_t tid, struct ms_error *err)
{
    if (seize(tracer, pid, tid, err) < 0)
        return -1;
    if (ptrace(PTRACE_INTERRUPT, tid, NULL, NULL) < 0) {
        ms_tracer_dismiss(tracer, tid, false);
        return ms_fail(err, MS_ERR_GONE, "thread %d has ended", tid);
    }
    return 0;
}

static void wait_for_event(struct ms_tracer *tracer, uint64_t deadline)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    struct timespec timeout = ms_timespec(MS_MIN(ms_time_until(deadline), MS_SECOND));
    siginfo_t info;
    if (sigtimedwait(&signals, &info, &timeout) != SIGCHLD)
        return;
    tracer->unchecked_events = true;
    tracer->likeliest = info.si_pid;
}

/* Going to sleep would add our own wake-up to the pause, but spinning only helps on another CPU. */
static bool spin(struct ms_tracer *tracer, pid_t tid, struct ms_stop *ret)
{
    if (tracer->stops_until_spin) {
        tracer->stops_until_spin--;
        return false;
    }
    for (uint64_t deadline = ms_now() + SPIN_TIME; ms_now() < deadline;) {
        if (poll_thread(tracer, tid, ret)) {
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
    for (uint64_t deadline = ms_now() + PROMPT_STOP_TIME; !poll_thread(tracer, tid, ret);) {
        if (ms_now() >= deadline)
            return false;
        wait_for_event(tracer, deadline);
    }
    return true;
}

/* A stop stays until its thread is resumed, so ms_tracer_next will find this one again. */
static bool leave_for_later(struct ms_tracer *tracer, pid_t tid)
{
    tracer->unchecked_events = true;
    tracer->likeliest = tid;
    return false;
}

bool ms_tracer_await(struct ms_tracer *tracer, pid_t tid, struct ms_stop *ret)
{
    return await_any_stop(tracer, tid, ret) && (!ret->by_alarm || leave_for_later(tracer, tid));
}

bool ms_tracer_await_alarm(struct ms_tracer *tracer, pid_t tid, uint64_t deadline,
                           struct ms_stop *ret)
{
    while (find(tracer, tid)) {
        if (poll_thread(tracer, tid, ret))
            return ret->by_alarm || leave_for_later(tracer, tid);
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
        wait_for_event(tracer, deadline);
    pid_t likeliest = tracer->likeliest;
    tracer->likeliest = 0;
    if (find(tracer, likeliest) && poll_thread(tracer, likeliest, ret))
        return true;
    for (size_t i = 0; tracer->unchecked_events && i < tracer->held.count; i++) {
        if (!tracer->held.items[i].ended && poll_thread(tracer, tracer->held.items[i].tid, ret))
            return true;
    }
    tracer->unchecked_events = false;
    return false;
}

void ms_tracer_resume(struct ms_tracer *tracer, const struct ms_stop *stop, bool hold)
{
    if (stop->ended)
        return;

    /*
     * A thread that gets signals or is about to wait is better off untraced. Detaching also puts a
     * thread back into a job-control stop, which continuing would end.
     */
    hold =
        hold && !stop->signal && !ms_syscall_is(&stop->call, MS_SYSCALL_WAITS | MS_SYSCALL_FRAGILE);
    hold = (hold || ms_tracer_keeps(tracer, stop->tid)) && !stop->job_control;
    if (ptrace(hold ? PTRACE_CONT : PTRACE_DETACH, stop->tid, NULL, (long)stop->signal) < 0)
        ms_tracer_dismiss(tracer, stop->tid, false);
    else if (!hold)
        forget(tracer, stop->tid);
}

void ms_tracer_disown(struct ms_tracer *tracer, pid_t tid)
{
    const struct tracee *tracee = find(tracer, tid);
    tracer->wants_new_shift |= tracee && !tracee->kept;
}

int ms_tracer_keep(struct ms_tracer *tracer, pid_t pid, pid_t tid, struct ms_error *err)
{
    if (seize(tracer, pid, tid, err) < 0)
        return -1;
    find(tracer, tid)->kept = true;
    return 0;
}

bool ms_tracer_keeps(const struct ms_tracer *tracer, pid_t tid)
{
    const struct tracee *tracee = find(tracer, tid);
    return tracee && tracee->kept;
}

void ms_tracer_dismiss(struct ms_tracer *tracer, pid_t tid, bool will_stop)
{
    struct tracee *tracee = find(tracer, tid);
    if (tracee)
        tracee->kept = false;
    if (!will_stop)
        ms_tracer_disown(tracer, tid);
}

bool ms_tracer_wants_new_shift(const struct ms_tracer *tracer)
{
    return tracer->wants_new_shift;
}

void ms_tracer_wake(void)
{
    kill(getpid(), SIGCHLD);
}
