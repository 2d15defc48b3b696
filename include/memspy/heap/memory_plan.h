/*
 * Decides whether the heap copy and its tables go in memory or on disk, so that a heap snapshot
 * does not get the target OOM-killed. For take.c.
 */
#pragma once
#include "memspy/heap/heap_input.h"

/* Sets @input's space to suit its planned copy, or fails with MS_ERR_NO_ROOM. */
int ms_memory_plan_choose(struct ms_heap_input *input, struct ms_process *process,
                          const struct ms_take_options *options, struct ms_error *err);
