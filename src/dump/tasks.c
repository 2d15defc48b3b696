#include "memspy/dump/tasks.h"

#include <string.h>

#include "memspy/dump/locals.h"
#include "memspy/sample/trace.h"

/* The most links to follow, over all tasks together. Their number can grow quadratically. */
#define AWAITERS_MAX ((size_t)1 << 22)

struct task_reader {
    struct ms_task_finder *finder;
    struct ms_frame_reader frames;
    struct ms_explanation *explanation;
    ms_task_marks *marks;
    struct ms_map traces; /* by a hash of their entries; the tasks own them */
};

/* A coroutine that runs has its callees on its thread's stack. Returns that thread's id, or 0. */
static pid_t take_from_thread(const struct ms_explanation *explanation, ms_places *places)
{
    uint64_t frame = ms_vec_last(places)->frame;
    pid_t tid = 0;
    ms_vec_each(thread, &explanation->threads) {
        const struct ms_trace *trace = thread->sample.trace;
        for (size_t i = 0; trace && i < trace->wait_context->places.count; i++) {
            const struct ms_place *place = &trace->wait_context->places.items[i];
            if (tid)
                ms_places_add(places, *place);
            else if (place->frame == frame)
                tid = thread->sample.thread->tid;
        }
        if (tid)
            break;
    }
    return tid;
}

static bool is_trace_of(const struct ms_trace *trace, const ms_places *places)
{
    bool is_same = trace->count == places->count;
    for (size_t i = 0; is_same && i < places->count; i++)
        is_same = trace->entries[i].function->key == places->items[i].function->key &&
                  trace->entries[i].place == (uint64_t)places->items[i].line;
    return is_same;
}

/* Tasks that wait in the same place share a trace, which is then also named only once. */
static struct ms_trace *trace_of(struct task_reader *reader, const ms_places *places)
{
    uint64_t hash = 0;
    ms_vec_each(place, places)
        hash = ms_hash_pair(hash + place->function->key, (uint64_t)place->line);
    struct ms_map_entry *entry = ms_map_put(&reader->traces, hash);
    if (entry->pointer && is_trace_of(entry->pointer, places))
        return ms_trace_share(entry->pointer);
    return entry->pointer = ms_trace_of_places(places);
}

static struct ms_task_mark mark_of(const struct ms_found_task *found)
{
    struct ms_place innermost =
        found->places.count ? *ms_vec_last(&found->places) : (struct ms_place){0};
    return (struct ms_task_mark){.address = found->address,
                                 .name = found->name,
                                 .future = found->future,
                                 .frame = innermost.frame,
                                 .position = innermost.position,
                                 .kind = found->kind,
                                 .is_suspended =
                                     found->state == MS_ASYNC_SUSPENDED && found->places.count};
}

static void add_tasks(struct task_reader *reader, enum ms_async_kind kind,
                      const ms_object_list *addresses)
{
    struct ms_object_reader *object_reader = reader->frames.object_reader;
    uint64_t last_loop = 0;
    bool is_closed = false;
    ms_vec_each(address, addresses) {
        struct ms_found_task found = {.address = *address, .kind = kind};
        struct ms_explained_task task = {.kind = kind, .address = *address};
        struct ms_error problem;
        if (ms_found_task_read(&reader->frames, &found, &problem) < 0)
            task.problem = ms_strdup(problem.text);
        else if (!found.places.count)
            continue;
        else if (found.state == MS_ASYNC_RUNNING)
            task.tid = take_from_thread(reader->explanation, &found.places);
        task.loop = kind == MS_ASYNC_TASK ? ms_asyncio_loop_of(object_reader, *address) : 0;
        if (task.loop != last_loop)
            is_closed = ms_asyncio_loop_is_closed(object_reader, last_loop = task.loop);
        task.state = is_closed ? MS_ASYNC_ABANDONED : found.state;
        task.name = ms_found_task_name(reader->finder, object_reader, &found);
        task.places = found.places;
        task.trace = trace_of(reader, &task.places);
        if (reader->explanation->has_locals)
            ms_locals_read(object_reader, &task.places, &task.locals);
        ms_vec_push(&reader->explanation->tasks, task);
        ms_vec_push(reader->marks, mark_of(&found));
    }
}

static int in_reading_order(const void *left, const void *right)
{
    const struct ms_explained_task *a = left;
    const struct ms_explained_task *b = right;
    return MS_COMPARE(b->state == MS_ASYNC_RUNNING, a->state == MS_ASYNC_RUNNING)
               ?: MS_COMPARE(a->kind, b->kind)
               ?: strverscmp(a->name, b->name) ?: MS_COMPARE(a->address, b->address);
}

static const struct ms_task_mark *find_mark(const ms_task_marks *marks, uint64_t address)
{
    size_t count = ms_vec_count_up_to(marks, address);
    return count && marks->items[count - 1].address == address ? &marks->items[count - 1] : NULL;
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
static bool find_awaiters(struct ms_object_reader *object_reader, ms_explained_tasks *all,
                          const ms_task_marks *marks)
{
    struct ms_callback_cache callbacks = {0};
    links waiters = {0};
    links tasks = {0};
    struct ms_map last_seen_by = {0};
    ms_object_list futures = {0};
    ms_object_list parents = {0};
    ms_object_list awaiters = {0};
    size_t links_left = AWAITERS_MAX;
    for (size_t i = 0; i < all->count; i++) {
        uint64_t future = find_mark(marks, all->items[i].address)->future;
        ms_vec_push(&tasks, (struct link){all->items[i].address, i});
        if (future)
            ms_vec_push(&waiters, (struct link){future, i});
    }
    ms_vec_sort(&waiters, by_object_then_task);
    ms_vec_sort(&tasks, by_object_then_task);
    /* In order of address, neighbours share the pages that are read. */
    ms_vec_each(link, &tasks) {
        struct ms_explained_task *task = &all->items[link->task];
        futures.count = parents.count = awaiters.count = 0;
        if (task->kind == MS_ASYNC_TASK && links_left)
            ms_vec_push(&futures, task->address);
        for (size_t i = 0; i < MS_MIN(futures.count, links_left); i++) {
            struct ms_map_entry *visit = ms_map_put(&last_seen_by, futures.items[i]);
            if (visit->pointer == task)
                continue;
            visit->pointer = task;
            add_linked(&waiters, futures.items[i], &awaiters);
            ms_asyncio_followers(object_reader, &callbacks, futures.items[i], &futures, &parents);
        }
        ms_vec_each(parent, &parents)
            add_linked(&tasks, *parent, &awaiters);
        ms_objects_sort_distinct(&awaiters);
        ms_vec_each(awaiter, &awaiters)
            ms_vec_push(&task->awaited_by, (uint32_t)*awaiter);
        links_left -= MS_MIN(links_left, futures.count + awaiters.count);
    }
    ms_callback_cache_free(&callbacks);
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
                      ms_task_marks *marks)
{
    struct task_reader reader = {
        .finder = finder,
        .frames = {.object_reader = object_reader, .codes = &finder->sampled->python.codes},
        .explanation = explanation,
        .marks = marks};
    ms_code_cache_begin_sample(reader.frames.codes, 0, true);
    add_tasks(&reader, MS_ASYNC_TASK, &addresses[MS_ASYNC_TASK]);
    add_tasks(&reader, MS_ASYNC_GREENLET, &addresses[MS_ASYNC_GREENLET]);
    ms_vec_sort(&explanation->tasks, in_reading_order);
    ms_vec_sort(marks, ms_compare_keys);
    if (!find_awaiters(object_reader, &explanation->tasks, marks))
        ms_vec_push(&explanation->notes,
                    ms_strdup("Tasks await each other in too many ways to list them all."));
    ms_map_free(&reader.traces);
    ms_python_stack_free(&reader.frames.stack);
}

void ms_tasks_read(struct ms_task_finder *finder, struct ms_object_reader *object_reader,
                   struct ms_explanation *explanation, ms_task_marks *marks)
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
    marks->count = 0;
    read_some(finder, object_reader, addresses, explanation, marks);
    ms_vec_free(&addresses[MS_ASYNC_TASK]);
}

/* Whether a task seems to be as @marks has it. A wrong yes costs only another pause. */
static bool seems_unchanged(struct ms_object_reader *object_reader, const ms_task_marks *marks,
                            uint64_t address)
{
    const struct ms_task_mark *mark = find_mark(marks, address);
    struct ms_asyncio_task now;
    if (!mark || !mark->is_suspended)
        return false;
    ms_places innermost = {&(struct ms_place){.frame = mark->frame, .position = mark->position}, 1};
    return mark->kind == MS_ASYNC_GREENLET
               ? ms_places_are_unchanged(&innermost, object_reader->objects)
               : ms_asyncio_read_task(object_reader, address, &now) && now.future == mark->future &&
                     now.name == mark->name;
}

void ms_tasks_touch(struct ms_task_finder *finder, struct ms_object_reader *object_reader,
                    bool with_locals, const ms_task_marks *marks)
{
    struct ms_explanation scratch = {.has_locals = with_locals};
    ms_task_marks scratch_marks = {0};
    ms_object_list tasks = {0};
    ms_object_list changed[2] = {0};
    ms_asyncio_list_tasks(&finder->lists, object_reader, &finder->sampled->python.states, &tasks);
    ms_vec_each(address, &tasks) {
        if (!seems_unchanged(object_reader, marks, *address))
            ms_vec_push(&changed[MS_ASYNC_TASK], *address);
    }
    ms_vec_each(address, &finder->greenlets) {
        if (!seems_unchanged(object_reader, marks, *address))
            ms_vec_push(&changed[MS_ASYNC_GREENLET], *address);
    }
    read_some(finder, object_reader, changed, &scratch, &scratch_marks);
    ms_explanation_free(&scratch);
    ms_vec_free(&scratch_marks);
    ms_vec_free(&tasks);
    ms_vec_free(&changed[MS_ASYNC_TASK]);
    ms_vec_free(&changed[MS_ASYNC_GREENLET]);
}
