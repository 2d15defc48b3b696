#include "memspy/sample/read.h"

#include "memspy/base/clock.h"
#include "memspy/target/kernel.h"

/* A held thread's signals pass through memspy, so only steady runners are held, and briefly. */
#define RUNNING_TICKS_TO_HOLD 3
#define HOLD_PERIOD_MAX (20 * MS_MILLISECOND)
#define HOLD_BAN (10 * MS_SECOND)
#define REHEARSAL_PAGES_MIN 16
#define REHEARSAL_PERIOD_MIN (4 * MS_MILLISECOND)
/* The ticks of a long sleep are sent together. */
#define SLEEP_SAMPLE_WEIGHT (200 * MS_MILLISECOND)

static const struct ms_syscall no_call = {.number = MS_NO_SYSCALL};

void ms_avoid_holding(struct ms_watched_thread *thread)
{
    thread->hold_from = ms_now() + HOLD_BAN;
}

static bool should_hold(const struct ms_visitor *visitor, const struct ms_watched_thread *thread)
{
    return thread->running_ticks >= RUNNING_TICKS_TO_HOLD &&
           visitor->options->period <= HOLD_PERIOD_MAX && ms_now() >= thread->hold_from;
}

/* Woken from a wait, but not on a CPU until it had to be put on one in order to stop. */
static bool was_only_queued(struct ms_watched_thread *thread, const struct ms_stop *stop)
{
    uint64_t run_count;
    return thread->interrupt_run_count && ms_syscall_is(&stop->call, MS_SYSCALL_WAITS) &&
           ms_task_run_count(&thread->task, &run_count) && run_count != thread->interrupt_run_count;
}

enum ms_read_outcome ms_read_stopped(struct ms_visitor *visitor, struct ms_watched_thread *thread,
                                     const struct ms_stop *stop, uint64_t since)
{
    struct ms_stack_copy *copy = &visitor->copy;
    struct ms_claim claim = ms_visitor_take_pending_claim(visitor, thread);
    if (stop->ended) {
        ms_visitor_note_end(visitor, thread);
        return MS_READ_DONE;
    }
    int result = ms_stack_copy_take(copy, thread, &stop->regs, &stop->call, false, &visitor->error);
    if (thread->stop_wakes_sleeper && ms_task_run_count(&thread->task, &thread->sleeper_run_count))
        thread->sleeper_regs = stop->regs;
    bool active = !thread->stop_wakes_sleeper && !was_only_queued(thread, stop);
    ms_snapshot_seal(&copy->snapshot);
    /* The thread may take our CPU as it resumes, and that is not its pause. */
    uint64_t pause = ms_now() - since;
    ms_tracer_resume(visitor->tracer, stop, should_hold(visitor, thread));
    if (stop->signal)
        ms_avoid_holding(thread);
    visitor->figures.stops++;
    visitor->figures.paused += pause;
    visitor->figures.longest_pause = MS_MAX(visitor->figures.longest_pause, pause);

    struct ms_reading reading;
    ms_stack_copy_learn(copy, thread);
    if (result < 0 || ms_stack_copy_decode(copy, thread, &reading, &visitor->error) < 0)
        return MS_READ_TORN;
    reading.state |= active ? MS_STATE_ACTIVE : 0;
    ms_visitor_emit(visitor, thread, &reading, claim);
    ms_reading_clear(&reading);
    return MS_READ_DONE;
}

static enum ms_read_outcome stop_and_read(struct ms_visitor *visitor,
                                          struct ms_watched_thread *thread, struct ms_claim claim)
{
    if (should_hold(visitor, thread) ||
        !ms_task_run_count(&thread->task, &thread->interrupt_run_count))
        thread->interrupt_run_count = 0;
    uint64_t since = ms_now();
    if (ms_tracer_interrupt(visitor->tracer, thread->subject->process.pid, thread->task.tid,
                            &visitor->error) < 0)
        return visitor->error.kind == MS_ERR_GONE ? MS_READ_DONE : MS_READ_REFUSED;
    thread->stop_pending = true;
    thread->stop_wakes_sleeper = thread->asleep;
    thread->owed = claim;
    visitor->pending_stops++;

    /* A thread that is slow to stop is not on a CPU, and its stack will keep until it is. */
    struct ms_stop stop;
    if (!ms_tracer_await(visitor->tracer, thread->task.tid, &stop))
        return MS_READ_DONE;
    return ms_read_stopped(visitor, thread, &stop, since);
}

void ms_release_by_stop(struct ms_visitor *visitor, struct ms_watched_thread *thread)
{
    ms_avoid_holding(thread);
    if (thread->stop_pending || ms_tracer_interrupt(visitor->tracer, thread->subject->process.pid,
                                                    thread->task.tid, &visitor->error) < 0)
        return;
    thread->stop_pending = thread->stop_wakes_sleeper = true;
    thread->owed = (struct ms_claim){0};
    thread->attempts = 0;
    visitor->pending_stops++;
}

static int read_unstopped(struct ms_visitor *visitor, struct ms_watched_thread *thread,
                          const struct ms_regs *regs, const struct ms_syscall *call,
                          struct ms_reading *ret)
{
    int result = ms_stack_copy_take(&visitor->copy, thread, regs, call, true, &visitor->error);
    ms_stack_copy_learn(&visitor->copy, thread);
    return result < 0 ? -1 : ms_stack_copy_decode(&visitor->copy, thread, ret, &visitor->error);
}

/*
 * Reading once without a stop finds the pages that the stop will need and brings them into our
 * cache, which takes most of the work out of the pause. At high rates they are there already.
 */
static bool is_worth_rehearsing(const struct ms_visitor *visitor,
                                const struct ms_watched_thread *thread)
{
    return !thread->guide.count || thread->guide.count >= REHEARSAL_PAGES_MIN ||
           visitor->options->period >= REHEARSAL_PERIOD_MIN;
}

enum ms_read_outcome ms_read_runner(struct ms_visitor *visitor, struct ms_watched_thread *thread,
                                    struct ms_claim claim)
{
    const struct ms_sampling *options = visitor->options;
    struct ms_stack_copy *copy = &visitor->copy;
    struct ms_reading reading = {0};
    /* A thread that runs no Python needs no stop to show it. */
    bool may_be_empty = !options->native && !thread->runs_python;
    if (options->nonblocking || may_be_empty || is_worth_rehearsing(visitor, thread)) {
        int result = ms_stack_copy_take(copy, thread, &(struct ms_regs){0}, &no_call,
                                        !options->nonblocking, &visitor->error);
        bool is_empty =
            result == 0 && may_be_empty && !thread->runs_python && thread->owner.pthread_hint;
        ms_stack_copy_learn(copy, thread);
        if ((options->nonblocking || is_empty) &&
            (result < 0 || ms_stack_copy_decode(copy, thread, &reading, &visitor->error) < 0))
            return MS_READ_TORN;
    }
    if (!reading.trace)
        return stop_and_read(visitor, thread, claim);
    reading.state |= MS_STATE_ACTIVE;
    ms_visitor_emit(visitor, thread, &reading, claim);
    ms_reading_clear(&reading);
    return MS_READ_DONE;
}

static bool is_worth_waking(const struct ms_visitor *visitor,
                            const struct ms_watched_thread *thread)
{
    const struct ms_sampling *options = visitor->options;
    bool lacks_identity =
        !thread->owner.pthread_hint && !ms_has(thread->subject->python.runtime.layout.state_tid);
    return !options->nonblocking && !thread->stop_pending &&
           ms_thread_registers(thread) == &thread->view.regs &&
           (lacks_identity || (options->native && visitor->copy.native.wants_registers)) &&
           ms_task_can_stop_unnoticed(&thread->task, &thread->view.call);
}

/* Whether @reading is of one moment. Where the kernel counts no runs, a second reading tells. */
static bool has_stood_still(struct ms_visitor *visitor, struct ms_watched_thread *thread,
                            const struct ms_reading *reading)
{
    uint64_t run_count;
    if (ms_kernel_counts_runs())
        return ms_task_run_count(&thread->task, &run_count) && run_count == thread->run_count;
    struct ms_reading again = {0};
    bool matches = read_unstopped(visitor, thread, ms_thread_registers(thread), &thread->view.call,
                                  &again) == 0 &&
                   ms_traces_match(reading->trace, again.trace);
    ms_reading_clear(&again);
    return matches;
}

enum ms_read_outcome ms_read_sleeper(struct ms_visitor *visitor, struct ms_watched_thread *thread,
                                     struct ms_claim claim)
{
    bool is_new = !thread->reading.trace;
    if (is_new) {
        const struct ms_regs *regs = ms_thread_registers(thread);
        struct ms_reading reading;
        if (read_unstopped(visitor, thread, regs, &thread->view.call, &reading) < 0)
            return MS_READ_TORN;

        if (!has_stood_still(visitor, thread, &reading)) {
            ms_reading_clear(&reading);
            ms_error_set(&visitor->error, MS_ERR_TORN, "the thread keeps waking while it is read");
            return MS_READ_TORN;
        }
        thread->reading = reading;
        enum ms_read_outcome woken = is_worth_waking(visitor, thread)
                                         ? stop_and_read(visitor, thread, claim)
                                         : MS_READ_REFUSED;
        if (woken != MS_READ_REFUSED) {
            ms_reading_clear(&thread->reading);
            return woken;
        }
    }
    ms_claim_add(&thread->unsent, claim);
    if (is_new || thread->unsent.weight >= SLEEP_SAMPLE_WEIGHT)
        ms_visitor_send_sleep(visitor, thread);
    return MS_READ_DONE;
}

enum ms_read_outcome ms_read_overdue(struct ms_visitor *visitor, struct ms_watched_thread *thread,
                                     struct ms_claim claim)
{
    struct ms_reading reading;
    if (read_unstopped(visitor, thread, &thread->view.regs, &thread->view.call, &reading) < 0)
        return MS_READ_TORN;
    reading.state |= thread->asleep || thread->stop_wakes_sleeper ? 0 : MS_STATE_ACTIVE;
    ms_visitor_emit(visitor, thread, &reading, claim);
    ms_reading_clear(&reading);
    return MS_READ_DONE;
}
