/*
 * Threads that take parts of a job while the machine has CPUs with nothing else to do, for the heap
 * copy and its analysis. One thread at a time may call these functions. NULL stands for no helpers.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* With more threads than this, the parts that only the caller can do would take all the time. */
#define MS_WORKING_THREADS_MAX 8
/* Parts to make for each thread, so that the threads end together even if parts are unequal. */
#define MS_PARTS_PER_THREAD 8
#define MS_PARTS_MAX ((size_t)MS_WORKING_THREADS_MAX * MS_PARTS_PER_THREAD)

struct ms_helpers;

/*
 * Returns helpers that work only while fewer than @cpus threads of the machine want a CPU, unless
 * they @are_forced. No thread is started before it is needed.
 */
struct ms_helpers *ms_helpers_new(unsigned cpus, bool are_forced);
void ms_helpers_free(struct ms_helpers *helpers);

/* Returns how many threads could work now, with the caller's. */
unsigned ms_helpers_threads(struct ms_helpers *helpers);
/*
 * Calls @work once for each of the @count items of @item_size bytes at @parts, on the calling
 * thread and on helpers, and returns when all calls have. The first part is the caller's.
 */
void ms_helpers_run(struct ms_helpers *helpers, void (*work)(void *part), void *parts, size_t count,
                    size_t item_size);
