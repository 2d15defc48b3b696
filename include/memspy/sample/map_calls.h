/*
 * Samples a thread that is in fork, munmap or another call that locks the memory map. Its stack
 * cannot be read until the call is over, and by then it has moved on. So it is asked to stop as the
 * call returns, and until then memspy reads nothing of its process.
 */
#pragma once

#include "memspy/sample/tick_context.h"

/* Sets the process's @is_in_map_call. Call it before anything of the process is read in a tick. */
void ms_map_calls_check(struct ms_tick_context *tick_context, struct ms_sampled_process *sampled,
                        size_t process_count);
/* Call after the tick's first read, which began at @start. If that blocked, checks get frequent. */
void ms_map_calls_note_read(struct ms_sampled_process *sampled, uint64_t start);
