/* Follows where one process's tasks wait, without ever stopping it. */
#pragma once

#include "memspy/dump/finder.h"

struct ms_task_poller;

/* NULL if the process no longer runs that program. */
struct ms_task_poller *ms_task_poller_open(struct ms_process_label *process, uint64_t period);
/* Credits each task with the time since the last call, and reads them again. False at its end. */
bool ms_task_poller_update(struct ms_task_poller *poller, uint64_t now, ms_samples *ret);
/* Credits them up to @now and sends all. The time until the next update then counts for none. */
void ms_task_poller_rest(struct ms_task_poller *poller, uint64_t now, ms_samples *ret);
void ms_task_poller_close(struct ms_task_poller *poller);
