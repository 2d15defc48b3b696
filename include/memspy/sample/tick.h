/* One tick's work on all processes, for sampler.c. */
#pragma once

#include "memspy/sample/process_set.h"

/*
 * Samples each process for @span. With @follows_gap, the time since the last tick is in no span.
 * Returns whether the tick counts as sampled time.
 */
bool ms_tick(struct ms_tick_context *tick_context, struct ms_process_set *processes,
             struct ms_tick_span span, uint64_t now, bool follows_gap);
