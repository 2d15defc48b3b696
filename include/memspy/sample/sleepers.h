/*
 * Tells, at the least cost, that a sleeping thread has not run, or that none in a process has. For
 * visit.c and process_set.c.
 */
#pragma once

#include "memspy/sample/sampled_process.h"

/* Sets the process's @is_idle, for the tick that follows. */
void ms_sleepers_check(struct ms_sampled_process *sampled, size_t threads_in_all);
/*
 * Whether the sleeping @thread has not run, nor woken if it may be in a pause. Without a tripwire,
 * that takes a system call.
 */
bool ms_sleeper_is_still(struct ms_sampled_thread *thread);
