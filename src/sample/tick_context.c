#include "memspy/sample/tick_context.h"

#include "memspy/sample/pause_marks.h"

/* A sample with no Python frame is counted apart, and left out once it has had its CPU time. */
static bool is_outside_python(const struct ms_sampling *options, const struct ms_trace *trace)
{
    return !options->single_tick && !trace->count;
}

static void count_sample(struct ms_tick_context *tick_context, const struct ms_sample *sample)
{
    struct ms_stats *stats = &tick_context->stats;
    if (is_outside_python(tick_context->options, sample->trace)) {
        stats->outside_python += sample->ticks;
        return;
    }
    stats->samples += sample->ticks;
    stats->approximate += sample->state & MS_STATE_APPROXIMATE ? sample->ticks : 0;
}

void ms_tick_add_sample(struct ms_tick_context *tick_context, struct ms_sample sample)
{
    const struct ms_sampling *options = tick_context->options;
    if (!sample.weight && options->mode == MS_MODE_CPU) {
        sample.ticks = (sample.cpu_time + options->period / 2) / options->period;
        count_sample(tick_context, &sample);
    }
    if (is_outside_python(options, sample.trace))
        ms_sample_clear(&sample);
    else
        ms_vec_push(&tick_context->samples, sample);
}

static void emit(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                 const struct ms_reading *reading, struct ms_tick_span span)
{
    const struct ms_sampling *options = tick_context->options;
    const unsigned in_python = MS_STATE_ACTIVE | MS_STATE_PYTHON;
    bool is_active = reading->state & MS_STATE_ACTIVE;
    if (!span.samples)
        return;
    if ((reading->state & in_python) == in_python && reading->trace->count)
        ms_last_stack_set(&thread->sampled->last_stack, thread->label, reading->trace, span.time);
    unsigned state = reading->state | ms_pause_marks_compare(thread, reading, options->period) |
                     (span.awaiting_cpu * 2 > span.weight ? MS_STATE_AWAITS_CPU : 0);
    if (!is_outside_python(options, reading->trace))
        ms_thread_update_name(thread, &tick_context->copy.cache);
    if (reading == &thread->reading && thread->cpu_account)
        ms_last_stack_set(&thread->cpu_account->waiting, thread->label, reading->trace, span.time);
    if (!ms_mode_counts(ms_sampled_mode(options), state) && !(state & MS_STATES_OF_PAUSES))
        return;

    struct ms_sample sample = {.time = span.time,
                               .weight = span.weight,
                               .cpu_time = is_active ? span.weight - span.awaiting_cpu : 0,
                               .ticks = ms_mode_counts(options->mode, state) ? span.samples : 0,
                               .state = state,
                               .gil = reading->gil,
                               .thread = ms_thread_label_share(thread->label),
                               .trace = ms_trace_share(reading->trace)};
    count_sample(tick_context, &sample);
    if (options->single_tick)
        ms_tick_add_sample(tick_context, sample);
    else
        ms_cpu_accounts_hold(&thread->sampled->cpu_accounts, thread->cpu_account, sample,
                             span.samples, span.preempted);
}

/* Emits the early copy, with what @later shows of the event loop. */
static void emit_early_copy(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                            const struct ms_reading *later, struct ms_tick_span span)
{
    struct ms_reading early = {
        .trace = ms_steal(thread->early_trace),
        .state = (later->state & MS_STATE_IN_CALLBACK) | MS_STATE_ACTIVE | MS_STATE_PYTHON |
                 MS_STATE_ATTACHED |
                 (thread->sampled->python.runtime.version.free_threaded ? 0 : MS_STATE_HAS_GIL),
        .pause_ids.callback = later->pause_ids.callback};
    if (early.trace)
        emit(tick_context, thread, &early, span);
    ms_reading_clear(&early);
}

void ms_tick_emit_early_copy(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                             struct ms_tick_span span)
{
    emit_early_copy(tick_context, thread, &(struct ms_reading){0}, span);
}

static bool has_left_its_work(struct ms_sampled_thread *thread, const struct ms_reading *reading)
{
    struct ms_task_view view;
    if (reading->state & MS_STATE_ATTACHED && reading->trace->count)
        return false;
    ms_task_read_state(&thread->task, &view);
    return !reading->trace->count || view.state != MS_TASK_RUNNING;
}

void ms_tick_emit(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                  const struct ms_reading *reading, struct ms_tick_span span)
{
    if (!span.samples)
        return;
    /* The first tick goes apart, since only the later ones are known to continue a pause. */
    struct ms_tick_span first = {.time = span.time,
                                 .weight = span.weight / span.samples,
                                 .awaiting_cpu = span.awaiting_cpu / span.samples,
                                 .preempted = span.preempted / span.samples,
                                 .samples = 1};
    if (thread->early_trace && has_left_its_work(thread, reading))
        emit_early_copy(tick_context, thread, reading, first);
    else if (reading->state & MS_STATES_OF_PAUSES && reading != &thread->reading)
        emit(tick_context, thread, reading, first);
    else
        first = (struct ms_tick_span){0};
    ms_trace_release(ms_steal(thread->early_trace));
    emit(tick_context, thread, reading,
         (struct ms_tick_span){.time = span.time + first.weight,
                               .weight = span.weight - first.weight,
                               .awaiting_cpu = span.awaiting_cpu - first.awaiting_cpu,
                               .preempted = span.preempted - first.preempted,
                               .samples = span.samples - first.samples});
}

void ms_tick_send_sleep(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread)
{
    if (thread->unsent.samples)
        ms_tick_emit(tick_context, thread, &thread->reading, thread->unsent);
    thread->unsent = (struct ms_tick_span){0};
}

void ms_tick_drop(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                  enum ms_drop_reason reason, struct ms_tick_span span)
{
    /* A program that has just ended reads as torn, but there was nothing to sample. */
    if (!ms_process_runs_same_program(&thread->sampled->process))
        return;
    tick_context->stats.dropped[reason] += span.samples;
    tick_context->problem = tick_context->error;
    if (!tick_context->options->single_tick)
        return;
    ms_thread_update_name(thread, &tick_context->copy.cache);
    ms_vec_push(&tick_context->samples, (struct ms_sample){
                                            .time = span.time,
                                            .state = thread->asleep ? 0 : MS_STATE_ACTIVE,
                                            .thread = ms_thread_label_share(thread->label),
                                            .problem = ms_strdup(tick_context->error.text),
                                        });
}

struct ms_tick_span ms_tick_take_pending_span(struct ms_tick_context *tick_context,
                                              struct ms_sampled_thread *thread)
{
    struct ms_tick_span span = thread->pending.span;
    tick_context->pending_stops -= thread->pending.request != MS_STOP_NONE;
    ms_reading_clear(&thread->pending.fallback.reading);
    thread->pending = (struct ms_pending_stop){0};
    return span;
}

void ms_tick_note_end(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread)
{
    struct ms_tick_span span = ms_tick_take_pending_span(tick_context, thread);
    if (span.samples)
        ms_tick_emit_early_copy(tick_context, thread, span);
    ms_tracer_cancel_stop(tick_context->tracer, thread->task.tid);
    thread->ended = thread->sampled->thread_ended = true;
    struct ms_cpu_account *account = ms_steal(thread->cpu_account);
    if (account) {
        account->times = thread->task.times;
        account->unsent = 0;
        account->has_ended = true;
    }
}
