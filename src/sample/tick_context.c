#include "memspy/sample/tick_context.h"

void ms_tick_emit(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                  const struct ms_reading *reading, struct ms_tick_span span)
{
    const struct ms_sampling *options = tick_context->options;
    const unsigned in_python = MS_STATE_ACTIVE | MS_STATE_PYTHON;
    if (span.samples && (reading->state & in_python) == in_python && reading->trace->count)
        ms_last_stack_set(&thread->sampled->last_stack, thread->label, reading->trace, span.time);
    if (!span.samples || !ms_mode_counts(options->mode, reading->state))
        return;
    if (!options->single_tick && !reading->trace->count) {
        tick_context->stats.outside_python += span.samples;
        return;
    }
    ms_thread_update_name(thread, &tick_context->copy.cache);
    tick_context->stats.samples += span.samples;
    tick_context->stats.approximate += reading->state & MS_STATE_APPROXIMATE ? span.samples : 0;
    ms_vec_push(&tick_context->samples, (struct ms_sample){
                                            .time = span.time,
                                            .weight = span.weight,
                                            .ticks = span.samples,
                                            .state = reading->state,
                                            .gil = reading->gil,
                                            .thread = ms_thread_label_share(thread->label),
                                            .trace = ms_trace_share(reading->trace),
                                        });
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
    ms_tick_take_pending_span(tick_context, thread);
    ms_tracer_cancel_stop(tick_context->tracer, thread->task.tid);
    thread->ended = thread->sampled->thread_ended = true;
}
