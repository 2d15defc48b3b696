/*
 * Reads all the threads and tasks of a process from one copy of its memory, for frozen_read.c and
 * postmortem.c.
 */
#pragma once

#include "memspy/dump/tasks.h"
#include "memspy/sample/stack_copy.h"

struct ms_dump_reader {
    struct ms_sampled_process *sampled; /* its threads' views give their registers and calls */
    struct ms_explanation *explanation; /* says what to read, and gets the result */
    struct ms_read_cache copy;          /* fetches missing pages from the process */
    struct ms_stack_copy stack;
    struct ms_task_finder finder;
    ms_task_marks marks;
    bool never_pauses; /* so a torn read of a thread is repeated at once */
};

/* Also locates the task lists and the greenlets, which is done while the process runs. */
void ms_dump_reader_init(struct ms_dump_reader *dump_reader, struct ms_sampled_process *sampled,
                         struct ms_explanation *explanation, bool native);
void ms_dump_reader_deinit(struct ms_dump_reader *dump_reader);

/* Replaces the explanation's threads and tasks. */
void ms_dump_reader_read(struct ms_dump_reader *dump_reader);
/*
 * These only fetch the pages that ms_dump_reader_read will need: for one thread, and for the tasks.
 */
void ms_dump_reader_touch_thread(struct ms_dump_reader *dump_reader,
                                 struct ms_sampled_thread *thread);
/* Without @all, only for the tasks that seem to have changed since the last read. */
void ms_dump_reader_touch_tasks(struct ms_dump_reader *dump_reader, bool all);
