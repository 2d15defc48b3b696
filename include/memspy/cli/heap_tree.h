/* Takes the heap snapshots of a process and its descendants, for heap_source.c. */
#pragma once

#include "memspy/heap/snapshot.h"
#include "memspy/target/process.h"

/* Takes the snapshot of one process. The caller frees @ret, even on failure. */
typedef int ms_heap_taker(const void *context, pid_t pid, struct ms_heap_snapshot *ret,
                          struct ms_error *err);

/*
 * Takes one Python process at a time, so that the others go on serving, and merges them into @ret.
 * One that cannot be read makes the result partial. Fails if none can.
 */
int ms_heap_tree_take(const struct ms_process *root, ms_heap_taker *take, const void *context,
                      struct ms_heap_snapshot *ret, struct ms_error *err);
