/*
 * Recognizes by their frames the waits of subprocess, multiprocessing and ProcessPoolExecutor,
 * whose system calls do not show the process that they are for. peers.c and cross_process.c call
 * it.
 */
#pragma once

#include "memspy/dump/related.h"

/* Sets the need and the peers of such waits, and marks the idle helper threads. */
void ms_pools_find_peers(struct ms_related *related, struct ms_related_process *process);
/* Whether @thread is the main thread of a pool's worker, and waits for its next task. */
bool ms_is_idle_worker(const struct ms_explained_thread *thread);
/* Whether @thread waits in a method of multiprocessing's Connection, as its queues do. */
bool ms_waits_on_connection(const struct ms_explained_thread *thread);
/* Whether @thread waits for an item of a multiprocessing queue, or for its turn to read one. */
bool ms_waits_for_item(const struct ms_explained_thread *thread);
/* Whether @thread writes to a pipe what others put into a multiprocessing.Queue. */
bool ms_is_queue_feeder(const struct ms_explained_thread *thread);
