/*
 * The working state of the sampler's ticks, and the samples and drops that they produce. sampler.c
 * owns it, and passes it to the code that reads threads and to the companion.
 */
#pragma once

#include "memspy/base/clock.h"
#include "memspy/sample/options.h"
#include "memspy/sample/stack_copy.h"
#include "memspy/target/register_sample.h"
#include "memspy/target/tracer.h"

/*
 * A thread that has not stopped this long after the request is checked, in case it went to sleep.
 */
#define MS_FOLLOW_UP_DELAY MS_MILLISECOND

struct ms_companion;

struct ms_tick_context {
    const struct ms_sampling *options;
    struct ms_companion *companion; /* or NULL */
    struct ms_tracer *tracer;
    struct ms_stack_copy copy;
    struct ms_stack_copy python_copy; /* without native frames, for reads outside the ticks */
    struct ms_register_sampler register_sampler;
    ms_samples samples; /* taken since the caller last emptied it */
    struct ms_stats stats;
    struct ms_error error;   /* of the current attempt */
    struct ms_error problem; /* the latest reason for a dropped sample */
    struct ms_error refusal; /* the latest reason for leaving out a process */
    size_t pending_stops;
    uint64_t follow_up_at;
    uint64_t began_at;         /* of this tick */
    uint64_t first_reads_time; /* that this tick has left for sleepers that were never read */
    uint64_t interrupted_at;   /* when a thread was last interrupted */
    uint64_t interrupt_delay;  /* from choosing to interrupt a thread until that was done */
    bool saw_activity;
    bool has_map_call_ended; /* since the sizes were read; after munmap they are at a low */
    /*
     * Handles waiting stops. Called during long work, so that no stopped thread waits for its end.
     */
    void (*serve_stops)(void *context);
    void *context;
};

/* Adds @sample, whose CPU time is final, to those for the caller. */
void ms_tick_add_sample(struct ms_tick_context *tick_context, struct ms_sample sample);
/* Makes a sample, if the mode asks for one of a thread in that state. cpu_time.h releases it. */
void ms_tick_emit(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                  const struct ms_reading *reading, struct ms_tick_span span);
/* For a thread that ended while it was read: makes a sample of its early copy, if that is unused.
 */
void ms_tick_emit_early_copy(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                             struct ms_tick_span span);
/* Adds a sample for the ticks of the thread's sleep that are in no sample yet. */
void ms_tick_send_sleep(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread);
/* Counts a dropped sample, whose cause is in the tick context's @error. */
void ms_tick_drop(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                  enum ms_drop_reason reason, struct ms_tick_span span);
/* Gives up on the thread's pending stop, and returns the ticks that were waiting for it. */
struct ms_tick_span ms_tick_take_pending_span(struct ms_tick_context *tick_context,
                                              struct ms_sampled_thread *thread);
void ms_tick_note_end(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread);
