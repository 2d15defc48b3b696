/*
 * Finds what must run for a future of concurrent.futures to finish: a worker thread, the workers of
 * an executor, or an event loop. waits.c calls it.
 */
#pragma once

#include "memspy/dump/findings.h"
#include "memspy/python/container.h"
#include "memspy/sample/sampled_process.h"

/* Appends the unfinished futures that @thread waits for. */
void ms_futures_awaited(struct ms_object_reader *object_reader,
                        const struct ms_explained_thread *thread, ms_object_list *ret);
/*
 * Sets the owner or the peers of each wait for futures whose runners are all known, and whether
 * another thread may cancel them.
 */
void ms_futures_find_runners(struct ms_object_reader *object_reader,
                             struct ms_sampled_process *sampled,
                             struct ms_explanation *explanation);
