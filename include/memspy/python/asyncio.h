/*
 * Finds and reads asyncio's tasks, both C and Python ones, under any event loop. For dump/finder.c
 * and dump/tasks.c.
 */
#pragma once

#include "memspy/python/container.h"
#include "memspy/python/states.h"

/* Where tasks are kept. A zeroed one is ready. */
struct ms_task_lists {
    ms_object_list weak_sets;
    ms_object_list sets;
    /* From 3.14 C tasks are in linked lists, whose offsets the module publishes. */
    ms_object_list interpreters; /* the interpreters that have such lists */
    bool was_sought;
    uint64_t task_node; /* offset of the list node in a task; 0 if the offsets were not found */
    uint64_t in_interpreter;
    uint64_t in_state;
};

/*
 * Finds where tasks are kept. Call it again after the target imports a module. @constants is the
 * reader for a long search whose pages are not worth caching.
 */
void ms_asyncio_locate(struct ms_task_lists *lists, struct ms_object_reader *object_reader,
                       const struct ms_states *states, struct ms_reader *constants);
/* Appends all tasks, possibly with some finished ones. Returns false if some were missed. */
bool ms_asyncio_list_tasks(const struct ms_task_lists *lists,
                           struct ms_object_reader *object_reader, const struct ms_states *states,
                           ms_object_list *ret);
void ms_task_lists_free(struct ms_task_lists *lists);

struct ms_asyncio_task {
    uint64_t coroutine;
    uint64_t name;
    uint64_t future; /* the future that it awaits; 0 if it is running or ready to run */
};

/* Returns false if @task is not a task. */
bool ms_asyncio_read_task(struct ms_object_reader *object_reader, uint64_t task,
                          struct ms_asyncio_task *ret);
uint64_t ms_asyncio_loop_of(struct ms_object_reader *object_reader, uint64_t task);
/* Also returns false for a loop that has no _closed attribute, such as uvloop's. */
bool ms_asyncio_loop_is_closed(struct ms_object_reader *object_reader, uint64_t loop);
/* Returns a task's @name as text, which the caller frees, or NULL if it cannot be read. */
char *ms_asyncio_name_text(struct ms_objects objects, uint64_t name);

/* One of asyncio's own callbacks, and what it wakes. */
struct ms_asyncio_callback {
    enum ms_kind kind;
    uint64_t function;
    uint64_t bound;    /* a method's object, or a partial's arguments */
    uint64_t follower; /* a future, or for a method a task group's parent; or 0 */
    uint64_t getters;  /* of the queue that it fills instead, or 0 */
};

/* Many tasks share a callback. A zeroed one is empty, and it holds for one moment only. */
struct ms_callback_cache {
    struct ms_map is_from_asyncio; /* by code object */
    struct ms_asyncio_callback recent[64];
};

void ms_callback_cache_free(struct ms_callback_cache *cache);
/*
 * Appends to @futures those that complete when @future does, as with gather(), and to @parents the
 * task that runs its TaskGroup.
 */
void ms_asyncio_followers(struct ms_object_reader *object_reader, struct ms_callback_cache *cache,
                          uint64_t future, ms_object_list *futures, ms_object_list *parents);
