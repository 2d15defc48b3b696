/*
 * Marks the samples that continue one callback, one collection or one hold of the GIL. Equal stacks
 * cannot show that, since a busy program comes back to the same line. profile/pause_table.c joins
 * the marked samples into pauses.
 */
#pragma once

#include "memspy/sample/sampled_process.h"

/* Returns the states that tie @reading to the thread's sample before, and makes it the latest. */
unsigned ms_pause_marks_compare(struct ms_sampled_thread *thread, const struct ms_reading *reading,
                                uint64_t period);
/* Notes it if the thread, which has just been polled, sleeps in a wait for a GIL. */
void ms_pause_marks_note_waiter(struct ms_sampled_thread *thread, uint64_t now);
/* Whether a sleeper may be blocking an event loop. This reads one word of it. */
bool ms_may_block_loop(struct ms_sampled_thread *thread);
