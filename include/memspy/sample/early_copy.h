/*
 * Copies a running thread's Python stack at once, for visit.c. Stopping it takes a tenth of a
 * millisecond or more, and a thread that works in short bursts may be asleep or gone by then. Its
 * work would be charged to the line where it waits, so tick_context.c then uses this copy.
 */
#pragma once

#include "memspy/sample/tick_context.h"

/* Replaces the thread's @early_trace. It is NULL unless the thread @runs Python, and often waits.
 */
void ms_early_copy_take(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                        bool runs);
