/* Finds how much of a tick a runnable thread spent on a CPU, for read_runner.c and visit.c. */
#pragma once

#include "memspy/sample/sampled_process.h"

/*
 * Sets the thread's @cpu_state, and the parts of @span in which it was off a CPU. Gets the readings
 * that this takes. Returns false if the thread is gone.
 */
bool ms_judge_runner(struct ms_sampled_thread *thread, struct ms_tick_span *span, uint64_t period,
                     uint64_t *run_count, struct ms_status *status);
