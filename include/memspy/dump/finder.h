/* Finds a process's asyncio tasks and parked greenlets, and reads them one at a time. */
#pragma once

#include "memspy/dump/findings.h"
#include "memspy/python/asyncio.h"
#include "memspy/python/coroutine.h"
#include "memspy/sample/sampled_process.h"

/* A zeroed one with its subject is ready. */
struct ms_task_finder {
    struct ms_sampled_process *sampled;
    struct ms_task_lists lists;
    ms_object_list greenlets; /* the places where one has been seen, in order */
    bool lacks_greenlets;     /* none is known, and the module is of an unknown release */
};

/* These two run beside the process. The second searches all of its memory, if it uses greenlets. */
void ms_task_finder_locate(struct ms_task_finder *finder, struct ms_object_reader *object_reader);
void ms_task_finder_search(struct ms_task_finder *finder, struct ms_object_reader *object_reader);
/* Adds the tasks that are there now, and leaves @tasks in order. False if some may be missing. */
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
    ms_places places; /* none if it is over, or is a greenlet that runs */
};

/* Fills @task, whose kind and address are set. Fails with MS_ERR_TORN, keeping what was read. */
int ms_found_task_read(struct ms_frame_reader *reader, struct ms_found_task *task,
                       struct ms_error *err);
/* The caller frees it. */
char *ms_found_task_name(const struct ms_task_finder *finder,
                         struct ms_object_reader *object_reader, const struct ms_found_task *task);
