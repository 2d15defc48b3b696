/* Every task of a process that stands still, and who awaits each. */
#pragma once

#include "memspy/dump/finder.h"

/* The last reading, by address. A zeroed one is empty. */
typedef MS_VEC(struct ms_found_task) ms_found_tasks;

/*
 * The explanation's threads must have been read, since a running task's frames are theirs.
 * Replaces the contents of @found.
 */
void ms_tasks_read(struct ms_task_finder *finder, struct ms_object_reader *object_reader,
                   struct ms_explanation *explanation, ms_found_tasks *found);
/* Makes the reads that the above would, for the tasks that are not as in @found, and keeps nothing.
 */
void ms_tasks_touch(struct ms_task_finder *finder, struct ms_object_reader *object_reader,
                    bool with_locals, const ms_found_tasks *found);
void ms_found_tasks_free(ms_found_tasks *found);
