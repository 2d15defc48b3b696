/* asyncio's tasks, whether they are its C ones or its Python ones, and whatever the loop. */
#pragma once

#include "memspy/python/container.h"
#include "memspy/python/states.h"

/* Where tasks are kept. A zeroed one is ready. */
struct ms_task_lists {
    ms_object_list weak_sets;
    ms_object_list sets;
    /* From 3.14 C tasks are in linked lists, whose offsets the module publishes. */
    ms_object_list interpreters; /* that have such lists */
    bool was_sought;
    uint64_t task_node; /* 0 if they were not found */
    uint64_t in_interpreter;
    uint64_t in_state;
};

/* To be repeated after an import. @constants is for a long search that is best not cached. */
void ms_asyncio_locate(struct ms_task_lists *lists, struct ms_object_reader *object_reader,
                       const struct ms_states *states, struct ms_reader *constants);
/* Appends all tasks, and maybe some that are done. False if some could not be reached. */
bool ms_asyncio_list_tasks(const struct ms_task_lists *lists,
                           struct ms_object_reader *object_reader, const struct ms_states *states,
                           ms_object_list *ret);
void ms_task_lists_free(struct ms_task_lists *lists);

struct ms_asyncio_task {
    uint64_t coroutine;
    uint64_t name;
    uint64_t future; /* that it waits for; 0 if it is running or ready to */
};

/* False if @task is none. */
bool ms_asyncio_read_task(struct ms_object_reader *object_reader, uint64_t task,
                          struct ms_asyncio_task *ret);
uint64_t ms_asyncio_loop_of(struct ms_object_reader *object_reader, uint64_t task);
/* False also for a loop that does not show it, such as uvloop. */
bool ms_asyncio_loop_is_closed(struct ms_object_reader *object_reader, uint64_t loop);
/* The caller frees it. NULL if it cannot be read. */
char *ms_asyncio_name_text(struct ms_objects objects, uint64_t name);

/* Appends the futures that @future's end would complete, and the task whose group it is in. */
void ms_asyncio_followers(struct ms_object_reader *object_reader, uint64_t future,
                          ms_object_list *futures, ms_object_list *parents);
