#include "memspy/dump/finder.h"

#include "memspy/python/greenlet.h"
#include "memspy/target/scan.h"

/* The slot of a greenlet object that holds its __dict__. */
#define GREENLET_DICT 1
/*
 * The addresses of freed greenlets are kept, since new ones reuse them, but only about this many.
 */
#define STALE_ADDRESSES_MAX 4096

void ms_task_finder_locate(struct ms_task_finder *finder, struct ms_object_reader *object_reader)
{
    struct ms_python *python = &finder->sampled->python;
    struct ms_error ignored;
    ms_states_update(&python->states, &python->runtime, object_reader->objects.reader, true,
                     &ignored);
    ms_asyncio_locate(&finder->lists, object_reader, &python->states,
                      &finder->sampled->process.reader);
}

void ms_task_finder_search(struct ms_task_finder *finder, struct ms_object_reader *object_reader)
{
    struct ms_process *process = &finder->sampled->process;
    struct ms_objects live = {.reader = &process->reader, .layout = object_reader->objects.layout};
    ms_object_list types = {0};
    ms_addresses candidates = {0};
    struct ms_error ignored;
    ms_greenlet_types(object_reader, &finder->sampled->python.states, &types);
    if (types.count)
        ms_scan_for_words(process, types.items, types.count, (uint64_t)live.layout->object_type,
                          &candidates, &ignored);
    if (finder->greenlets.count > candidates.count + STALE_ADDRESSES_MAX)
        finder->greenlets.count = 0;
    ms_vec_each(candidate, &candidates) {
        if (ms_is_greenlet(live, *candidate))
            ms_vec_push(&finder->greenlets, *candidate);
    }
    ms_objects_sort_distinct(&finder->greenlets);
    finder->lacks_greenlets =
        !finder->greenlets.count &&
        ms_greenlet_is_unknown(object_reader->objects, &finder->sampled->python.states);
    ms_vec_free(&candidates);
    ms_vec_free(&types);
}

bool ms_task_finder_list(struct ms_task_finder *finder, struct ms_object_reader *object_reader,
                         ms_object_list *tasks)
{
    bool is_whole = ms_asyncio_list_tasks(&finder->lists, object_reader,
                                          &finder->sampled->python.states, tasks);
    ms_objects_sort_distinct(tasks);
    return is_whole;
}

void ms_task_finder_free(struct ms_task_finder *finder)
{
    ms_task_lists_free(&finder->lists);
    ms_vec_free(&finder->greenlets);
}

int ms_found_task_read(struct ms_frame_reader *reader, struct ms_found_task *task,
                       struct ms_error *err)
{
    struct ms_asyncio_task asyncio;
    enum ms_coroutine_state state;
    ms_places_free(&task->places);
    task->state = MS_ASYNC_SUSPENDED;
    if (task->kind == MS_ASYNC_GREENLET)
        return ms_greenlet_read(reader, task->address, &task->places, &task->is_main, err);
    if (!ms_asyncio_read_task(reader->object_reader, task->address, &asyncio))
        return 0;
    uint64_t coroutine = ms_coroutine_unwrap(reader->object_reader, asyncio.coroutine);
    int result = ms_coroutine_read(reader, coroutine, &task->places, &state, err);
    const struct ms_type *opaque =
        coroutine ? NULL : ms_object_reader_type_of(reader->object_reader, asyncio.coroutine);
    if (opaque && asyncio.future)
        ms_vec_push(&task->places, (struct ms_place){ms_function_create(
                                       ms_strdup(opaque->name), ms_strdup("<opaque coroutine>"))});
    task->name = asyncio.name;
    task->future = asyncio.future;
    task->state = state == MS_COROUTINE_RUNNING ? MS_ASYNC_RUNNING
                  : state == MS_COROUTINE_NEW   ? MS_ASYNC_NEW
                  : asyncio.future              ? MS_ASYNC_SUSPENDED
                                                : MS_ASYNC_READY;
    return result;
}

/* Under gevent's patches, threading keys a greenlet's Thread by the greenlet's address. */
char *ms_found_task_name(const struct ms_task_finder *finder,
                         struct ms_object_reader *object_reader, const struct ms_found_task *task)
{
    struct ms_objects objects = object_reader->objects;
    if (task->kind == MS_ASYNC_TASK)
        return ms_asyncio_name_text(objects, task->name) ?: ms_strdup("?");
    const struct ms_type *type = ms_object_reader_type_of(object_reader, task->address);
    const char *thread = ms_map_get(&finder->sampled->names.by_pthread, task->address);
    uint64_t attributes = ms_object_slot(objects, task->address, GREENLET_DICT);
    return ms_str_text(objects, ms_dict_get(objects, attributes, "name"))
               ?: ms_strdup(thread
                                ?: task->is_main ? "main"
                               : type            ? type->short_name
                                                 : "?");
}
