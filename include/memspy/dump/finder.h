/*
 * Finds a process's asyncio tasks and parked greenlets, and reads them one at a time. tasks.c uses
 * it for dumps, and task_poller.c for --tasks recordings.
 */
#pragma once

#include "memspy/dump/findings.h"
#include "memspy/python/asyncio.h"
#include "memspy/python/coroutine.h"
#include "memspy/sample/sampled_process.h"

/* A zeroed one with @sampled set is ready. */
struct ms_task_finder {
    struct ms_sampled_process *sampled;
    struct ms_task_lists lists;
    ms_object_list greenlets; /* the addresses at which one has been seen, sorted */
    bool lacks_greenlets;     /* none was found, and the module is of an unknown release */
};

/*
 * Both run without stopping the process. The first finds asyncio's task lists. The second scans all
 * of memory for greenlets, if the process uses them.
 */
void ms_task_finder_locate(struct ms_task_finder *finder, struct ms_object_reader *object_reader);
void ms_task_finder_search(struct ms_task_finder *finder, struct ms_object_reader *object_reader);
/* Adds the current asyncio tasks to @tasks, and sorts it. False if some may be missing. */
bool ms_task_finder_list(struct ms_task_finder *finder, struct ms_object_reader *object_reader,
                         ms_object_list *tasks);
void ms_task_finder_free(struct ms_task_finder *finder);

struct ms_found_task {
    uint64_t address; /* first, for searching */
    enum ms_async_kind kind;
    enum ms_async_state state;
    uint64_t name;    /* an object, or 0 */
    uint64_t future;  /* that it waits for, or 0 */
    bool is_main;     /* of a thread's greenlets */
    ms_places places; /* empty if it has finished, or is a running greenlet */
};

/* Fills @task, whose kind and address are set. Fails with MS_ERR_TORN, keeping what was read. */
int ms_found_task_read(struct ms_frame_reader *reader, struct ms_found_task *task,
                       struct ms_error *err);
/* Returns the task's name, which the caller frees. */
char *ms_found_task_name(const struct ms_task_finder *finder,
                         struct ms_object_reader *object_reader, const struct ms_found_task *task);
