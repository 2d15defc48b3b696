#include "memspy/sample/visit.h"

#include "memspy/base/clock.h"
#include "memspy/sample/cpu_state.h"
#include "memspy/sample/early_copy.h"
#include "memspy/sample/parked.h"
#include "memspy/sample/pause_marks.h"
#include "memspy/sample/read.h"
#include "memspy/sample/sleepers.h"
#include "memspy/sample/stop.h"

/* The most attempts to read a thread in one tick, before the sample is dropped as torn. */
#define ATTEMPTS_MAX 6
/* The same for --nonblocking, where a thread that makes calls all the time tears most reads. */
#define NONBLOCKING_ATTEMPTS_MAX 16
/* Time for a thread to leave the few instructions in which its frame chain is inconsistent. */
#define RETRY_DELAY (20 * MS_MICROSECOND)
/* Time for a thread that has woken to get a CPU, and to go back to its wait. */
#define DUMP_RETRY_DELAY (500 * MS_MICROSECOND)
/* Waiting stops are handled after every so many threads, which keeps their pauses short. */
#define THREADS_BETWEEN_BREAKS 32

static void calibrate_run_history(struct ms_sampled_thread *thread)
{
    struct ms_status status;
    uint64_t run_count;
    if (ms_task_status(&thread->task, &status) == 0 &&
        ms_task_run_count(&thread->task, &run_count) && run_count == thread->run_count)
        ms_run_history_calibrate(&thread->run_history, run_count, &status, false);
}

/* For a thread that has left its first sleep before there was time to read it. */
static void drop_unread_sleep(struct ms_tick_context *tick_context,
                              struct ms_sampled_thread *thread)
{
    if (tick_context->options->mode == MS_MODE_WALL)
        tick_context->stats.dropped[MS_DROP_BACKLOG] += thread->unread.samples;
    thread->unread = (struct ms_tick_span){0};
    thread->is_put_off = false;
}

/* Polls the thread and sets @asleep or @ended. A sleeper that has not run keeps its reading. */
static void poll_thread(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread)
{
    if (thread->asleep && ms_sleeper_is_still(thread))
        return;
    thread->sampled->sleepers.was_still = false;
    if (thread->is_parked)
        ms_parked_sort_again(thread->sampled);
    thread->is_parked = false;
    thread->has_run = true;
    thread->sampled->has_unlisted_children = tick_context->options->subprocesses;
    if (thread->is_put_off)
        drop_unread_sleep(tick_context, thread);
    bool was_seen = thread->view.state != MS_TASK_GONE;
    if (was_seen) {
        thread->sampled->last_ran_at = thread->last_ran_at = ms_now();
        if (!thread->asleep)
            ms_task_read_state(&thread->task, &thread->view);
        if (!thread->asleep && thread->view.state == MS_TASK_RUNNING)
            return;
    }
    uint64_t run_count;
    bool exists = ms_task_run_count(&thread->task, &run_count);
    ms_tick_send_sleep(tick_context, thread);
    ms_reading_clear(&thread->reading);
    ms_task_read_state(&thread->task, &thread->view);
    if (!was_seen && thread->view.state == MS_TASK_RUNNING)
        thread->sampled->last_ran_at = thread->last_ran_at = ms_now();
    thread->run_count = run_count;
    thread->asleep = thread->view.state == MS_TASK_BLOCKED;
    if (thread->asleep)
        thread->cpu_time_at_tick = thread->task.times.on_cpu;
    thread->sleep_is_judged = thread->gil_wait_is_judged = thread->sleep_is_unwanted = false;
    if (!exists || thread->view.state == MS_TASK_GONE)
        ms_tick_note_end(tick_context, thread);
    else if (thread->asleep && thread->run_history.wants_calibration)
        calibrate_run_history(thread);
}

static bool is_wanted(const struct ms_tick_context *tick_context, struct ms_sampled_thread *thread)
{
    enum ms_mode mode = ms_sampled_mode(tick_context->options);
    if (thread->ended)
        return false;
    if (mode == MS_MODE_CPU && thread->asleep && !thread->reading.trace) {
        thread->sleep_is_unwanted = thread->sleep_is_unwanted || !ms_may_block_loop(thread);
        return !thread->sleep_is_unwanted || ms_thread_holds_polled_gil(thread);
    }
    if (mode == MS_MODE_GIL && thread->sampled->has_gil && !ms_thread_holds_polled_gil(thread))
        return false;
    return thread->reading.trace || ms_thread_identify(thread);
}

/* Reads a thread that has just been polled. */
static enum ms_read_outcome attempt(struct ms_tick_context *tick_context,
                                    struct ms_sampled_thread *thread, struct ms_tick_span span)
{
    if (!is_wanted(tick_context, thread))
        return MS_READ_DONE;
    thread->attempts++;
    return thread->asleep ? ms_read_sleeper(tick_context, thread, span)
                          : ms_read_runner(tick_context, thread, span);
}

/* Retries a torn read, and counts a dropped sample if no attempt succeeds. */
static void retry_or_drop(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                          enum ms_read_outcome outcome, struct ms_tick_span span)
{
    unsigned attempts =
        tick_context->options->nonblocking ? NONBLOCKING_ATTEMPTS_MAX : ATTEMPTS_MAX;
    while (outcome == MS_READ_TORN && thread->attempts < attempts) {
        tick_context->stats.retaken++;
        if (!thread->asleep && !tick_context->options->nonblocking)
            ms_sleep((tick_context->options->single_tick ? DUMP_RETRY_DELAY : RETRY_DELAY) *
                     thread->attempts);
        poll_thread(tick_context, thread);
        outcome = attempt(tick_context, thread, span);
    }
    if (outcome != MS_READ_DONE)
        ms_tick_drop(tick_context, thread, outcome == MS_READ_TORN ? MS_DROP_TORN : MS_DROP_REFUSED,
                     span);
}

/* Reads a thread that has just been polled, for @span and for the ticks that it is owed. */
static void visit_thread(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                         struct ms_tick_span span)
{
    ms_tick_span_add(&thread->unread, span);
    thread->is_put_off = false;
    thread->was_visited = true;
    bool runs = !thread->ended && !thread->asleep;
    struct ms_tick_span own = thread->unread;
    thread->unread = (struct ms_tick_span){0};
    thread->attempts = 0;
    tick_context->saw_activity |= runs;
    if (!thread->pending.request)
        ms_early_copy_take(tick_context, thread, runs && is_wanted(tick_context, thread));
    retry_or_drop(tick_context, thread, attempt(tick_context, thread, own), own);
    if (thread->ended)
        ms_tick_emit_early_copy(tick_context, thread, own);
}

/*
 * Reading thousands of threads for the first time would cost the running ones many ticks. A sleeper
 * can be put off, since its stack stays as it is.
 */
static void visit_unread_sleeper(struct ms_tick_context *tick_context,
                                 struct ms_sampled_thread *thread, struct ms_tick_span span)
{
    if (!tick_context->first_reads_time) {
        ms_tick_span_add(&thread->unread, span);
        thread->is_put_off = thread->sampled->has_put_off_threads = true;
        return;
    }
    uint64_t start = ms_now();
    visit_thread(tick_context, thread, span);
    tick_context->first_reads_time -= MS_MIN(tick_context->first_reads_time, ms_now() - start);
}

/* @busy_looks counts the threads that have taken a system call so far. */
static void poll_and_visit(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                           struct ms_tick_span span, size_t *busy_looks)
{
    const struct ms_sampled_process *sampled = thread->sampled;
    if (thread->ended)
        return;
    bool is_still = sampled->sleepers.is_idle || (thread->is_parked && sampled->parked.are_still);
    bool is_busy = !is_still || (!thread->was_visited && tick_context->first_reads_time);
    if (thread->pending.request || (is_busy && ++*busy_looks % THREADS_BETWEEN_BREAKS == 0))
        tick_context->serve_stops(tick_context->context);
    if (!is_still)
        poll_thread(tick_context, thread);
    ms_pause_marks_note_waiter(thread, tick_context->began_at);
    tick_context->stats.threads += !thread->ended;
    if (thread->asleep && !thread->last_ran_at && !thread->was_visited)
        visit_unread_sleeper(tick_context, thread, span);
    else
        visit_thread(tick_context, thread, span);
}

void ms_visit_process(struct ms_tick_context *tick_context, struct ms_sampled_process *sampled,
                      struct ms_tick_span span)
{
    size_t busy_looks = 0;
    struct ms_parked *parked = &sampled->parked;
    if (parked->are_still && !sampled->has_put_off_threads) {
        ms_tick_span_add(&parked->left_out, span);
        tick_context->stats.threads += parked->count;
        ms_vec_each(thread, &parked->others)
            poll_and_visit(tick_context, *thread, span, &busy_looks);
        return;
    }
    ms_parked_catch_up(sampled);
    sampled->has_put_off_threads = false;
    ms_map_each(entry, &sampled->threads)
        poll_and_visit(tick_context, entry->pointer, span, &busy_looks);
}

void ms_visit_prepare(struct ms_tick_context *tick_context, struct ms_sampled_process *sampled)
{
    if (!sampled->has_python)
        return;
    ms_sampled_process_update(sampled, ms_now());
    ms_map_each(entry, &sampled->threads)
        poll_thread(tick_context, entry->pointer);
    tick_context->serve_stops(tick_context->context);
    ms_sampled_process_read_names(sampled, &tick_context->copy.cache);
    /* The first reading of the process's clock has to be confirmed by polls. */
    ms_parked_check(sampled, ms_sampled_mode(tick_context->options), ms_now());
    sampled->has_put_off_threads = true;
    if (!sampled->parked.has_new_rest)
        return;
    ms_map_each(entry, &sampled->threads)
        poll_thread(tick_context, entry->pointer);
}

void ms_visit_finish(struct ms_tick_context *tick_context, struct ms_sampled_process *sampled)
{
    ms_map_each(entry, &sampled->threads) {
        struct ms_sampled_thread *thread = entry->pointer;
        if (!thread->is_put_off || ms_sampled_mode(tick_context->options) != MS_MODE_WALL)
            continue;
        tick_context->serve_stops(tick_context->context);
        poll_thread(tick_context, thread);
        if (thread->is_put_off)
            visit_thread(tick_context, thread, (struct ms_tick_span){0});
    }
}

void ms_visit_without_reading(struct ms_tick_context *tick_context,
                              struct ms_sampled_process *sampled, struct ms_tick_span span)
{
    tick_context->saw_activity = true;
    ms_parked_catch_up(sampled);
    ms_map_each(entry, &sampled->threads) {
        struct ms_sampled_thread *thread = entry->pointer;
        if (thread->ended)
            continue;
        tick_context->stats.threads++;
        poll_thread(tick_context, thread);
        ms_pause_marks_note_waiter(thread, ms_now());
        struct ms_tick_span own = span;
        thread->attempts = 0;
        if (!thread->asleep)
            ms_judge_runner(thread, &own, tick_context->options->period, &(uint64_t){0},
                            &(struct ms_status){0});
        ms_tick_span_add(thread->pending.is_in_map_call ? &thread->pending.span
                         : thread->reading.trace        ? &thread->unsent
                                                        : &thread->unread,
                         own);
    }
}

void ms_visit_stop(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                   const struct ms_stop *stop)
{
    if (!thread || !thread->pending.request) {
        ms_tracer_resume(tick_context->tracer, stop);
        return;
    }

    if (thread->pending.is_in_map_call) {
        thread->sampled->is_in_map_call = false;
        tick_context->has_map_call_ended = true;
    }
    struct ms_tick_span span = thread->pending.span;
    enum ms_read_outcome outcome = ms_read_stopped(tick_context, thread, stop, ms_now());
    if (span.samples)
        retry_or_drop(tick_context, thread, outcome, span);
}

void ms_visit_detach(struct ms_tick_context *tick_context, struct ms_sampled_process *sampled)
{
    ms_parked_catch_up(sampled);
    ms_map_each(entry, &sampled->threads) {
        struct ms_sampled_thread *thread = entry->pointer;
        ms_tracer_cancel_stop(tick_context->tracer, thread->task.tid);
        ms_tick_send_sleep(tick_context, thread);
        ms_stop_settle_span(tick_context, thread);
        ms_tick_take_pending_span(tick_context, thread);
    }
}
