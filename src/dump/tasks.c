#include "memspy/dump/tasks.h"

#include <string.h>

#include "memspy/dump/locals.h"
#include "memspy/sample/trace.h"

/* The most links to follow, over all tasks together. Their number can grow quadratically. */
#define AWAITERS_MAX ((size_t)1 << 22)

struct entry {
    struct ms_found_task found;
    struct ms_explained_task task;
};

typedef MS_VEC(struct entry) entries;

/* A coroutine that runs has its callees on its thread's stack. */
static void take_from_thread(const struct ms_explanation *explanation, struct entry *entry)
{
    ms_places *places = &entry->found.places;
    uint64_t frame = ms_vec_last(places)->frame;
    ms_vec_each(thread, &explanation->threads) {
        const struct ms_trace *trace = thread->sample.trace;
        for (size_t i = 0; trace && i < trace->wait_context->places.count; i++) {
            const struct ms_place *place = &trace->wait_context->places.items[i];
            if (entry->task.tid)
                ms_places_add(places, *place);
            else if (place->frame == frame)
                entry->task.tid = thread->sample.thread->tid;
        }
        if (entry->task.tid)
            return;
    }
}

static void add_entries(struct ms_task_finder *finder, struct ms_frame_reader *reader,
                        const struct ms_explanation *explanation, enum ms_async_kind kind,
                        const ms_object_list *addresses, entries *ret)
{
    uint64_t last_loop = 0;
    bool is_closed = false;
    ms_vec_each(address, addresses) {
        struct entry entry = {.found = {.address = *address, .kind = kind},
                              .task = {.kind = kind, .address = *address}};
        struct ms_error problem;
        if (ms_found_task_read(reader, &entry.found, &problem) < 0)
            entry.task.problem = ms_strdup(problem.text);
        else if (!entry.found.places.count)
            continue;
        else if (entry.found.state == MS_ASYNC_RUNNING)
            take_from_thread(explanation, &entry);
        uint64_t loop =
            kind == MS_ASYNC_TASK ? ms_asyncio_loop_of(reader->object_reader, *address) : 0;
        if (loop != last_loop)
            is_closed = ms_asyncio_loop_is_closed(reader->object_reader, last_loop = loop);
        entry.task.loop = loop;
        ms_vec_each(place, &entry.found.places)
            ms_places_add(&entry.task.places, *place);
        entry.task.state = is_closed ? MS_ASYNC_ABANDONED : entry.found.state;
        entry.task.name = ms_found_task_name(finder, reader->object_reader, &entry.found);
        entry.task.trace = ms_trace_of_places(&entry.found.places);
        if (explanation->has_locals)
            ms_locals_read(reader->object_reader, &entry.found.places, &entry.task.locals);
        ms_vec_push(ret, entry);
    }
}

static int in_reading_order(const void *left, const void *right)
{
    const struct ms_explained_task *a = &((const struct entry *)left)->task;
    const struct ms_explained_task *b = &((const struct entry *)right)->task;
    return MS_COMPARE(b->state == MS_ASYNC_RUNNING, a->state == MS_ASYNC_RUNNING)
               ?: MS_COMPARE(a->kind, b->kind)
               ?: strverscmp(a->name, b->name) ?: MS_COMPARE(a->address, b->address);
}

struct link {
    uint64_t object; /* first, for searching */
    uint64_t task;
};

typedef MS_VEC(struct link) links;

static int by_object_then_task(const void *left, const void *right)
{
    return ms_compare_keys(left, right)
               ?: MS_COMPARE(((const struct link *)left)->task, ((const struct link *)right)->task);
}

static void add_linked(const links *table, uint64_t object, ms_object_list *ret)
{
    for (size_t i = ms_vec_count_up_to(table, object - 1);
         i < table->count && table->items[i].object == object; i++)
        ms_vec_push(ret, table->items[i].task);
}

/*
 * Fills each task's @awaited_by with those that wait for it, or for a future that its end would
 * complete. Returns false if there were too many to list.
 */
static bool find_awaiters(struct ms_object_reader *object_reader, entries *all)
{
    links waiters = {0};
    links tasks = {0};
    struct ms_map last_seen_by = {0};
    ms_object_list futures = {0};
    ms_object_list parents = {0};
    ms_object_list awaiters = {0};
    size_t links_left = AWAITERS_MAX;
    for (size_t i = 0; i < all->count; i++) {
        ms_vec_push(&tasks, (struct link){all->items[i].found.address, i});
        if (all->items[i].found.future)
            ms_vec_push(&waiters, (struct link){all->items[i].found.future, i});
    }
    ms_vec_sort(&waiters, by_object_then_task);
    ms_vec_sort(&tasks, by_object_then_task);
    ms_vec_each(entry, all) {
        futures.count = parents.count = awaiters.count = 0;
        if (entry->task.kind == MS_ASYNC_TASK && links_left)
            ms_vec_push(&futures, entry->task.address);
        for (size_t i = 0; i < MS_MIN(futures.count, links_left); i++) {
            struct ms_map_entry *visit = ms_map_put(&last_seen_by, futures.items[i]);
            if (visit->pointer == entry)
                continue;
            visit->pointer = entry;
            add_linked(&waiters, futures.items[i], &awaiters);
            ms_asyncio_followers(object_reader, futures.items[i], &futures, &parents);
        }
        ms_vec_each(parent, &parents)
            add_linked(&tasks, *parent, &awaiters);
        ms_objects_sort_distinct(&awaiters);
        ms_vec_each(awaiter, &awaiters)
            ms_vec_push(&entry->task.awaited_by, (uint32_t)*awaiter);
        links_left -= MS_MIN(links_left, futures.count + awaiters.count);
    }
    ms_vec_free(&waiters);
    ms_vec_free(&tasks);
    ms_map_free(&last_seen_by);
    ms_vec_free(&futures);
    ms_vec_free(&parents);
    ms_vec_free(&awaiters);
    return links_left;
}

static void read_some(struct ms_task_finder *finder, struct ms_object_reader *object_reader,
                      const ms_object_list addresses[2], struct ms_explanation *explanation,
                      ms_found_tasks *found)
{
    struct ms_frame_reader reader = {.object_reader = object_reader,
                                     .codes = &finder->sampled->python.codes};
    entries all = {0};
    ms_code_cache_begin_sample(reader.codes, 0, true);
    add_entries(finder, &reader, explanation, MS_ASYNC_TASK, &addresses[MS_ASYNC_TASK], &all);
    add_entries(finder, &reader, explanation, MS_ASYNC_GREENLET, &addresses[MS_ASYNC_GREENLET],
                &all);
    ms_vec_sort(&all, in_reading_order);
    if (!find_awaiters(object_reader, &all))
        ms_vec_push(&explanation->notes,
                    ms_strdup("Tasks await each other in too many ways to list them all."));
    ms_vec_each(entry, &all) {
        ms_vec_push(&explanation->tasks, entry->task);
        ms_vec_push(found, entry->found);
    }
    ms_vec_sort(found, ms_compare_keys);
    ms_vec_free(&all);
    ms_python_stack_free(&reader.stack);
}

void ms_tasks_read(struct ms_task_finder *finder, struct ms_object_reader *object_reader,
                   struct ms_explanation *explanation, ms_found_tasks *found)
{
    ms_object_list addresses[] = {[MS_ASYNC_GREENLET] = finder->greenlets};
    if (!ms_task_finder_list(finder, object_reader, &addresses[MS_ASYNC_TASK]))
        ms_vec_push(
            &explanation->notes,
            ms_strdup("asyncio's list of tasks could not be read whole, so some may be missing."));
    if (finder->lacks_greenlets)
        ms_vec_push(
            &explanation->notes,
            ms_strdup("greenlet is loaded, but no greenlet was found. memspy reads those of "
                      "greenlet 2 and 3."));
    ms_found_tasks_free(found);
    read_some(finder, object_reader, addresses, explanation, found);
    ms_vec_free(&addresses[MS_ASYNC_TASK]);
}

/* Whether a task seems to be as @found has it. A wrong yes costs only another pause. */
static bool seems_unchanged(struct ms_object_reader *object_reader, const ms_found_tasks *found,
                            uint64_t address)
{
    size_t count = ms_vec_count_up_to(found, address);
    const struct ms_found_task *task = count ? &found->items[count - 1] : NULL;
    struct ms_asyncio_task now;
    if (!task || task->address != address || task->state != MS_ASYNC_SUSPENDED ||
        !task->places.count)
        return false;
    ms_places innermost = {ms_vec_last(&task->places), 1};
    return task->kind == MS_ASYNC_GREENLET
               ? ms_places_are_unchanged(&innermost, object_reader->objects)
               : ms_asyncio_read_task(object_reader, address, &now) && now.future == task->future &&
                     now.name == task->name;
}

void ms_tasks_touch(struct ms_task_finder *finder, struct ms_object_reader *object_reader,
                    bool with_locals, const ms_found_tasks *found)
{
    struct ms_explanation scratch = {.has_locals = with_locals};
    ms_found_tasks scratch_tasks = {0};
    ms_object_list tasks = {0};
    ms_object_list changed[2] = {0};
    ms_asyncio_list_tasks(&finder->lists, object_reader, &finder->sampled->python.states, &tasks);
    ms_vec_each(address, &tasks) {
        if (!seems_unchanged(object_reader, found, *address))
            ms_vec_push(&changed[MS_ASYNC_TASK], *address);
    }
    ms_vec_each(address, &finder->greenlets) {
        if (!seems_unchanged(object_reader, found, *address))
            ms_vec_push(&changed[MS_ASYNC_GREENLET], *address);
    }
    read_some(finder, object_reader, changed, &scratch, &scratch_tasks);
    ms_explanation_free(&scratch);
    ms_found_tasks_free(&scratch_tasks);
    ms_vec_free(&tasks);
    ms_vec_free(&changed[MS_ASYNC_TASK]);
    ms_vec_free(&changed[MS_ASYNC_GREENLET]);
}

void ms_found_tasks_free(ms_found_tasks *found)
{
    ms_vec_each(task, found)
        ms_places_free(&task->places);
    ms_vec_free(found);
}
