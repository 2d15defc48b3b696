/*
 * Handles a stop that the sampler has asked for, on behalf of read_runner.c, read_sleeper.c and
 * visit.c: the request, the ticks that wait for it, the copy while the thread is paused, and the
 * release of a thread that has gone to sleep instead.
 */
#pragma once
#include "memspy/sample/read_outcome.h"
#include "memspy/sample/tick_context.h"

/* Both ask for a stop, and on failure set the context's error. The stop is to stand for @span,
 * which may be empty. */
int ms_stop_by_clock(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                     struct ms_tick_span span);
int ms_stop_by_interrupt(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                         struct ms_tick_span span);
/* Interrupts the thread, and reads it if it stops promptly. */
enum ms_read_outcome ms_stop_and_read(struct ms_tick_context *tick_context,
                                      struct ms_sampled_thread *thread, struct ms_tick_span span);
/* Whether an interrupt that happened to land in a call could be repaired. */
bool ms_may_interrupt(struct ms_sampled_thread *thread);

/*
 * For a dump whose last reading of @thread has an unwind gap: has the thread's next stop unwind
 * with libunwind-ptrace. Returns whether that is new, and so worth another reading.
 */
bool ms_stop_plan_unwind(const struct ms_tick_context *tick_context,
                         struct ms_sampled_thread *thread);

/* Copies a stopped thread, resumes it, and emits the sample. @since is the earliest time at which
 * its pause can have begun. */
enum ms_read_outcome ms_read_stopped(struct ms_tick_context *tick_context,
                                     struct ms_sampled_thread *thread, const struct ms_stop *stop,
                                     uint64_t since);
/* Gives the ticks that wait for a stop the reading that was taken without one, if there is one. */
void ms_stop_use_fallback(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread);
/* For a thread that was asked to stop and has not: gives its ticks whatever can be read now. */
void ms_stop_settle_span(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread);

/* For a thread whose stop has not come. Sees to its release if it has gone to sleep. */
void ms_stop_follow_up(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread);
/*
 * Lets go of a seized thread by stopping it, which starts its wait again. Ending the shift would
 * not do that, but a signal at that very moment would give it EINTR.
 */
void ms_release_by_stop(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread);
