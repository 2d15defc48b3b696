/*
 * Chooses how to read a running thread, for visit.c: by a stop in user mode (the stop clock), by a
 * ptrace interrupt, or with no stop. A choice that depended on where the thread is right now would
 * bias the profile, since the sample comes some microseconds later. So the choices for the stop
 * clock depend only on earlier samples.
 */
#include "memspy/sample/cpu_state.h"
#include "memspy/sample/read.h"
#include "memspy/sample/stop.h"
#include "memspy/sample/unstopped.h"
#include "memspy/sample/waits.h"
#include "memspy/target/stop_clock.h"

/* A stack is prefetched if it has this many pages, or if the sampling period is this long. */
#define PREFETCH_PAGES_MIN 16
#define PREFETCH_PERIOD_MIN (4 * MS_MILLISECOND)
/* After this many samples in a row that needed no stop, the next is taken without one. */
#define STREAK_TO_SKIP_STOP 8
/*
 * For this many samples after one in the kernel, the thread is also copied when its stop clock
 * expires, in case it is in the kernel again and the stop comes late.
 */
#define SAMPLES_AFTER_KERNEL 64
/* That copy starts this much early, which is about the time that one copy takes. */
#define COPY_LEAD (2 * MS_MICROSECOND)
/* The longest that a read without a stop spins in order to be as late as an interrupt would be. */
#define INTERRUPT_DELAY_MAX (30 * MS_MICROSECOND)
/* The most attempts that a dump makes to get a better sample than an approximate or partial one. */
#define DUMP_ATTEMPTS 5

static enum ms_read_outcome emit(struct ms_tick_context *tick_context,
                                 struct ms_sampled_thread *thread, struct ms_reading *reading,
                                 struct ms_tick_span span)
{
    ms_tick_emit(tick_context, thread, reading, span);
    ms_reading_clear(reading);
    return MS_READ_DONE;
}

static void spin_until(uint64_t deadline)
{
    while (ms_now() < deadline)
        continue;
}

static bool may_try_again(const struct ms_tick_context *tick_context,
                          const struct ms_sampled_thread *thread)
{
    return tick_context->options->single_tick && thread->attempts < DUMP_ATTEMPTS;
}

static bool is_at_call_site(const struct ms_tick_context *tick_context,
                            const struct ms_sampled_thread *thread)
{
    return ms_call_sites_has(&thread->sampled->call_sites, tick_context->copy.site);
}

/*
 * Replaces @reading, decoded from the tick context's copy, with one of the same Python stack that
 * has all its native frames. Returns false if it cannot.
 */
static bool add_native_frames(struct ms_tick_context *tick_context,
                              struct ms_sampled_thread *thread, struct ms_reading *reading)
{
    struct ms_reading whole;
    if (!ms_unstopped_copy_with_registers(tick_context, thread, tick_context->copy.fingerprint) ||
        ms_unstopped_decode(tick_context, thread, MS_COPY_STEADY, &whole) < 0)
        return false;
    whole.state |= reading->state & MS_STATE_ACTIVE;
    ms_reading_clear(reading);
    *reading = whole;
    return true;
}

/* Emits the tick context's copy, which was taken without a stop. */
static enum ms_read_outcome emit_copy(struct ms_tick_context *tick_context,
                                      struct ms_sampled_thread *thread,
                                      enum ms_steadiness steadiness, struct ms_tick_span span,
                                      bool is_active)
{
    struct ms_reading reading;
    bool needs_no_stop = !tick_context->copy.activity.attached ||
                         (steadiness == MS_COPY_STEADY && is_at_call_site(tick_context, thread));
    if (ms_unstopped_decode(tick_context, thread, steadiness, &reading) < 0)
        return MS_READ_TORN;
    reading.state |= is_active ? MS_STATE_ACTIVE : 0;
    bool lacks_frames =
        tick_context->options->native && (steadiness != MS_COPY_STEADY || !is_active ||
                                          !add_native_frames(tick_context, thread, &reading));
    thread->stopless_streak = needs_no_stop && !lacks_frames ? thread->stopless_streak + 1 : 0;
    if ((steadiness != MS_COPY_STEADY || lacks_frames) && may_try_again(tick_context, thread)) {
        ms_reading_clear(&reading);
        return MS_READ_TORN;
    }
    return emit(tick_context, thread, &reading, span);
}

enum ms_read_outcome ms_read_without_stop(struct ms_tick_context *tick_context,
                                          struct ms_sampled_thread *thread,
                                          struct ms_tick_span span, bool is_active)
{
    return emit_copy(tick_context, thread, ms_unstopped_copy_twice(tick_context, thread), span,
                     is_active);
}

/*
 * Handles a thread that its clock has not stopped in time, using the tick context's copy of that
 * moment as the sample or as a fallback. A thread that is running Python code is left to the stop,
 * which will come soon.
 */
static void read_in_kernel(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                           enum ms_steadiness steadiness)
{
    struct ms_stack_copy *copy = &tick_context->copy;
    struct ms_fallback fallback = {.fingerprint = copy->fingerprint,
                                   .site = copy->site,
                                   .is_at_call_site = is_at_call_site(tick_context, thread)};
    if ((steadiness == MS_COPY_MOVING && copy->activity.attached) ||
        ms_unstopped_decode(tick_context, thread, steadiness, &fallback.reading) < 0)
        return;
    bool is_on_cpu = thread->cpu_state == MS_ON_CPU;
    fallback.was_on_cpu = is_on_cpu;
    bool is_in_call = fallback.is_at_call_site || (is_on_cpu && !copy->activity.attached);
    fallback.reading.state |= MS_STATE_ACTIVE;
    bool is_whole = !tick_context->options->native ||
                    (is_in_call && add_native_frames(tick_context, thread, &fallback.reading));
    thread->stopless_streak = is_in_call && is_whole ? thread->stopless_streak + 1 : 0;
    if (!is_whole)
        fallback.usage = ms_task_usage(&thread->task);
    thread->pending.fallback = fallback;
    if (is_whole)
        ms_stop_use_fallback(tick_context, thread);
}

static enum ms_read_outcome read_by_clock(struct ms_tick_context *tick_context,
                                          struct ms_sampled_thread *thread,
                                          struct ms_tick_span span)
{
    uint64_t start = ms_now();
    if (ms_stop_by_clock(tick_context, thread, span) < 0)
        return tick_context->error.kind == MS_ERR_GONE ? MS_READ_DONE : MS_READ_REFUSED;
    uint64_t due = thread->pending.asked_at + MS_STOP_CLOCK_PERIOD;
    bool is_on_cpu = thread->cpu_state == MS_ON_CPU;
    bool copies_on_time = is_on_cpu && thread->kernel_countdown;
    /* The wait for the clock is free time in which to warm the caches for the stop. */
    if (is_on_cpu && !copies_on_time)
        ms_unstopped_copy(tick_context, thread);
    /* The clock's period began early in the call that started it, which mostly sets a timer. */
    if (copies_on_time)
        spin_until(due - (thread->pending.asked_at - start) * 2 / 3 - COPY_LEAD);
    enum ms_steadiness steadiness =
        copies_on_time ? ms_unstopped_copy_twice(tick_context, thread) : MS_COPY_TORN;

    struct ms_stop stop;
    bool has_stopped = is_on_cpu && ms_tracer_await_until(tick_context->tracer, thread->task.tid,
                                                          due + MS_STOP_CLOCK_PERIOD, &stop);
    bool is_prompt = has_stopped && stop.clock_time < 2 * MS_STOP_CLOCK_PERIOD;
    if (is_prompt)
        thread->kernel_countdown -= thread->kernel_countdown > 0;
    else if (is_on_cpu)
        thread->kernel_countdown = SAMPLES_AFTER_KERNEL;
    if (!is_prompt && (copies_on_time || !has_stopped))
        read_in_kernel(tick_context, thread,
                       copies_on_time ? steadiness : ms_unstopped_copy_twice(tick_context, thread));
    if (!has_stopped)
        return MS_READ_DONE;

    /* Starting the clock interrupts the thread for about as long as it takes memspy. */
    enum ms_read_outcome outcome =
        ms_read_stopped(tick_context, thread, &stop, start + MS_STOP_CLOCK_PERIOD);
    if (is_prompt)
        thread->stopless_streak =
            tick_context->copy.activity.attached ? 0 : thread->stopless_streak + 1;
    return outcome;
}

/*
 * Gets the native frames of a thread that has stood at one instruction since an earlier tick. The
 * kernel samples any call that runs. So without a sample, a hypervisor had taken the thread's CPU.
 */
static void complete_in_long_call(struct ms_tick_context *tick_context,
                                  struct ms_sampled_thread *thread)
{
    struct ms_fallback *fallback = &thread->pending.fallback;
    fallback->was_checked = true;
    if (add_native_frames(tick_context, thread, &fallback->reading))
        ms_stop_use_fallback(tick_context, thread);
    else
        fallback->was_on_cpu = !tick_context->register_sampler.covers_kernel;
}

/* Handles a tick that finds the stop requested by an earlier tick still pending. */
static enum ms_read_outcome read_while_pending(struct ms_tick_context *tick_context,
                                               struct ms_sampled_thread *thread,
                                               struct ms_tick_span span)
{
    struct ms_pending_stop *pending = &thread->pending;
    if (pending->request == MS_STOP_BY_INTERRUPT && !pending->wakes_sleeper) {
        ms_tick_span_add(&pending->span, span);
        return MS_READ_DONE;
    }
    enum ms_steadiness steadiness = ms_unstopped_copy_twice(tick_context, thread);
    if (pending->request == MS_STOP_BY_INTERRUPT ||
        (thread->cpu_state == MS_WOKEN && !tick_context->copy.activity.attached))
        return emit_copy(tick_context, thread, steadiness, span, false);
    bool is_same = tick_context->copy.fingerprint == pending->fallback.fingerprint;
    if (!is_same && steadiness == MS_COPY_STEADY && ms_fallback_is_in_call(&pending->fallback))
        ms_stop_use_fallback(tick_context, thread);
    ms_tick_span_add(&pending->span, span);
    if (!pending->fallback.reading.trace)
        read_in_kernel(tick_context, thread, steadiness);
    else if (is_same && thread->cpu_state == MS_ON_CPU)
        complete_in_long_call(tick_context, thread);
    return MS_READ_DONE;
}

/*
 * Reads a thread by an interrupt where that is safe. CPython releases the GIL around calls that may
 * block, so its holder is interrupted. A thread without it is interrupted only for its native
 * frames, and not at a known call site.
 */
static enum ms_read_outcome read_by_interrupt(struct ms_tick_context *tick_context,
                                              struct ms_sampled_thread *thread,
                                              struct ms_tick_span span)
{
    uint64_t start = ms_now();
    bool is_torn = ms_unstopped_copy(tick_context, thread) < 0;
    bool wants_stop = tick_context->copy.activity.attached || tick_context->options->native;
    if (is_torn && !wants_stop && thread->attempts == 1)
        return MS_READ_TORN;
    if (is_torn || (wants_stop && !is_at_call_site(tick_context, thread))) {
        enum ms_read_outcome outcome = ms_stop_and_read(tick_context, thread, span);
        if (tick_context->interrupted_at >= start)
            tick_context->interrupt_delay =
                MS_MIN(tick_context->interrupted_at - start, INTERRUPT_DELAY_MAX);
        return outcome;
    }
    ms_run_history_note_call(&thread->run_history);
    /* With no delay, the start of each call would count twice, and the code after it never. */
    spin_until(start + tick_context->interrupt_delay);
    return ms_read_without_stop(tick_context, thread, span, true);
}

/*
 * Reading once without a stop finds the pages that the stop will need and brings them into our
 * cache, which takes most of the work out of the pause. At high rates they are there already.
 */
static bool is_worth_prefetching(const struct ms_tick_context *tick_context,
                                 const struct ms_sampled_thread *thread)
{
    return !thread->prefetch.count || thread->prefetch.count >= PREFETCH_PAGES_MIN ||
           tick_context->options->period >= PREFETCH_PERIOD_MIN;
}

/* Prefetches the stack. Returns true if the thread runs no Python, and so needs no stop. */
static bool prefetch_and_find_empty(struct ms_tick_context *tick_context,
                                    struct ms_sampled_thread *thread)
{
    bool may_be_empty = !tick_context->options->native && !thread->runs_python;
    return (may_be_empty || is_worth_prefetching(tick_context, thread)) &&
           ms_unstopped_copy(tick_context, thread) == 0 && may_be_empty && !thread->runs_python &&
           thread->owner.pthread_hint;
}

/* Reads a runnable thread that is off a CPU. Returns false if it has to be read in another way. */
static bool read_off_cpu(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                         const struct ms_status *status, uint64_t run_count,
                         struct ms_tick_span span, enum ms_read_outcome *ret)
{
    uint64_t run_count_after;
    enum ms_steadiness steadiness = ms_unstopped_copy_twice(tick_context, thread);
    if (steadiness != MS_COPY_STEADY) {
        thread->cpu_state = MS_ON_CPU;
        if (steadiness == MS_COPY_MOVING && ms_task_run_count(&thread->task, &run_count_after) &&
            run_count_after == run_count)
            ms_run_history_calibrate(&thread->run_history, run_count, status, true);
        return false;
    }
    if (tick_context->copy.activity.attached)
        thread->cpu_state = MS_PREEMPTED;
    if (thread->cpu_state == MS_PREEMPTED && tick_context->options->native)
        return false;
    /* If it is still waiting for a CPU after a dump's retries, only a stop gives native frames. */
    if (tick_context->options->single_tick && tick_context->options->native &&
        !may_try_again(tick_context, thread) &&
        ms_tracer_has_clock(tick_context->tracer, thread->task.tid, status))
        return false;
    /* A thread that has just woken no longer shows what it waited for, so a dump retries. */
    *ret =
        thread->cpu_state == MS_WOKEN && may_try_again(tick_context, thread)
            ? MS_READ_TORN
            : emit_copy(tick_context, thread, steadiness, span, thread->cpu_state == MS_PREEMPTED);
    return true;
}

enum ms_read_outcome ms_read_runner(struct ms_tick_context *tick_context,
                                    struct ms_sampled_thread *thread, struct ms_tick_span span)
{
    if (tick_context->options->nonblocking)
        return ms_read_nonblocking(tick_context, thread, span);
    bool is_empty = !thread->pending.request && prefetch_and_find_empty(tick_context, thread);
    bool may_pause = is_empty || !ms_pause_endangers_sibling(thread, span.time);

    uint64_t run_count;
    struct ms_status status;
    bool is_judged =
        ms_judge_runner(thread, &span, tick_context->options->period, &run_count, &status);
    if (is_empty)
        return emit_copy(tick_context, thread, MS_COPY_STEADY, span,
                         !is_judged || thread->cpu_state != MS_WOKEN);
    if (!is_judged)
        return ms_read_without_stop(tick_context, thread, span, true);
    if (thread->pending.request)
        return read_while_pending(tick_context, thread, span);
    enum ms_read_outcome outcome;
    if (thread->cpu_state != MS_ON_CPU &&
        read_off_cpu(tick_context, thread, &status, run_count, span, &outcome))
        return outcome;

    bool skips_stop = thread->stopless_streak >= STREAK_TO_SKIP_STOP &&
                      thread->cpu_state == MS_ON_CPU && thread->has_clock;
    if (!may_pause || skips_stop) {
        ms_run_history_note_call(&thread->run_history);
        return ms_read_without_stop(tick_context, thread, span, true);
    }
    /* An interrupt costs half as much as a clock, and this thread makes no calls to break. */
    if (ms_run_history_only_computes(&thread->run_history) && thread->cpu_state == MS_ON_CPU &&
        ms_may_interrupt(thread))
        return read_by_interrupt(tick_context, thread, span);
    thread->has_clock = ms_tracer_has_clock(tick_context->tracer, thread->task.tid, &status);
    if (thread->has_clock)
        return read_by_clock(tick_context, thread, span);
    return ms_may_interrupt(thread) ? read_by_interrupt(tick_context, thread, span)
                                    : ms_read_without_stop(tick_context, thread, span, true);
}
