/*
 * Reads the kernel's CPU times of a process into its cpu_accounts.h, and releases its held samples.
 * sampler.c and process_set.c call it.
 */
#pragma once

#include "memspy/sample/tick_context.h"

/* Call before the process's threads are visited. Opens accounts for new threads. */
void ms_cpu_time_begin_tick(struct ms_tick_context *tick_context,
                            struct ms_sampled_process *sampled, uint64_t now);
/* Call afterwards. Moves the held samples to the tick context, if that is due. */
void ms_cpu_time_end_tick(struct ms_tick_context *tick_context, struct ms_sampled_process *sampled);
/*
 * Moves the held samples at once, and closes the accounts. Unless @is_current, time since the last
 * tick is left out: the program has ended, or was not sampled meanwhile.
 */
void ms_cpu_time_finish(struct ms_tick_context *tick_context, struct ms_sampled_process *sampled,
                        bool is_current);
