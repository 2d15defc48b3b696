/* Reads every task of a paused process, and finds who awaits each. dump_reader.c calls it. */
#pragma once

#include "memspy/dump/finder.h"

/* What a read saw of a task, by which to tell later whether it has run. */
struct ms_task_mark {
    uint64_t address; /* first, for searching */
    uint64_t name;
    uint64_t future;
    uint64_t frame; /* the innermost, and its position */
    int64_t position;
    enum ms_async_kind kind;
    bool is_suspended;
};

/* Sorted by address. A zeroed one is empty. */
typedef MS_VEC(struct ms_task_mark) ms_task_marks;

/*
 * Adds the tasks to @explanation, and replaces the contents of @marks. The threads must have been
 * read already, since a running task's frames are on its thread's stack.
 */
void ms_tasks_read(struct ms_task_finder *finder, struct ms_object_reader *object_reader,
                   struct ms_explanation *explanation, ms_task_marks *marks);
/* Fetches the pages that ms_tasks_read would, for the tasks that differ from @marks. */
void ms_tasks_touch(struct ms_task_finder *finder, struct ms_object_reader *object_reader,
                    bool with_locals, const ms_task_marks *marks);
