#include "memspy/memory/traced_threads.h"

#include "memspy/base/clock.h"
#include "memspy/base/shortage.h"
#include "memspy/sample/stop.h"
#include "memspy/sample/waits.h"
#include "memspy/target/perf_event.h"

/*
 * The most threads of a process that have perf events. More take descriptors and time at each poll;
 * with fewer, active threads go unsampled.
 */
#define THREADS_MAX 64
/*
 * A thread that has not run for this long is idle, and at THREADS_MAX loses its place to another.
 * If shorter, events are reopened all the time. If longer, active threads wait.
 */
#define IDLE_TIME (200 * MS_MILLISECOND)
/*
 * How long a thread is left untraced after it was seen in a timed wait that a signal would disturb.
 * If shorter, more of its waits are disturbed. If longer, more of its allocations are missed.
 */
#define SEIZE_BACKOFF (10 * MS_SECOND)
/*
 * How often to check that a thread still leaves its events' signal alone. If longer, a change goes
 * unnoticed for longer. If shorter, /proc is read more.
 */
#define SIGNAL_CHECK_INTERVAL (100 * MS_MILLISECOND)
/*
 * Failures to open a thread's events before that is called a blind spot. Fewer would report a
 * thread that starts another, or has just started, since all its signals are blocked for a moment.
 * It must not exceed REFUSAL_DOUBLINGS_MAX.
 */
#define REFUSALS_TO_REPORT 5
/*
 * The pause before the next try doubles with each failure, up to so many times. Shorter pauses
 * repeat hopeless tries; longer ones miss the start of a new thread.
 */
#define REFUSAL_PAUSE (10 * MS_MILLISECOND)
#define REFUSAL_DOUBLINGS_MAX 8
/*
 * The table of failures is emptied at this many threads, since those that ended stay in it. If
 * smaller, pauses and counts are forgotten too soon.
 */
#define REFUSALS_MAX 4096
#define REFUSAL_COUNT_BITS 8 /* low bits of an entry; see try_to_open */
/* What tracing a thread's start costs it, in stops. */
#define STOPS_OF_A_START 8

struct ms_traced_thread *ms_traced_thread_find(const struct ms_tracked_process *tracked, pid_t tid)
{
    ms_vec_each(traced, &tracked->threads) {
        if ((*traced)->tid == tid)
            return *traced;
    }
    return NULL;
}

struct ms_sampled_thread *ms_traced_thread_sampled(const struct ms_tracked_process *tracked,
                                                   const struct ms_traced_thread *traced)
{
    struct ms_sampled_thread *thread =
        ms_map_get(&tracked->sampled->threads, (uint64_t)traced->tid);
    return thread && !thread->ended ? thread : NULL;
}

static void set_seized(struct ms_tracked_process *tracked, struct ms_traced_thread *traced,
                       bool is_seized)
{
    traced->is_seized = is_seized;
    tracked->thread_ops->set_seized(tracked, traced, is_seized);
}

/*
 * Stops tracing a thread. One in a wait that EINTR could break is released through a stop, which
 * leaves no gap in which the wait could fail.
 */
static void release(struct ms_tracked_process *tracked, struct ms_traced_thread *traced)
{
    struct ms_tick_context *tick_context = tracked->shared->tick_context;
    struct ms_sampled_thread *thread = ms_traced_thread_sampled(tracked, traced);
    set_seized(tracked, traced, false);
    bool by_stop = thread && traced->has_begun_fragile_wait &&
                   ms_tracer_keeps(tick_context->tracer, traced->tid, tracked->keepers);
    if (by_stop) {
        ms_release_by_stop(tick_context, thread);
        ms_budget_spend(&tracked->budget,
                        tracked->shared->costs.stop + tracked->shared->costs.wake);
    }
    ms_tracer_dismiss(tick_context->tracer, traced->tid, tracked->keepers);
    traced->has_begun_fragile_wait = false;
}

static void seize(struct ms_tracked_process *tracked, struct ms_traced_thread *traced)
{
    struct ms_error ignored;
    set_seized(tracked, traced,
               ms_tracer_keep(tracked->shared->tick_context->tracer, tracked->sampled->process.pid,
                              traced->tid, tracked->keepers, &ignored) == 0);
}

static void remove_at(struct ms_tracked_process *tracked, size_t index)
{
    struct ms_traced_thread *traced = tracked->threads.items[index];
    release(tracked, traced);
    tracked->thread_ops->close(tracked, traced);
    ms_vec_remove(&tracked->threads, index);
}

/* Returns NULL on failure, with *@blind_spot set unless the thread ended or resources ran out. */
static struct ms_traced_thread *open_events(struct ms_tracked_process *tracked,
                                            struct ms_sampled_thread *thread, unsigned *blind_spot)
{
    struct ms_status status;
    if (ms_task_status(&thread->task, &status) < 0 || ms_status_has_ended(&status))
        return NULL;
    *blind_spot = MS_BLIND_NO_SIGNAL;
    int signal = ms_perf_event_signal(&status, 0);
    if (!signal)
        return NULL;

    uint64_t shortages = ms_shortage_count();
    *blind_spot = 0;
    if (ms_shortage_of_fds())
        return NULL;
    struct ms_error err;
    struct ms_traced_thread *traced =
        tracked->thread_ops->open(tracked, thread->task.tid, signal, &err);
    if (traced)
        return traced;
    ms_shortage_note(errno);
    if (err.kind != MS_ERR_GONE && ms_shortage_count() == shortages)
        *blind_spot = MS_BLIND_BUSY_BREAKPOINTS;
    return NULL;
}

static bool make_room(struct ms_tracked_process *tracked, uint64_t now)
{
    if (tracked->threads.count < THREADS_MAX)
        return true;
    size_t idlest = 0;
    for (size_t i = 1; i < tracked->threads.count; i++)
        idlest =
            tracked->threads.items[i]->last_ran_at < tracked->threads.items[idlest]->last_ran_at
                ? i
                : idlest;
    tracked->blind_spots |= MS_BLIND_MANY_THREADS;
    if (now - tracked->threads.items[idlest]->last_ran_at < IDLE_TIME)
        return false;
    remove_at(tracked, idlest);
    return true;
}

/*
 * Opens a thread's events, unless a retry is not yet due. An entry of tracked->refused holds the
 * time of the next try, with the count of tries in its low bits.
 */
static void try_to_open(struct ms_tracked_process *tracked, struct ms_sampled_thread *thread,
                        uint64_t now)
{
    uint64_t tid = (uint64_t)thread->task.tid;
    const struct ms_map_entry *refusal = ms_map_find(&tracked->refused, tid);
    if ((refusal && now < refusal->number) || !make_room(tracked, now))
        return;
    unsigned blind_spot = 0;
    struct ms_traced_thread *traced = open_events(tracked, thread, &blind_spot);
    if (traced) {
        ms_map_remove(&tracked->refused, tid);
        traced->last_ran_at = now;
        ms_vec_push(&tracked->threads, traced);
        return;
    }
    uint64_t tries = MS_MIN((refusal ? (uint8_t)refusal->number : 0) + 1, REFUSAL_DOUBLINGS_MAX);
    if (tracked->refused.count >= REFUSALS_MAX)
        ms_map_clear(&tracked->refused);
    ms_map_put(&tracked->refused, tid)->number =
        (now + (REFUSAL_PAUSE << tries)) >> REFUSAL_COUNT_BITS << REFUSAL_COUNT_BITS | tries;
    if (tries >= REFUSALS_TO_REPORT && thread->runs_python)
        tracked->blind_spots |= blind_spot;
}

/* Whether the thread may be traced now, given that it has run since the last poll. */
static bool may_seize(struct ms_tracked_process *tracked, struct ms_sampled_thread *thread,
                      struct ms_traced_thread *traced, uint64_t now)
{
    struct ms_task_view view;
    ms_task_read_state(&thread->task, &view);
    traced->is_running = view.state == MS_TASK_RUNNING;
    if (ms_pause_endangers_sibling(thread, now) || !ms_arch_can_read_cut_calls()) {
        tracked->blind_spots |= MS_BLIND_FRAGILE_WAIT;
        return false;
    }
    if (ms_thread_survives_signal(thread, &view))
        return view.state != MS_TASK_GONE && now >= traced->seize_from;
    traced->has_begun_fragile_wait =
        traced->is_seized && ms_syscall_is(&view.call, MS_SYSCALL_FRAGILE) &&
        !ms_syscall_may_fall_short(&view.call) && ms_may_interrupt(thread);
    /* Starting such a wait again and again would spoil its timing. */
    if (ms_syscall_is(&view.call, MS_SYSCALL_WAITS) && !ms_syscall_waits_for_ever(&view.call)) {
        traced->seize_from = now + SEIZE_BACKOFF;
        tracked->blind_spots |= thread->runs_python ? MS_BLIND_FRAGILE_WAIT : 0;
    }
    return false;
}

/*
 * Seizes or releases a thread as its state requires. Returns false if its events should be closed.
 */
static bool poll_thread(struct ms_tracked_process *tracked, struct ms_traced_thread *traced,
                        uint64_t now)
{
    struct ms_sampled_thread *thread = ms_traced_thread_sampled(tracked, traced);
    uint64_t run_count;
    if (!thread || !ms_task_run_count(&thread->task, &run_count))
        return false;
    if (traced->is_seized &&
        !ms_tracer_keeps(tracked->shared->tick_context->tracer, traced->tid, tracked->keepers))
        release(tracked, traced);
    if (traced->is_seized && ms_pause_endangers_sibling(thread, now))
        release(tracked, traced);
    if (run_count == traced->run_count && !traced->is_running)
        return true;
    if (traced->run_count)
        tracked->switch_cost += (run_count - traced->run_count) *
                                tracked->thread_ops->switch_cost(&tracked->shared->costs, traced);
    traced->run_count = run_count;
    traced->last_ran_at = now;

    bool wants_to_seize = !tracked->is_suspended && may_seize(tracked, thread, traced, now);
    if (now >= traced->next_signal_check || (wants_to_seize && !traced->is_seized)) {
        struct ms_status status;
        if (ms_task_status(&thread->task, &status) < 0 || ms_status_has_ended(&status) ||
            ms_perf_event_signal(&status, traced->signal) != traced->signal)
            return false;
        traced->next_signal_check = now + SIGNAL_CHECK_INTERVAL;
        wants_to_seize &= status.state != 'T';
    }
    if (wants_to_seize && !traced->is_seized)
        seize(tracked, traced);
    else if (!wants_to_seize && traced->is_seized)
        release(tracked, traced);
    return true;
}

uint64_t ms_traced_threads_active_since(const struct ms_tracked_process *tracked, uint64_t now)
{
    return now - MS_MIN(now, MS_MAX(IDLE_TIME, 2 * tracked->shared->tick_context->options->period));
}

void ms_traced_threads_update(struct ms_tracked_process *tracked, uint64_t now)
{
    uint64_t active_since = ms_traced_threads_active_since(tracked, now);
    ms_map_each(entry, &tracked->sampled->threads) {
        struct ms_sampled_thread *thread = entry->pointer;
        if (thread->last_ran_at > active_since && !thread->ended &&
            !ms_traced_thread_find(tracked, thread->task.tid))
            try_to_open(tracked, thread, now);
    }
    for (size_t i = tracked->threads.count; i-- > 0;) {
        if (!poll_thread(tracked, tracked->threads.items[i], now))
            remove_at(tracked, i);
    }
}

void ms_traced_threads_adopt(struct ms_tracked_process *tracked, const struct ms_stop *stop)
{
    uint64_t now = ms_now();
    if (ms_process_of_thread(stop->tid) == tracked->sampled->process.pid &&
        !ms_traced_thread_find(tracked, stop->tid))
        try_to_open(tracked, ms_sampled_process_thread(tracked->sampled, stop->tid, now), now);
    struct ms_traced_thread *traced = ms_traced_thread_find(tracked, stop->tid);
    if (traced)
        seize(tracked, traced);
    ms_budget_spend(&tracked->budget,
                    ms_now() - now + STOPS_OF_A_START * tracked->shared->costs.stop);
}

void ms_traced_threads_set_keepers(struct ms_tracked_process *tracked, unsigned keepers)
{
    unsigned dropped = tracked->keepers & ~keepers;
    if (keepers == tracked->keepers)
        return;
    tracked->keepers = keepers;
    ms_vec_each(traced, &tracked->threads) {
        struct ms_tracer *tracer = tracked->shared->tick_context->tracer;
        if (!(*traced)->is_seized || !ms_tracer_keeps(tracer, (*traced)->tid, keepers))
            continue;
        seize(tracked, *traced);
        ms_tracer_dismiss(tracer, (*traced)->tid, dropped);
    }
}

void ms_traced_threads_seize_again(struct ms_tracked_process *tracked)
{
    uint64_t now = ms_now();
    ms_vec_each(traced, &tracked->threads) {
        struct ms_sampled_thread *thread = ms_traced_thread_sampled(tracked, *traced);
        if ((*traced)->is_seized && !(thread && ms_pause_endangers_sibling(thread, now)))
            seize(tracked, *traced);
    }
}

void ms_traced_threads_release(struct ms_tracked_process *tracked)
{
    ms_vec_each(traced, &tracked->threads)
        release(tracked, *traced);
}

void ms_traced_threads_remove(struct ms_tracked_process *tracked)
{
    while (tracked->threads.count)
        remove_at(tracked, tracked->threads.count - 1);
    ms_vec_free(&tracked->threads);
    ms_map_free(&tracked->refused);
}
