/* What each thread waits for, and which thread it therefore waits on. Nothing is stopped. */
#pragma once

#include "memspy/dump/findings.h"
#include "memspy/sample/sampled_process.h"

/*
 * Sets the wait of each thread. Locks are looked into only for a thread that is still where it was
 * read, and its @run_count is then noted in the subject.
 */
void ms_waits_read(struct ms_sampled_process *sampled, struct ms_explanation *explanation);
/* After that: whether @thread has been in its wait ever since. */
bool ms_wait_has_lasted(struct ms_sampled_process *sampled,
                        const struct ms_explained_thread *thread);
