#include "memspy/sample/visit.h"

#include "memspy/base/clock.h"

#define ATTEMPTS_MAX 6
/* Without a stop, a thread that makes calls all the time tears most reads. */
#define NONBLOCKING_ATTEMPTS_MAX 16
/* Time for a thread to leave the few instructions in which its chain is torn. */
#define RETRY_DELAY (20 * MS_MICROSECOND)
/* A held thread's signals pass through memspy, so only steady runners are held, and briefly. */
#define RUNNING_TICKS_TO_HOLD 3
#define HOLD_PERIOD_MAX (20 * MS_MILLISECOND)
#define THREADS_BETWEEN_BREAKS 32
#define HOLD_BAN (10 * MS_SECOND)
#define REHEARSAL_PAGES_MIN 16
#define REHEARSAL_PERIOD_MIN (4 * MS_MILLISECOND)
/* The ticks of a long sleep are sent together. */
#define SLEEP_SAMPLE_WEIGHT (200 * MS_MILLISECOND)

enum outcome {
    DONE, /* sampled, not wanted, gone, or left to a stop that is on its way */
    TORN,
    REFUSED,
};

static const struct ms_syscall no_call = {.number = MS_NO_SYSCALL};

static void emit(struct ms_visitor *visitor, struct ms_watched_thread *thread,
                 const struct ms_reading *reading, struct ms_claim claim)
{
    const struct ms_sampling *options = visitor->options;
    if ((options->mode == MS_MODE_CPU && !(reading->state & MS_STATE_ACTIVE)) ||
        (options->mode == MS_MODE_GIL && !(reading->state & MS_STATE_ATTACHED)))
        return;
    if (!options->single_tick && !reading->trace->count) {
        visitor->figures.outside_python += claim.samples;
        return;
    }
    if (options->thread_names)
        ms_thread_update_name(thread, &visitor->capture.snapshot);
    visitor->figures.samples += claim.samples;
    ms_vec_push(&visitor->samples, (struct ms_sample){
                                       .time = ms_now(),
                                       .weight = claim.weight,
                                       .ticks = claim.samples,
                                       .state = reading->state,
                                       .gil = reading->gil,
                                       .thread = ms_thread_label_share(thread->label),
                                       .trace = ms_trace_share(reading->trace),
                                   });
}

static void add_claim(struct ms_claim *sum, struct ms_claim claim)
{
    sum->weight += claim.weight;
    sum->samples += claim.samples;
}

static void send_sleep(struct ms_visitor *visitor, struct ms_watched_thread *thread)
{
    if (thread->unsent.samples)
        emit(visitor, thread, &thread->reading, thread->unsent);
    thread->unsent = (struct ms_claim){0};
}

static void drop(struct ms_visitor *visitor, struct ms_watched_thread *thread,
                 enum ms_drop_reason reason, struct ms_claim claim)
{
    /* A program that has just ended reads as torn, but there was nothing to sample. */
    if (!ms_process_runs_same_program(&thread->subject->process))
        return;
    visitor->figures.dropped[reason] += claim.samples;
    visitor->problem = visitor->error;
    if (!visitor->options->single_tick)
        return;
    ms_thread_update_name(thread, &visitor->capture.snapshot);
    ms_vec_push(&visitor->samples, (struct ms_sample){
                                       .time = ms_now(),
                                       .state = thread->asleep ? 0 : MS_STATE_ACTIVE,
                                       .thread = ms_thread_label_share(thread->label),
                                       .problem = ms_strdup(visitor->error.text),
                                   });
}

static struct ms_claim take_pending_claim(struct ms_visitor *visitor,
                                          struct ms_watched_thread *thread)
{
    visitor->pending_stops -= thread->stop_pending;
    thread->stop_pending = false;
    return thread->owed;
}

static void note_end(struct ms_visitor *visitor, struct ms_watched_thread *thread)
{
    take_pending_claim(visitor, thread);
    ms_tracer_disown(visitor->tracer, thread->task.tid);
    thread->ended = thread->subject->thread_ended = true;
}

/* For a thread that gets signals, or makes waits that a signal would break while it is held. */
static void avoid_holding(struct ms_watched_thread *thread)
{
    thread->hold_from = ms_now() + HOLD_BAN;
}

/* Sets @asleep or @ended. A sleeper that has not run costs one call, and keeps its reading. */
static void look(struct ms_visitor *visitor, struct ms_watched_thread *thread)
{
    if (!thread->asleep) {
        ms_task_look(&thread->task, &thread->view);
        if (thread->view.state == MS_TASK_RUNNING)
            return;
    }
    uint64_t run_count;
    bool exists = ms_task_run_count(&thread->task, &run_count);
    if (exists && thread->asleep && run_count == thread->run_count)
        return;

    send_sleep(visitor, thread);
    ms_reading_clear(&thread->reading);
    ms_task_look(&thread->task, &thread->view);
    thread->run_count = run_count;
    thread->asleep = thread->view.state == MS_TASK_BLOCKED;
    if (ms_syscall_is(&thread->view.call, MS_SYSCALL_FRAGILE))
        avoid_holding(thread);
    if (!exists || thread->view.state == MS_TASK_GONE)
        note_end(visitor, thread);
    else if (thread->asleep && !thread->stop_pending)
        ms_tracer_disown(visitor->tracer, thread->task.tid);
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

/* The only place where a thread waits for memspy. @since is when that began, at the earliest. */
static enum outcome read_stopped(struct ms_visitor *visitor, struct ms_watched_thread *thread,
                                 const struct ms_stop *stop, uint64_t since)
{
    struct ms_capture *capture = &visitor->capture;
    struct ms_claim claim = take_pending_claim(visitor, thread);
    if (stop->ended) {
        note_end(visitor, thread);
        return DONE;
    }
    int result = ms_capture_copy(capture, thread, &stop->regs, &stop->call, false, &visitor->error);
    if (thread->stop_wakes_sleeper && ms_task_run_count(&thread->task, &thread->sleeper_run_count))
        thread->sleeper_regs = stop->regs;
    bool active = !thread->stop_wakes_sleeper && !was_only_queued(thread, stop);
    ms_snapshot_seal(&capture->snapshot);
    /* The thread may take our CPU as it resumes, and that is not its pause. */
    uint64_t pause = ms_now() - since;
    ms_tracer_resume(visitor->tracer, stop, should_hold(visitor, thread));
    if (stop->signal)
        avoid_holding(thread);
    visitor->figures.stops++;
    visitor->figures.paused += pause;
    visitor->figures.longest_pause = MS_MAX(visitor->figures.longest_pause, pause);

    struct ms_reading reading;
    ms_capture_learn(capture, thread);
    if (result < 0 || ms_capture_decode(capture, thread, &reading, &visitor->error) < 0)
        return TORN;
    reading.state |= active ? MS_STATE_ACTIVE : 0;
    emit(visitor, thread, &reading, claim);
    ms_reading_clear(&reading);
    return DONE;
}

static enum outcome stop_and_read(struct ms_visitor *visitor, struct ms_watched_thread *thread,
                                  struct ms_claim claim)
{
    if (should_hold(visitor, thread) ||
        !ms_task_run_count(&thread->task, &thread->interrupt_run_count))
        thread->interrupt_run_count = 0;
    uint64_t since = ms_now();
    if (ms_tracer_interrupt(visitor->tracer, thread->subject->process.pid, thread->task.tid,
                            &visitor->error) < 0)
        return visitor->error.kind == MS_ERR_GONE ? DONE : REFUSED;
    thread->stop_pending = true;
    thread->stop_wakes_sleeper = thread->asleep;
    thread->owed = claim;
    visitor->pending_stops++;

    /* A thread that is slow to stop is not on a CPU, and its stack will keep until it is. */
    struct ms_stop stop;
    if (!ms_tracer_await(visitor->tracer, thread->task.tid, &stop))
        return DONE;
    return read_stopped(visitor, thread, &stop, since);
}

static int read_unstopped(struct ms_visitor *visitor, struct ms_watched_thread *thread,
                          const struct ms_regs *regs, const struct ms_syscall *call,
                          struct ms_reading *ret)
{
    int result = ms_capture_copy(&visitor->capture, thread, regs, call, true, &visitor->error);
    ms_capture_learn(&visitor->capture, thread);
    return result < 0 ? -1 : ms_capture_decode(&visitor->capture, thread, ret, &visitor->error);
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

static enum outcome read_runner(struct ms_visitor *visitor, struct ms_watched_thread *thread,
                                struct ms_claim claim)
{
    const struct ms_sampling *options = visitor->options;
    struct ms_capture *capture = &visitor->capture;
    struct ms_reading reading = {0};
    /* A thread that runs no Python needs no stop to show it. */
    bool may_be_empty = !options->native && !thread->runs_python;
    if (options->nonblocking || may_be_empty || is_worth_rehearsing(visitor, thread)) {
        int result = ms_capture_copy(capture, thread, &(struct ms_regs){0}, &no_call,
                                     !options->nonblocking, &visitor->error);
        bool is_empty =
            result == 0 && may_be_empty && !thread->runs_python && thread->owner.pthread_hint;
        ms_capture_learn(capture, thread);
        if ((options->nonblocking || is_empty) &&
            (result < 0 || ms_capture_decode(capture, thread, &reading, &visitor->error) < 0))
            return TORN;
    }
    if (!reading.trace)
        return stop_and_read(visitor, thread, claim);
    reading.state |= MS_STATE_ACTIVE;
    emit(visitor, thread, &reading, claim);
    ms_reading_clear(&reading);
    return DONE;
}

/* After its one stop, a sleeper runs once more, to go back into the same call. */
static bool shows_stopped_registers(const struct ms_watched_thread *thread)
{
    const struct ms_regs *then = &thread->sleeper_regs;
    const struct ms_regs *now = &thread->view.regs;
    return then->known && thread->run_count <= thread->sleeper_run_count + 1 &&
           then->value[MS_REG_SP] == now->value[MS_REG_SP] &&
           then->value[MS_REG_PC] == now->value[MS_REG_PC];
}

static bool is_worth_waking(const struct ms_visitor *visitor,
                            const struct ms_watched_thread *thread)
{
    const struct ms_sampling *options = visitor->options;
    bool lacks_identity =
        !thread->owner.pthread_hint && !ms_has(thread->subject->python.runtime.layout.state_tid);
    return !options->nonblocking && !thread->stop_pending && !shows_stopped_registers(thread) &&
           (lacks_identity || (options->native && visitor->capture.native.wants_registers)) &&
           ms_task_can_stop_unnoticed(&thread->task, &thread->view.call);
}

static enum outcome read_sleeper(struct ms_visitor *visitor, struct ms_watched_thread *thread,
                                 struct ms_claim claim)
{
    bool is_new = !thread->reading.trace;
    if (is_new) {
        const struct ms_regs *regs =
            shows_stopped_registers(thread) ? &thread->sleeper_regs : &thread->view.regs;
        struct ms_reading reading;
        if (read_unstopped(visitor, thread, regs, &thread->view.call, &reading) < 0)
            return TORN;

        uint64_t run_count;
        if (!ms_task_run_count(&thread->task, &run_count) || run_count != thread->run_count) {
            ms_reading_clear(&reading);
            ms_error_set(&visitor->error, MS_ERR_TORN, "the thread keeps waking while it is read");
            return TORN;
        }
        thread->reading = reading;
        enum outcome woken =
            is_worth_waking(visitor, thread) ? stop_and_read(visitor, thread, claim) : REFUSED;
        if (woken != REFUSED) {
            ms_reading_clear(&thread->reading);
            return woken;
        }
    }
    add_claim(&thread->unsent, claim);
    if (is_new || thread->unsent.weight >= SLEEP_SAMPLE_WEIGHT)
        send_sleep(visitor, thread);
    return DONE;
}

static bool is_wanted(const struct ms_visitor *visitor, struct ms_watched_thread *thread)
{
    enum ms_mode mode = visitor->options->mode;
    if (thread->ended || (mode == MS_MODE_CPU && thread->asleep))
        return false;
    if (mode == MS_MODE_GIL && thread->subject->has_gil && !ms_thread_holds_polled_gil(thread))
        return false;
    return thread->reading.trace || ms_thread_identify(thread);
}

/* Reads a thread that has just been looked at. */
static enum outcome attempt(struct ms_visitor *visitor, struct ms_watched_thread *thread,
                            struct ms_claim claim)
{
    if (!is_wanted(visitor, thread))
        return DONE;
    if (!thread->asleep && thread->stop_pending) {
        add_claim(&thread->owed, claim);
        return DONE;
    }
    thread->attempts++;
    return thread->asleep ? read_sleeper(visitor, thread, claim)
                          : read_runner(visitor, thread, claim);
}

static void settle(struct ms_visitor *visitor, struct ms_watched_thread *thread,
                   enum outcome outcome, struct ms_claim claim)
{
    unsigned attempts = visitor->options->nonblocking ? NONBLOCKING_ATTEMPTS_MAX : ATTEMPTS_MAX;
    while (outcome == TORN && thread->attempts < attempts) {
        visitor->figures.retaken++;
        if (!thread->asleep && !visitor->options->nonblocking)
            ms_sleep(RETRY_DELAY * thread->attempts);
        look(visitor, thread);
        outcome = attempt(visitor, thread, claim);
    }
    if (outcome != DONE)
        drop(visitor, thread, outcome == TORN ? MS_DROP_TORN : MS_DROP_REFUSED, claim);
}

void ms_visit_subject(struct ms_visitor *visitor, struct ms_subject *subject, uint64_t weight)
{
    struct ms_claim claim = {weight, 1};
    size_t visited = 0;
    ms_map_each(entry, &subject->threads) {
        struct ms_watched_thread *thread = entry->pointer;
        if (thread->ended)
            continue;
        if (++visited % THREADS_BETWEEN_BREAKS == 0)
            visitor->take_break(visitor->context);
        look(visitor, thread);
        bool runs = !thread->ended && !thread->asleep;
        thread->running_ticks = runs ? thread->running_ticks + 1 : 0;
        thread->attempts = 0;
        visitor->saw_activity |= runs;
        visitor->figures.threads += !thread->ended;
        settle(visitor, thread, attempt(visitor, thread, claim), claim);
    }
}

void ms_visit_stop(struct ms_visitor *visitor, struct ms_watched_thread *thread,
                   const struct ms_stop *stop)
{
    if (!thread || !thread->stop_pending) {
        ms_tracer_resume(visitor->tracer, stop, false);
        if (thread)
            avoid_holding(thread);
        return;
    }

    struct ms_claim claim = thread->owed;
    settle(visitor, thread, read_stopped(visitor, thread, stop, ms_now()), claim);
}

void ms_visit_let_go(struct ms_visitor *visitor, struct ms_subject *subject)
{
    ms_map_each(entry, &subject->threads) {
        struct ms_watched_thread *thread = entry->pointer;
        ms_tracer_disown(visitor->tracer, thread->task.tid);
        send_sleep(visitor, thread);
        if (!thread->stop_pending)
            continue;

        /* It has run none of its own code since it was asked to stop, so its stack holds still. */
        struct ms_claim claim = thread->owed;
        struct ms_reading reading;
        look(visitor, thread);
        take_pending_claim(visitor, thread);
        if (thread->ended)
            continue;
        if (read_unstopped(visitor, thread, &thread->view.regs, &thread->view.call, &reading) < 0) {
            drop(visitor, thread, MS_DROP_NO_STOP, claim);
            continue;
        }
        reading.state |= thread->asleep || thread->stop_wakes_sleeper ? 0 : MS_STATE_ACTIVE;
        emit(visitor, thread, &reading, claim);
        ms_reading_clear(&reading);
    }
}
