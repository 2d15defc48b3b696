/* One tick's work on one process: which threads to leave alone, to read asleep, or to stop. */
#pragma once

#include "memspy/sample/tick_context.h"

/* Samples each thread that the mode asks for. Each sample stands for @claim. */
void ms_visit_process(struct ms_tick_context *tick_context, struct ms_sampled_process *sampled,
                      struct ms_claim claim);
/* Deals with a stop that came late or unasked. @thread is NULL if it is no longer watched. */
void ms_visit_stop(struct ms_tick_context *tick_context, struct ms_watched_thread *thread,
                   const struct ms_stop *stop);
/*
 * Sends what is unsent, and gives up on the stops that @sampled still owes, and on holding its
 * threads.
 */
void ms_visit_let_go(struct ms_tick_context *tick_context, struct ms_sampled_process *sampled);
