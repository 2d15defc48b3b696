#include "memspy/sample/stop.h"

#include "memspy/sample/unstopped.h"
#include "memspy/target/stop_clock.h"

/* A wait that began no longer ago than this may be started again. */
#define FRESH_WAIT_AGE (10 * MS_MILLISECOND)
/* A thread that runs this long without a stop has blocked the signal, or a security module drops
 * it. */
#define CLOCK_PATIENCE MS_SECOND
/* A thread whose clock ran for this long before it could stop it was in a call. */
#define LONG_KERNEL_TIME (4 * MS_STOP_CLOCK_PERIOD)
/* The same for a preempted one, whose way back to user mode is on its clock too. */
#define LONG_KERNEL_TIME_IF_PREEMPTED (16 * MS_STOP_CLOCK_PERIOD)
/* From this long, the kernel's own account tells a call from time that a hypervisor took. */
#define ACCOUNTED_KERNEL_TIME (10 * MS_MILLISECOND)
/* After more attempts, another reading might be the one too many that drops the sample. */
#define ATTEMPTS_TO_PLAN_UNWIND 3

static void note_request(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                         enum ms_stop_request request)
{
    struct ms_pending_stop *pending = &thread->pending;
    tick_context->pending_stops += !pending->request;
    pending->request = request;
    pending->asked_at = pending->ran_at = ms_now();
    pending->is_long_sleep = false;
    tick_context->follow_up_at =
        MS_MIN(tick_context->follow_up_at, pending->asked_at + MS_FOLLOW_UP_DELAY);
}

int ms_stop_by_clock(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                     struct ms_tick_span span)
{
    if (ms_tracer_start_clock(tick_context->tracer, thread->sampled->process.pid, thread->task.tid,
                              &tick_context->error) < 0)
        return -1;
    note_request(tick_context, thread, MS_STOP_BY_CLOCK);
    thread->pending.span = span;
    return 0;
}

int ms_stop_by_interrupt(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                         struct ms_tick_span span)
{
    if (ms_tracer_interrupt(tick_context->tracer, thread->sampled->process.pid, thread->task.tid,
                            &tick_context->error) < 0)
        return -1;
    note_request(tick_context, thread, MS_STOP_BY_INTERRUPT);
    tick_context->interrupted_at = thread->pending.asked_at;
    thread->pending.span = span;
    thread->pending.wakes_sleeper = thread->asleep;
    return 0;
}

enum ms_read_outcome ms_stop_and_read(struct ms_tick_context *tick_context,
                                      struct ms_sampled_thread *thread, struct ms_tick_span span)
{
    uint64_t since = ms_now();
    if (ms_stop_by_interrupt(tick_context, thread, span) < 0)
        return tick_context->error.kind == MS_ERR_GONE ? MS_READ_DONE : MS_READ_REFUSED;

    /* A thread that is slow to stop is not on a CPU, and its stack will keep until it is. */
    struct ms_stop stop;
    if (!ms_tracer_await(tick_context->tracer, thread->task.tid, &stop))
        return MS_READ_DONE;
    return ms_read_stopped(tick_context, thread, &stop, since);
}

bool ms_may_interrupt(struct ms_sampled_thread *thread)
{
    return !ms_fuse_is_writable(&thread->sampled->fuse, &thread->sampled->process) &&
           ms_arch_can_read_cut_calls();
}

/*
 * Whether the kernel's account shows a long call before @stop. That account can include time that a
 * hypervisor took, so it does not stand in for the check of a tick that memspy missed.
 */
static bool was_in_long_call(struct ms_sampled_thread *thread, const struct ms_stop *stop,
                             uint64_t period)
{
    const struct ms_fallback *fallback = &thread->pending.fallback;
    return fallback->was_on_cpu && !thread->pending.has_faulted &&
           stop->clock_time >= ACCOUNTED_KERNEL_TIME &&
           (fallback->was_checked || stop->clock_time < 2 * period) &&
           ms_task_usage(&thread->task).kernel_ticks > fallback->usage.kernel_ticks;
}

/*
 * A clock's stop comes some microseconds after the thread has left the kernel. Its stack shows
 * where the time went if the thread was waiting for a CPU or for a page, but not after a call.
 */
static bool stop_has_missed_call(const struct ms_tick_context *tick_context,
                                 struct ms_sampled_thread *thread, const struct ms_stop *stop)
{
    struct ms_fallback *fallback = &thread->pending.fallback;
    if (!fallback->reading.trace)
        return false;
    fallback->is_at_call_site |= was_in_long_call(thread, stop, tick_context->options->period);
    if (tick_context->copy.fingerprint != fallback->fingerprint)
        return ms_fallback_is_in_call(fallback);
    return fallback->is_at_call_site && stop->call.number == MS_NO_SYSCALL &&
           stop->clock_time >= 2 * MS_STOP_CLOCK_PERIOD &&
           ms_task_usage(&thread->task).faults == fallback->usage.faults;
}

/* @site is where the thread stopped, or 0 if it was not read. */
static void learn_call_sites(struct ms_sampled_thread *thread, const struct ms_stop *stop,
                             uint64_t site)
{
    struct ms_call_sites *sites = &thread->sampled->call_sites;
    uint64_t earlier_site = thread->pending.has_faulted ? 0 : thread->pending.fallback.site;
    uint64_t long_time =
        thread->pending.fallback.was_on_cpu ? LONG_KERNEL_TIME : LONG_KERNEL_TIME_IF_PREEMPTED;
    if (site && stop->cut_call && !ms_syscall_is(&stop->call, MS_SYSCALL_WAITS))
        ms_call_sites_note(sites, site, MS_SEEN_IN_CALL);
    else if (earlier_site && stop->clock_time >= long_time)
        ms_call_sites_note(sites, earlier_site, MS_SEEN_IN_KERNEL);
    else if (site && stop->clock_time)
        ms_call_sites_note(sites, site, MS_SEEN_IN_USER_MODE);
}

bool ms_stop_plan_unwind(const struct ms_tick_context *tick_context,
                         struct ms_sampled_thread *thread)
{
    if (!tick_context->options->single_tick || !tick_context->copy.native.has_gap ||
        thread->unwinds_in_stop || thread->attempts > ATTEMPTS_TO_PLAN_UNWIND)
        return false;
    /* The stop may lead past the gap, into modules that no unwind has reached yet. */
    ms_unwinder_prepare(tick_context->copy.unwinder, &thread->sampled->modules);
    thread->unwinds_in_stop = true;
    return true;
}

enum ms_read_outcome ms_read_stopped(struct ms_tick_context *tick_context,
                                     struct ms_sampled_thread *thread, const struct ms_stop *stop,
                                     uint64_t since)
{
    struct ms_stack_copy *copy = &tick_context->copy;
    if (stop->ended) {
        ms_tick_note_end(tick_context, thread);
        return MS_READ_DONE;
    }
    bool wakes_sleeper = thread->pending.wakes_sleeper;
    bool is_wanted = thread->pending.span.samples;
    int result = is_wanted ? ms_stack_copy_take(copy, thread, &stop->regs, &stop->call, false,
                                                &tick_context->error)
                           : 0;
    if (wakes_sleeper && ms_task_run_count(&thread->task, &thread->sleeper_run_count))
        thread->sleeper_regs = stop->regs;
    ms_read_cache_seal(&copy->cache);
    if (is_wanted && result == 0 && thread->unwinds_in_stop)
        result = ms_stack_copy_unwind_in_stop(copy, thread, &tick_context->error);
    /* The thread may take our CPU as it resumes, and that is not its pause. */
    ms_stats_count_pause(&tick_context->stats, since, ms_now());
    ms_tracer_resume(tick_context->tracer, stop);

    ms_run_history_note_stop(&thread->run_history, wakes_sleeper);
    if (stop->call.number != MS_NO_SYSCALL || stop->clock_time >= LONG_KERNEL_TIME)
        ms_run_history_note_call(&thread->run_history);
    if (is_wanted)
        ms_stack_copy_learn(copy, thread);
    learn_call_sites(thread, stop, is_wanted && result == 0 ? copy->site : 0);
    /* A dump has no shares to keep true, so it prefers the stop, which has all native frames. */
    if ((!tick_context->options->single_tick || result < 0) &&
        stop_has_missed_call(tick_context, thread, stop))
        ms_stop_use_fallback(tick_context, thread);
    struct ms_tick_span span = ms_tick_take_pending_span(tick_context, thread);
    if (!span.samples)
        return MS_READ_DONE;

    struct ms_reading reading;
    if (result < 0 || ms_stack_copy_decode(copy, thread, &reading, &tick_context->error) < 0)
        return MS_READ_TORN;
    if (!wakes_sleeper && ms_stop_plan_unwind(tick_context, thread)) {
        ms_reading_clear(&reading);
        return MS_READ_TORN;
    }
    reading.state |= wakes_sleeper ? 0 : MS_STATE_ACTIVE;
    ms_tick_emit(tick_context, thread, &reading, span);
    ms_reading_clear(&reading);
    return MS_READ_DONE;
}

void ms_stop_use_fallback(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread)
{
    struct ms_pending_stop *pending = &thread->pending;
    if (!pending->fallback.reading.trace)
        return;
    ms_tick_emit(tick_context, thread, &pending->fallback.reading, pending->span);
    ms_reading_clear(&pending->fallback.reading);
    pending->span = (struct ms_tick_span){0};
}

void ms_stop_settle_span(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread)
{
    struct ms_pending_stop *pending = &thread->pending;
    struct ms_reading reading = {0};
    ms_stop_use_fallback(tick_context, thread);
    if (!pending->span.samples)
        return;
    if (ms_unstopped_decode(tick_context, thread, ms_unstopped_copy_twice(tick_context, thread),
                            &reading) < 0) {
        ms_tick_drop(tick_context, thread, MS_DROP_NO_STOP, pending->span);
    } else {
        reading.state |= pending->wakes_sleeper ? 0 : MS_STATE_ACTIVE;
        ms_tick_emit(tick_context, thread, &reading, pending->span);
    }
    ms_reading_clear(&reading);
    pending->span = (struct ms_tick_span){0};
}

void ms_release_by_stop(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread)
{
    if (thread->pending.request == MS_STOP_BY_INTERRUPT)
        return;
    ms_stop_settle_span(tick_context, thread);
    if (ms_stop_by_interrupt(tick_context, thread, (struct ms_tick_span){0}) == 0)
        thread->pending.wakes_sleeper = true;
}

static void give_up(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread)
{
    ms_stop_settle_span(tick_context, thread);
    ms_tick_take_pending_span(tick_context, thread);
    ms_tracer_cancel_stop(tick_context->tracer, thread->task.tid);
}

/* A thread that has blocked where it was read shows the registers that its reading lacked. */
static void complete_fallback(struct ms_tick_context *tick_context,
                              struct ms_sampled_thread *thread, const struct ms_task_view *view)
{
    struct ms_fallback *fallback = &thread->pending.fallback;
    struct ms_stack_copy *copy = &tick_context->copy;
    struct ms_reading reading;
    if (!fallback->reading.trace ||
        ms_stack_copy_take(copy, thread, &view->regs, &view->call, true, &tick_context->error) <
            0 ||
        copy->fingerprint != fallback->fingerprint ||
        ms_stack_copy_decode(copy, thread, &reading, &tick_context->error) < 0)
        return;
    reading.state |= MS_STATE_ACTIVE;
    ms_reading_clear(&fallback->reading);
    fallback->reading = reading;
}

/*
 * A thread in a call that moves data stays seized until its clock stops it. Released in the call,
 * it could be hit by a signal that was kept for it, with no tracer to repair the call.
 */
static void release_sleeper(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                            const struct ms_syscall *call)
{
    bool is_fresh = ms_now() - thread->pending.ran_at <= FRESH_WAIT_AGE;
    bool is_wait = ms_syscall_is(call, MS_SYSCALL_WAITS | MS_SYSCALL_FRAGILE) &&
                   !ms_syscall_may_fall_short(call);
    bool is_kept = ms_tracer_keeps(tick_context->tracer, thread->task.tid, MS_KEEPER_ANY);
    if (!is_kept && is_wait && (is_fresh || ms_syscall_is(call, MS_SYSCALL_RESUMES)) &&
        ms_may_interrupt(thread)) {
        ms_release_by_stop(tick_context, thread);
    } else if (is_kept || ms_syscall_is(call, MS_SYSCALL_WAITS) || call->number == MS_NO_SYSCALL) {
        give_up(tick_context, thread);
    } else {
        ms_stop_settle_span(tick_context, thread);
        thread->pending.is_long_sleep = true;
    }
}

/*
 * A thread that sleeps in a page fault will go on with the code that it ran, and its clock will
 * stop it there with all its registers. The wait is bounded, since a frozen thread looks the same.
 * With FUSE there is none: an ignored signal for the traced thread could make the fault fail.
 */
static bool may_await_end_of_fault(struct ms_sampled_thread *thread,
                                   const struct ms_task_view *view, uint64_t now)
{
    const struct ms_pending_stop *pending = &thread->pending;
    return view->call.number == MS_NO_SYSCALL && view->regs.known && pending->span.samples &&
           !ms_fallback_is_in_call(&pending->fallback) &&
           now - pending->asked_at < CLOCK_PATIENCE &&
           ms_fuse_access_of(&thread->sampled->fuse, &thread->sampled->process) == MS_FUSE_NONE;
}

void ms_stop_follow_up(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread)
{
    struct ms_pending_stop *pending = &thread->pending;
    struct ms_task_view view;
    if (pending->request != MS_STOP_BY_CLOCK)
        return;
    uint64_t now = ms_now();
    if (!pending->span.samples || pending->fallback.is_at_call_site)
        ms_tracer_slow_clock(tick_context->tracer, thread->task.tid);
    ms_task_read_state(&thread->task, &view);
    /* A thread that has just stopped looks blocked too. */
    struct ms_stop stop;
    if (ms_tracer_await_until(tick_context->tracer, thread->task.tid, 0, &stop))
        return;
    pending->is_long_sleep = false;
    if (view.state == MS_TASK_BLOCKED) {
        complete_fallback(tick_context, thread, &view);
        if (may_await_end_of_fault(thread, &view, now))
            pending->has_faulted = true;
        else
            release_sleeper(tick_context, thread, &view.call);
    } else if (view.state == MS_TASK_GONE ||
               (thread->cpu_state == MS_ON_CPU && now - pending->asked_at >= CLOCK_PATIENCE)) {
        give_up(tick_context, thread);
    } else {
        pending->ran_at = now;
    }

    /* Looks thin out, since a call may be blocked for hours. */
    uint64_t wait = pending->is_long_sleep ? now - pending->ran_at : 0;
    if (pending->request == MS_STOP_BY_CLOCK)
        tick_context->follow_up_at =
            MS_MIN(tick_context->follow_up_at, now + MS_FOLLOW_UP_DELAY + wait);
}
