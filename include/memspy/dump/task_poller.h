/* Tracks where one process's tasks wait, without stopping it. task_sampler.c calls it. */
#pragma once

#include "memspy/dump/finder.h"

struct ms_task_poller;

/* Returns NULL if the process cannot be opened, or no longer runs Python. */
struct ms_task_poller *ms_task_poller_open(struct ms_process_label *process, uint64_t period);
/*
 * Reads the tasks again, and appends samples for the time that they have waited. Returns false once
 * the program has ended.
 */
bool ms_task_poller_update(struct ms_task_poller *poller, uint64_t now, ms_samples *ret);
/*
 * Appends all samples up to @now, and forgets the tasks. The time until the next update is not
 * counted.
 */
void ms_task_poller_flush(struct ms_task_poller *poller, uint64_t now, ms_samples *ret);
void ms_task_poller_close(struct ms_task_poller *poller);
