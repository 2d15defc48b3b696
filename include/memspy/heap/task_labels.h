/* Labels the asyncio tasks that are not done with their names and functions, for reach.c. */
#pragma once

#include "memspy/heap/object_table.h"

/* Sets MS_MARK_TASK, and maps each such object to a text like `task "worker-*" in serve()`. */
void ms_task_labels_find(struct ms_object_table *table, struct ms_map *ret);
