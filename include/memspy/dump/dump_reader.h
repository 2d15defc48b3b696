/* Reads all the threads and tasks of a process from one copy of its memory. */
#pragma once

#include "memspy/dump/tasks.h"
#include "memspy/sample/stack_copy.h"

struct ms_dump_reader {
    struct ms_sampled_process *sampled; /* whose threads' views say where each stands */
    struct ms_explanation *explanation; /* says what is wanted */
    struct ms_read_cache copy;          /* fetches what it lacks */
    struct ms_stack_copy stack;
    struct ms_task_finder finder;
    ms_found_tasks found;
};

/* Looks for what has to be known beforehand, while the process runs. */
void ms_dump_reader_init(struct ms_dump_reader *dump_reader, struct ms_sampled_process *sampled,
                         struct ms_explanation *explanation, bool native);
void ms_dump_reader_deinit(struct ms_dump_reader *dump_reader);

/* Replaces the explanation's threads and tasks. */
void ms_dump_reader_read(struct ms_dump_reader *dump_reader);
/* These only bring into the copy what that will need: for one thread, and for the tasks. */
void ms_dump_reader_touch_thread(struct ms_dump_reader *dump_reader,
                                 struct ms_watched_thread *thread);
/* Without @all, only those that seem to have changed since the last reading. */
void ms_dump_reader_touch_tasks(struct ms_dump_reader *dump_reader, bool all);
