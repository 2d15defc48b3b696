#include "memspy/sample/visitor.h"

void ms_visitor_emit(struct ms_visitor *visitor, struct ms_watched_thread *thread,
                     const struct ms_reading *reading, struct ms_claim claim)
{
    const struct ms_sampling *options = visitor->options;
    if (!claim.samples || !ms_mode_counts(options->mode, reading->state))
        return;
    if (!options->single_tick && !reading->trace->count) {
        visitor->figures.outside_python += claim.samples;
        return;
    }
    ms_thread_update_name(thread, &visitor->copy.cache);
    visitor->figures.samples += claim.samples;
    visitor->figures.approximate += reading->state & MS_STATE_APPROXIMATE ? claim.samples : 0;
    ms_vec_push(&visitor->samples, (struct ms_sample){
                                       .time = claim.time,
                                       .weight = claim.weight,
                                       .ticks = claim.samples,
                                       .state = reading->state,
                                       .gil = reading->gil,
                                       .thread = ms_thread_label_share(thread->label),
                                       .trace = ms_trace_share(reading->trace),
                                   });
}

void ms_visitor_send_sleep(struct ms_visitor *visitor, struct ms_watched_thread *thread)
{
    if (thread->unsent.samples)
        ms_visitor_emit(visitor, thread, &thread->reading, thread->unsent);
    thread->unsent = (struct ms_claim){0};
}

void ms_visitor_drop(struct ms_visitor *visitor, struct ms_watched_thread *thread,
                     enum ms_drop_reason reason, struct ms_claim claim)
{
    /* A program that has just ended reads as torn, but there was nothing to sample. */
    if (!ms_process_runs_same_program(&thread->subject->process))
        return;
    visitor->figures.dropped[reason] += claim.samples;
    visitor->problem = visitor->error;
    if (!visitor->options->single_tick)
        return;
    ms_thread_update_name(thread, &visitor->copy.cache);
    ms_vec_push(&visitor->samples, (struct ms_sample){
                                       .time = claim.time,
                                       .state = thread->asleep ? 0 : MS_STATE_ACTIVE,
                                       .thread = ms_thread_label_share(thread->label),
                                       .problem = ms_strdup(visitor->error.text),
                                   });
}

struct ms_claim ms_visitor_take_pending_claim(struct ms_visitor *visitor,
                                              struct ms_watched_thread *thread)
{
    struct ms_claim claim = thread->pending.claim;
    visitor->pending_stops -= thread->pending.request != MS_STOP_NONE;
    ms_reading_clear(&thread->pending.fallback.reading);
    thread->pending = (struct ms_pending_stop){0};
    return claim;
}

void ms_visitor_note_end(struct ms_visitor *visitor, struct ms_watched_thread *thread)
{
    ms_visitor_take_pending_claim(visitor, thread);
    ms_tracer_disown(visitor->tracer, thread->task.tid);
    thread->ended = thread->subject->thread_ended = true;
}
