/*
 * Lets a tick leave out thousands of parked threads: those that have slept since they were first
 * seen, or for long. The process's CPU clock is the exact sum of its threads' times, so one reading
 * shows that none of them has run. The ticks that they are left out of are added to them later.
 */
#pragma once

#include "memspy/sample/options.h"
#include "memspy/sample/sampled_process.h"

/* Sets @are_still of the process's parked threads, for the tick that follows. */
void ms_parked_check(struct ms_sampled_process *sampled, enum ms_mode mode, uint64_t now);
/* Clears @are_still if one of them holds a GIL. The clock shows a run only at a kernel tick. */
void ms_parked_check_gil(struct ms_sampled_process *sampled);
/* Gives them the ticks that they were left out of. Call it before their samples are used. */
void ms_parked_catch_up(struct ms_sampled_process *sampled);
