/* Reads every task of a paused process, and finds who awaits each. dump_reader.c calls it. */
#pragma once

#include "memspy/dump/finder.h"

/* The tasks of the last read, sorted by address. A zeroed one is empty. */
typedef MS_VEC(struct ms_found_task) ms_found_tasks;

/*
 * Adds the tasks to @explanation, and replaces the contents of @found. The threads must have been
 * read already, since a running task's frames are on its thread's stack.
 */
void ms_tasks_read(struct ms_task_finder *finder, struct ms_object_reader *object_reader,
                   struct ms_explanation *explanation, ms_found_tasks *found);
/* Fetches the pages that ms_tasks_read would, for the tasks that differ from @found. */
void ms_tasks_touch(struct ms_task_finder *finder, struct ms_object_reader *object_reader,
                    bool with_locals, const ms_found_tasks *found);
void ms_found_tasks_free(ms_found_tasks *found);
