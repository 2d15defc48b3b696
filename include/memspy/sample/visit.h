/*
 * One tick's work on one process, for sampler.c: decides which threads to skip, to read asleep, or
 * to stop.
 */
#pragma once

#include "memspy/sample/tick_context.h"

/* Does the slow part of the first look at a process, before the ticks begin. */
void ms_visit_prepare(struct ms_tick_context *tick_context, struct ms_sampled_process *sampled);
/* Reads the sleepers that the ticks had no time for, when sampling ends. */
void ms_visit_finish(struct ms_tick_context *tick_context, struct ms_sampled_process *sampled);
/* Samples each thread that the mode asks for. Each sample stands for @span. */
void ms_visit_process(struct ms_tick_context *tick_context, struct ms_sampled_process *sampled,
                      struct ms_tick_span span);
/* Keeps @span for each thread's next sample, in a process that is in a call of map_calls.h. */
void ms_visit_without_reading(struct ms_tick_context *tick_context,
                              struct ms_sampled_process *sampled, struct ms_tick_span span);
/*
 * Handles a stop that came late or was not requested. @thread is NULL if it is no longer sampled.
 */
void ms_visit_stop(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                   const struct ms_stop *stop);
/* Emits the unsent samples of @sampled, and gives up its pending stops and its seized threads. */
void ms_visit_detach(struct ms_tick_context *tick_context, struct ms_sampled_process *sampled);
