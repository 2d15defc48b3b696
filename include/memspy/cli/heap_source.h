/*
 * Gets a heap snapshot for heap.c, from a file, a process or a core. The caller frees each
 * snapshot, even on failure.
 */
#pragma once

#include "memspy/cli/options.h"
#include "memspy/heap/snapshot.h"

int ms_heap_snapshot_load(const char *path, struct ms_heap_snapshot *ret, struct ms_error *err);
/*
 * With --watch, @earlier is taken first. If the second snapshot then fails, *@is_first_only is set,
 * @ret is the first, and @err has the cause.
 */
int ms_heap_snapshot_of_process(const struct ms_options *options, struct ms_heap_snapshot *ret,
                                struct ms_heap_snapshot *earlier, bool *is_first_only,
                                struct ms_error *err);
