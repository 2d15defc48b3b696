/*
 * Finds what each thread waits for, and which thread can end that wait, for verdict.c. It stops no
 * thread.
 */
#pragma once

#include "memspy/base/clock.h"
#include "memspy/dump/findings.h"
#include "memspy/sample/sampled_process.h"

/* How long to wait, and how often to poll, for a thread to get a CPU and go back to sleep. */
#define MS_SETTLING_TIME (500 * MS_MILLISECOND)
#define MS_SETTLING_POLL (200 * MS_MICROSECOND)

/*
 * Sets the wait of each thread. Locks are examined only for a thread that is still where it was
 * read, and its @run_count is then noted in @sampled.
 */
void ms_waits_read(struct ms_sampled_process *sampled, struct ms_explanation *explanation);
/* After ms_waits_read: whether @thread has stayed in the same wait since. */
bool ms_wait_has_lasted(struct ms_sampled_process *sampled,
                        const struct ms_explained_thread *thread);
bool ms_handles_signal(pid_t pid, int number);
