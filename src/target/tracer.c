#include "memspy/target/tracer.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/map.h"
#include "memspy/base/vec.h"
#include "memspy/target/access.h"
#include "memspy/target/process_tree.h"
#include "memspy/target/tracee.h"

/* How long to busy-wait for a stop: enough for a thread on another CPU. */
#define SPIN_TIME (60 * MS_MICROSECOND)
/* How long to sleep for a stop after that: enough for a thread that needs memspy's CPU. */
#define PROMPT_STOP_TIME (300 * MS_MICROSECOND)
/* After this many busy-waits in a row have failed, the next STOPS_WITHOUT_SPIN stops skip them. */
#define SPIN_FAILURES_MAX 3
#define STOPS_WITHOUT_SPIN 64
/* The time slice that the tracer's thread asks for. With a short one it is scheduled sooner. */
#define TIME_SLICE (500 * MS_MICROSECOND)
/* How often the thread that waits for a shift reaps dead tracees, which can hold up an exec. */
#define REAP_INTERVAL (100 * MS_MILLISECOND)
/* The clock's period for a thread that did not stop promptly, to cost it fewer timer interrupts. */
#define SLOW_CLOCK_PERIOD (250 * MS_MICROSECOND)
/* How long an interrupted thread has to get a CPU, at the end of a shift. */
#define LAST_STOP_TIMEOUT MS_SECOND
/* How long other threads stay stopped then for one that is in a call, which may need them. */
#define LAST_CALL_TIMEOUT (50 * MS_MILLISECOND)
/* For this long after an ignored signal, a process is expected to get another at any moment. */
#define SIGNALLED_TIME MS_SECOND
/* How often a thread that outlives its shift polls its tracees. SIGCHLD is for the next shift. */
#define LATE_POLL_INTERVAL (2 * MS_MILLISECOND)

struct ms_tracer {
    struct ms_tracee_shared shared;
    MS_VEC(struct ms_tracee) held;
    pthread_mutex_t held_lock; /* against the supervisor, which only reads */
    struct ms_map signalled;   /* by process: when it last got an ignored signal */
    bool wants_new_shift;
    bool unchecked_events; /* a SIGCHLD was taken, and not every held thread polled since */
    pid_t likeliest_tid;   /* the thread that the SIGCHLD was about */
    unsigned spin_failures;
    unsigned stops_until_spin;

    pid_t shift_tid;
    sem_t shift_ended;
    bool outlives_shift; /* the shift's thread goes on, to finish a call */
    bool (*shift)(void *);
    void *context;
};

struct late_shift {
    pthread_t thread;
    pid_t tid;
};
static MS_VEC(struct late_shift) late_shifts;
static pthread_mutex_t late_shifts_lock = PTHREAD_MUTEX_INITIALIZER;
static atomic_bool abandons_calls;

static bool is_signalled(const struct ms_tracer *tracer, pid_t pid)
{
    const struct ms_map_entry *entry = ms_map_find(&tracer->signalled, (uint64_t)pid);
    return entry && ms_now() - entry->number < SIGNALLED_TIME;
}

/*
 * In a paused process that gets ignored signals, no traced thread is left asleep. A signal could
 * wake it and then be taken by another, which would leave no stop at which to repair the call.
 */
static void stop_for_freeze(struct ms_tracee *tracee)
{
    if (tracee->request == MS_TRACEE_BY_INTERRUPT || tracee->has_stop || tracee->is_finishing)
        return;
    ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
    tracee->request = MS_TRACEE_BY_INTERRUPT;
}

static void note_ignored_signal(struct ms_tracee_shared *shared, const struct ms_tracee *taker)
{
    struct ms_tracer *tracer = (struct ms_tracer *)shared;
    ms_map_put(&tracer->signalled, (uint64_t)taker->pid)->number = ms_now();
    ms_vec_each(tracee, &tracer->held) {
        if (tracee != taker && tracee->pid == taker->pid && tracee->keepers & MS_KEEPER_FREEZE)
            stop_for_freeze(tracee);
    }
}

struct ms_tracer *ms_tracer_create(struct ms_tracer_advisor *advisor)
{
    struct ms_tracer *tracer = ms_alloc(sizeof(*tracer));
    tracer->shared.advisor = advisor;
    tracer->shared.note_ignored_signal = note_ignored_signal;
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

static struct ms_tracee *find(const struct ms_tracer *tracer, pid_t tid)
{
    ms_vec_each(tracee, &tracer->held) {
        if (tracee->tid == tid && !tracee->ended)
            return tracee;
    }
    return NULL;
}

static void forget(struct ms_tracer *tracer, pid_t tid)
{
    struct ms_tracee *tracee = find(tracer, tid);
    pthread_mutex_lock(&tracer->held_lock);
    if (tracee)
        ms_vec_remove(&tracer->held, tracee - tracer->held.items);
    pthread_mutex_unlock(&tracer->held_lock);
}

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

static bool poll_thread(struct ms_tracer *tracer, pid_t tid, struct ms_stop *ret)
{
    struct ms_tracee *tracee = find(tracer, tid);
    *ret = (struct ms_stop){.tid = tid, .ended = true};
    if (tracee && !ms_tracee_poll(tracee, &tracer->shared, ret))
        return false;
    tracer->wants_new_shift |= ret->ended;
    return true;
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
    tracer->likeliest_tid = info.si_pid;
}

/* Polling a thread repairs any call of its own that a signal has just broken. */
static void poll_all(struct ms_tracer *tracer)
{
    struct ms_stop stop;
    ms_vec_each(tracee, &tracer->held) {
        if (!tracee->ended)
            poll_thread(tracer, tracee->tid, &stop);
    }
}

/* Forgets the ignored signals of long ago, and notes those that no thread has taken yet. */
static void review_signalled(struct ms_tracer *tracer)
{
    struct ms_map earlier = tracer->signalled;
    tracer->signalled = (struct ms_map){0};
    ms_map_each(entry, &earlier) {
        if (ms_now() - entry->number < SIGNALLED_TIME)
            ms_map_put(&tracer->signalled, entry->key)->number = entry->number;
    }
    ms_map_free(&earlier);

    ms_vec_each(tracee, &tracer->held) {
        struct ms_status status;
        if (!tracee->ended && ms_status_read(tracee->tid, &status) == 0 &&
            status.pending_signals & ms_status_discarded_signals(&status) & ~status.blocked_signals)
            ms_map_put(&tracer->signalled, (uint64_t)tracee->pid)->number = ms_now();
    }
    poll_all(tracer);
}

static bool waits_for_cpu(pid_t tid)
{
    struct ms_status status;
    return ms_status_read(tid, &status) == 0 && (status.state == 'R' || status.state == 't');
}

/* Releases @tid if it has stopped. Returns whether it is still worth waiting for. */
static bool release_if_stopped(struct ms_tracer *tracer, pid_t tid, uint64_t waited)
{
    struct ms_stop stop;
    struct ms_tracee *tracee = find(tracer, tid);
    if (!tracee)
        return false;
    if (!poll_thread(tracer, tid, &stop))
        return waited < LAST_CALL_TIMEOUT ||
               (waited < LAST_STOP_TIMEOUT && !tracee->is_finishing && waits_for_cpu(tid));
    tracee->keepers = 0;
    tracee->request = MS_TRACEE_NO_REQUEST;
    ms_tracer_resume(tracer, &stop);
    return false;
}

/* Releases @tids as they stop, and frees the list. */
static void release_all(struct ms_tracer *tracer, ms_pid_list *tids)
{
    for (uint64_t start = ms_now(); tids->count;) {
        for (size_t i = tids->count; i-- > 0;) {
            if (!release_if_stopped(tracer, tids->items[i], ms_now() - start))
                ms_vec_remove(tids, i);
        }
        if (tids->count)
            wait_for_event(tracer, ms_now() + LATE_POLL_INTERVAL);
    }
    ms_vec_free(tids);
}

void ms_tracer_release_signalled(struct ms_tracer *tracer)
{
    /* While a receiver of the process's signals is traced, they can wake any other thread. */
    ms_pid_list receivers = {0}, others = {0};
    review_signalled(tracer);
    ms_vec_each(tracee, &tracer->held) {
        if (tracee->ended || !is_signalled(tracer, tracee->pid))
            continue;
        if (!tracee->has_stop && !tracee->is_finishing)
            ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
        bool is_receiver = ms_thread_gets_process_signals(tracee->pid, tracee->tid);
        ms_vec_push(is_receiver ? &receivers : &others, tracee->tid);
    }
    release_all(tracer, &receivers);
    release_all(tracer, &others);
}

/* A thread that is still finishing a call must get its registers back before it is released. */
static void abandon_calls(struct ms_tracer *tracer)
{
    tracer->shared.abandons_calls = true;
    ms_vec_each(tracee, &tracer->held) {
        if (tracee->is_finishing && !tracee->ended)
            ptrace(PTRACE_INTERRUPT, tracee->tid, NULL, NULL);
    }
    uint64_t deadline = ms_now() + LAST_STOP_TIMEOUT;
    for (poll_all(tracer); ms_tracer_is_finishing_call(tracer) && ms_now() < deadline;
         poll_all(tracer))
        ms_sleep(LATE_POLL_INTERVAL);
}

/* Releases each thread at its next stop, until none is finishing a call. Destroys @tracer. */
static void finish_late_calls(struct ms_tracer *tracer)
{
    while (ms_tracer_is_finishing_call(tracer) && !abandons_calls) {
        ms_sleep(LATE_POLL_INTERVAL);
        for (size_t i = tracer->held.count; i-- > 0;) {
            struct ms_stop stop;
            struct ms_tracee *tracee = &tracer->held.items[i];
            tracee->keepers = 0;
            if (!tracee->ended && poll_thread(tracer, tracee->tid, &stop))
                ms_tracer_resume(tracer, &stop);
        }
        reap_dead_threads(tracer);
    }
    abandon_calls(tracer);
    ms_tracer_destroy(tracer);
}

/* Moves the tracees to a new tracer, since the caller may reuse or destroy this one. */
static struct ms_tracer *hand_over(struct ms_tracer *tracer)
{
    struct ms_tracer *late = ms_tracer_create(NULL);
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

    for (;;) {
        struct timespec deadline = ms_timespec(ms_now() + REAP_INTERVAL);
        if (sem_clockwait(&tracer->shift_ended, CLOCK_MONOTONIC, &deadline) == 0)
            break;
        reap_dead_threads(tracer);
    }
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
        ms_sleep(LATE_POLL_INTERVAL);
    abandons_calls = false;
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
    struct ms_tracee *tracee = find(tracer, tid);
    if (tracee) {
        tracee->keepers |= keepers;
        return 0;
    }
    long options = options_for(keepers);
    if (ptrace(PTRACE_SEIZE, tid, NULL, options) < 0)
        return errno == ESRCH ? ms_fail(err, MS_ERR_GONE, "thread %d has ended", tid)
                              : ms_explain_untraceable(tid, err);
    add_tracee(tracer,
               (struct ms_tracee){.pid = pid, .tid = tid, .keepers = keepers, .options = options});
    return 0;
}

bool ms_tracer_has_clock(struct ms_tracer *tracer, pid_t tid, const struct ms_status *status)
{
    return ms_stop_clock_open(&tracer->shared.clocks, tid, status);
}

int ms_tracer_start_clock(struct ms_tracer *tracer, pid_t pid, pid_t tid, struct ms_error *err)
{
    if (seize(tracer, pid, tid, 0, err) < 0)
        return -1;
    struct ms_tracee *tracee = find(tracer, tid);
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
    struct ms_tracee *tracee = find(tracer, tid);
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
        if (poll_thread(tracer, tid, ret))
            return !ret->by_event || leave_for_later(tracer, tid);
    }
    return false;
}

bool ms_tracer_await_event(struct ms_tracer *tracer, pid_t tid, uint64_t deadline,
                           struct ms_stop *ret)
{
    while (find(tracer, tid)) {
        if (poll_thread(tracer, tid, ret))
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
        wait_for_event(tracer, deadline);
    pid_t likeliest_tid = tracer->likeliest_tid;
    tracer->likeliest_tid = 0;
    if (find(tracer, likeliest_tid) && poll_thread(tracer, likeliest_tid, ret))
        return true;
    for (size_t i = 0; tracer->unchecked_events && i < tracer->held.count; i++) {
        if (!tracer->held.items[i].ended && poll_thread(tracer, tracer->held.items[i].tid, ret))
            return true;
    }
    tracer->unchecked_events = false;
    return false;
}

void ms_tracer_resume(struct ms_tracer *tracer, const struct ms_stop *stop)
{
    struct ms_tracee *tracee = find(tracer, stop->tid);
    if (stop->ended || !tracee)
        return;

    pid_t pid = tracee->pid;
    /* A stop by a perf event does not satisfy a request, but any stop uses up an interrupt. */
    tracee->has_stop = false;
    tracee->request = stop->by_event ? tracee->request : MS_TRACEE_NO_REQUEST;
    if (tracee->request == MS_TRACEE_BY_INTERRUPT)
        ptrace(PTRACE_INTERRUPT, stop->tid, NULL, NULL);

    ms_stop_clock_put_away(&tracer->shared.clocks, stop->tid);

    /* Detaching puts a thread back into a job-control stop, which continuing would end. */
    bool stays = (tracee->keepers || tracee->request) && !stop->job_control;
    if (stays && tracee->options != options_for(tracee->keepers)) {
        tracee->options = options_for(tracee->keepers);
        ptrace(PTRACE_SETOPTIONS, stop->tid, NULL, tracee->options);
    }
    if (ptrace(stays ? PTRACE_CONT : PTRACE_DETACH, stop->tid, NULL, (long)stop->signal) < 0) {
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
    struct ms_tracee *tracee = find(tracer, tid);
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
    if (keepers & MS_KEEPER_FREEZE && is_signalled(tracer, pid))
        stop_for_freeze(find(tracer, tid));
    return 0;
}

bool ms_tracer_holds(const struct ms_tracer *tracer, pid_t tid)
{
    return find(tracer, tid);
}

bool ms_tracer_keeps(const struct ms_tracer *tracer, pid_t tid, unsigned keepers)
{
    const struct ms_tracee *tracee = find(tracer, tid);
    return tracee && tracee->keepers & keepers;
}

void ms_tracer_dismiss(struct ms_tracer *tracer, pid_t tid, unsigned keepers)
{
    struct ms_tracee *tracee = find(tracer, tid);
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
