#include "memspy/python/asyncio.h"

#include <inttypes.h>
#include <string.h>

#include "memspy/python/frame.h"
#include "memspy/target/arch.h"

/* The most bytes of the _asyncio module's data to scan for its published offsets. */
#define SEARCHED_SIZE_MAX ((uint64_t)16 << 20)
#define CALLBACKS_MAX ((size_t)1 << 20)

/* Byte offsets of a C task's own fields, which follow its future and from 3.13 a word of flags. */
enum {
    TASK_FUTURE = 0,
    TASK_COROUTINE = 8,
    TASK_NAME = 16,
};
enum {
    FUTURE_LOOP = 0,
    FUTURE_FIRST_CALLBACK = 1,
    FUTURE_MORE_CALLBACKS = 3,
};

/* _Py_AsyncioDebug */
struct published {
    uint64_t task_size, name, awaited_by, is_task, awaited_by_is_set, coroutine, node;
    uint64_t interpreter_size, in_interpreter;
    uint64_t state_size, running_loop, running_task, in_state;
};

static uint64_t task_fields_start(struct ms_object_reader *object_reader, uint64_t task,
                                  const struct ms_type *type)
{
    uint64_t start = task + (type->base ? type->base->size : 0);
    enum ms_kind name =
        ms_kind_of(object_reader, ms_object_field(object_reader->objects, start, TASK_NAME));
    return name == MS_KIND_STR || name == MS_KIND_INT ? start : start + sizeof(uint64_t);
}

/*
 * Scans for _Py_AsyncioDebug. It has no symbol and no cookie, but it follows the module's other
 * data, and can be recognized by its description of a task.
 */
static void find_published(struct ms_task_lists *lists, struct ms_object_reader *object_reader,
                           struct ms_reader *constants, uint64_t task_type)
{
    struct ms_objects objects = object_reader->objects;
    const struct ms_layout *layout = objects.layout;
    uint64_t task_size = ms_object_field(objects, task_type, layout->type_basic_size);
    uint64_t base_size = ms_object_field(
        objects, ms_object_field(objects, task_type, layout->type_base), layout->type_basic_size);
    uint64_t properties = ms_object_field(objects, task_type, layout->type_members + 8) & -8;
    uint8_t page[MS_PAGE_SIZE + sizeof(struct published)];
    lists->was_sought = true;
    for (uint64_t start = properties; start - properties < SEARCHED_SIZE_MAX;
         start += MS_PAGE_SIZE) {
        size_t size = constants->gather(
            constants, &(struct ms_span){.address = start, .size = sizeof(page), .into = page}, 1);
        for (size_t at = 0; at + sizeof(struct published) <= size; at += sizeof(uint64_t)) {
            struct published found;
            memcpy(&found, page + at, sizeof(found));
            if (found.task_size == task_size && found.coroutine > base_size &&
                found.name == found.coroutine + TASK_NAME - TASK_COROUTINE &&
                found.name < task_size && found.node < task_size &&
                found.in_interpreter < found.interpreter_size &&
                found.in_state < found.state_size) {
                lists->task_node = found.node;
                lists->in_interpreter = found.in_interpreter;
                lists->in_state = found.in_state;
                return;
            }
        }
        if (size < sizeof(page))
            return;
    }
}

/* Appends the tasks on one linked list. If it is broken forwards, it is walked backwards too. */
static bool add_list(const struct ms_task_lists *lists, struct ms_objects objects, uint64_t head,
                     ms_object_list *ret)
{
    for (int64_t forward = 0; forward <= 8; forward += 8) {
        uint64_t last = head;
        uint64_t node = ms_object_field(objects, head, forward);
        for (; node && node != head && ret->count < MS_ITEMS_MAX &&
               ms_object_field(objects, node, 8 - forward) == last;
             node = ms_object_field(objects, last = node, forward))
            ms_vec_push(ret, node - lists->task_node);
        if (node == head)
            return true;
    }
    return false;
}

void ms_asyncio_locate(struct ms_task_lists *lists, struct ms_object_reader *object_reader,
                       const struct ms_states *states, struct ms_reader *constants)
{
    struct ms_objects objects = object_reader->objects;
    lists->weak_sets.count = lists->sets.count = lists->interpreters.count = 0;
    ms_vec_each(each, &states->interpreters) {
        uint64_t interpreter = each->address;
        uint64_t all = ms_module_global(objects, interpreter, "asyncio.tasks", "_scheduled_tasks")
                           ?: ms_module_global(objects, interpreter, "asyncio.tasks", "_all_tasks");
        if (!all)
            continue;
        ms_vec_push(&lists->weak_sets, ms_attribute(object_reader, all, "data"));
        ms_vec_push(&lists->sets,
                    ms_module_global(objects, interpreter, "asyncio.tasks", "_eager_tasks"));
        /* This function was added in the same release as the linked lists. */
        if (!ms_module_global(objects, interpreter, "_asyncio", "future_add_to_awaited_by"))
            continue;
        ms_vec_push(&lists->interpreters, interpreter);
        if (!lists->was_sought)
            find_published(lists, object_reader, constants,
                           ms_module_global(objects, interpreter, "_asyncio", "Task"));
    }
}

bool ms_asyncio_list_tasks(const struct ms_task_lists *lists,
                           struct ms_object_reader *object_reader, const struct ms_states *states,
                           ms_object_list *ret)
{
    struct ms_objects objects = object_reader->objects;
    size_t first = ret->count;
    ms_vec_each(set, &lists->weak_sets)
        ms_container_read(object_reader, *set, MS_ITEMS_MAX, ret);
    for (size_t i = first; i < ret->count; i++)
        ret->items[i] = ms_object_slot(objects, ret->items[i], 0);
    ms_vec_each(set, &lists->sets)
        ms_container_read(object_reader, *set, MS_ITEMS_MAX, ret);
    if (lists->interpreters.count && !lists->task_node)
        return false;

    bool is_whole = true;
    ms_vec_each(interpreter, &lists->interpreters) {
        is_whole &= add_list(lists, objects, *interpreter + lists->in_interpreter, ret);
        ms_vec_each(state, &states->known) {
            struct ms_record record;
            if (state->interpreter == *interpreter && ms_state_read(objects, state, &record))
                is_whole &= add_list(lists, objects, state->address + lists->in_state, ret);
        }
    }
    return is_whole;
}

void ms_task_lists_free(struct ms_task_lists *lists)
{
    ms_vec_free(&lists->weak_sets);
    ms_vec_free(&lists->sets);
    ms_vec_free(&lists->interpreters);
}

static bool is_in_c(struct ms_object_reader *object_reader, uint64_t future)
{
    enum ms_kind kind = ms_kind_of(object_reader, future);
    return kind == MS_KIND_FUTURE || kind == MS_KIND_TASK;
}

/* A future that is done has handed its callbacks, and so its waiters, to the loop. */
static bool has_woken_waiters(struct ms_object_reader *object_reader, uint64_t future)
{
    struct ms_objects objects = object_reader->objects;
    if (!is_in_c(object_reader, future)) {
        uint64_t state = ms_attribute(object_reader, future, "_state");
        return ms_str_equals(objects, state, "FINISHED") ||
               ms_str_equals(objects, state, "CANCELLED");
    }
    return !ms_object_slot(objects, future, FUTURE_FIRST_CALLBACK) &&
           !ms_object_field(objects, ms_object_slot(objects, future, FUTURE_MORE_CALLBACKS),
                            objects.layout->object_size);
}

bool ms_asyncio_read_task(struct ms_object_reader *object_reader, uint64_t task,
                          struct ms_asyncio_task *ret)
{
    struct ms_objects objects = object_reader->objects;
    const struct ms_type *type = ms_object_reader_type_of(object_reader, task);
    if (!type || !ms_object_is_alive(objects, task))
        return false;
    /* In a core without the module's binary, the C task's type has no name. */
    if (type->kind == MS_KIND_TASK || strcmp(type->name, "?") == 0) {
        uint64_t own = task_fields_start(object_reader, task,
                                         type->kind == MS_KIND_TASK ? type->kind_base : type);
        *ret = (struct ms_asyncio_task){.coroutine = ms_object_field(objects, own, TASK_COROUTINE),
                                        .name = ms_object_field(objects, own, TASK_NAME),
                                        .future = ms_object_field(objects, own, TASK_FUTURE)};
    } else {
        *ret = (struct ms_asyncio_task){.coroutine = ms_attribute(object_reader, task, "_coro"),
                                        .name = ms_attribute(object_reader, task, "_name"),
                                        .future = ms_attribute(object_reader, task, "_fut_waiter")};
    }
    if (ms_kind_of(object_reader, ret->future) == MS_KIND_NONE ||
        has_woken_waiters(object_reader, ret->future))
        ret->future = 0;
    return ret->coroutine;
}

uint64_t ms_asyncio_loop_of(struct ms_object_reader *object_reader, uint64_t task)
{
    return is_in_c(object_reader, task) ? ms_object_slot(object_reader->objects, task, FUTURE_LOOP)
                                        : ms_attribute(object_reader, task, "_loop");
}

bool ms_asyncio_loop_is_closed(struct ms_object_reader *object_reader, uint64_t loop)
{
    uint64_t is_closed;
    return ms_int_read(object_reader->objects, ms_attribute(object_reader, loop, "_closed"),
                       &is_closed) &&
           is_closed;
}

char *ms_asyncio_name_text(struct ms_objects objects, uint64_t name)
{
    uint64_t number;
    return ms_int_read(objects, name, &number) ? ms_format("Task-%" PRIu64, number)
                                               : ms_str_text(objects, name);
}

static bool is_from_asyncio(struct ms_object_reader *object_reader, struct ms_callback_cache *cache,
                            uint64_t function)
{
    struct ms_objects objects = object_reader->objects;
    if (ms_kind_of(object_reader, function) != MS_KIND_FUNCTION)
        return false;
    uint64_t code = ms_object_field(objects, function, objects.layout->function_code);
    const struct ms_map_entry *known = ms_map_find(&cache->is_from_asyncio, code);
    if (known)
        return known->number;
    ms_autofree char *file =
        ms_str_text(objects, ms_object_field(objects, code, objects.layout->code_file));
    bool is_its_own = file && strstr(file, "asyncio/");
    ms_map_put(&cache->is_from_asyncio, code)->number = is_its_own;
    return is_its_own;
}

/*
 * gather, shield, wait and wait_for each make a future of their own, which a callback completes.
 * as_completed passes results through a queue instead.
 */
static void read_callback(struct ms_object_reader *object_reader,
                          struct ms_asyncio_callback *callback)
{
    uint64_t function = callback->function;
    uint64_t bound = callback->bound;
    uint64_t queue = 0;
    if (callback->kind == MS_KIND_PARTIAL) {
        callback->follower = ms_tuple_item(object_reader->objects, bound, 0);
    } else if (callback->kind == MS_KIND_METHOD) {
        callback->follower = ms_attribute(object_reader, bound, "_parent_task");
        queue = callback->follower ? 0 : ms_attribute(object_reader, bound, "_done");
    } else {
        callback->follower = ms_closure_variable(object_reader, function, "outer")
                                 ?: ms_closure_variable(object_reader, function, "waiter");
        queue = callback->follower ? 0 : ms_closure_variable(object_reader, function, "done");
    }
    callback->getters = ms_attribute(object_reader, queue, "_getters");
}

static void add_follower(struct ms_object_reader *object_reader, struct ms_callback_cache *cache,
                         uint64_t object, ms_object_list *futures, ms_object_list *parents)
{
    struct ms_objects objects = object_reader->objects;
    enum ms_kind kind = ms_kind_of(object_reader, object);
    bool is_wrapped = kind == MS_KIND_METHOD || kind == MS_KIND_PARTIAL;
    uint64_t function = is_wrapped ? ms_object_slot(objects, object, 0) : object;
    if (!is_from_asyncio(object_reader, cache, function))
        return;
    uint64_t bound = is_wrapped ? ms_object_slot(objects, object, 1) : 0;
    struct ms_asyncio_callback *callback =
        &cache->recent[ms_hash_pair(function, bound) % MS_COUNT(cache->recent)];
    if (callback->kind != kind || callback->function != function || callback->bound != bound) {
        *callback =
            (struct ms_asyncio_callback){.kind = kind, .function = function, .bound = bound};
        read_callback(object_reader, callback);
    }
    if (callback->follower)
        ms_vec_push(kind == MS_KIND_METHOD ? parents : futures, callback->follower);
    else
        ms_container_read(object_reader, callback->getters, CALLBACKS_MAX, futures);
}

void ms_asyncio_followers(struct ms_object_reader *object_reader, struct ms_callback_cache *cache,
                          uint64_t future, ms_object_list *futures, ms_object_list *parents)
{
    struct ms_objects objects = object_reader->objects;
    bool has_fields = is_in_c(object_reader, future);
    ms_object_list pairs = {0};
    if (has_fields)
        add_follower(object_reader, cache, ms_object_slot(objects, future, FUTURE_FIRST_CALLBACK),
                     futures, parents);
    ms_container_read(object_reader,
                      has_fields ? ms_object_slot(objects, future, FUTURE_MORE_CALLBACKS)
                                 : ms_attribute(object_reader, future, "_callbacks"),
                      CALLBACKS_MAX, &pairs);
    ms_vec_each(pair, &pairs)
        add_follower(object_reader, cache, ms_tuple_item(objects, *pair, 0), futures, parents);
    ms_vec_free(&pairs);
}

void ms_callback_cache_free(struct ms_callback_cache *cache)
{
    ms_map_free(&cache->is_from_asyncio);
}
