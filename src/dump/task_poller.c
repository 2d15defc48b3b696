#include "memspy/dump/task_poller.h"

#include <stdio.h>
#include <string.h>

#include "memspy/base/clock.h"
#include "memspy/base/shortage.h"
#include "memspy/python/greenlet.h"
#include "memspy/sample/trace.h"

/* A wait that goes on is emitted as one sample for each such length of time. */
#define SAMPLE_WEIGHT (200 * MS_MILLISECOND)
/* How often to look again for asyncio's task lists, and for greenlets while none is known. */
#define LOCATING_INTERVAL (250 * MS_MILLISECOND)
/* The scan for greenlets takes at most one part in this many of the time. */
#define SEARCH_SHARE 10
/* The most reads of one task in one update. If no two agree, it gets no stack for that time. */
#define ATTEMPTS_MAX 4

struct polled_task {
    struct ms_found_task found;
    struct ms_thread_label *label;
    struct ms_trace *trace; /* NULL while it does not wait */
    uint64_t since;         /* the start of the time that is in no sample yet */
};

struct ms_task_poller {
    struct ms_sampled_process *sampled;
    struct ms_process_label *process;
    uint64_t period;
    struct ms_task_finder finder;
    struct ms_read_cache bulk;   /* prefetched, for the first read of every task */
    struct ms_read_cache single; /* for fresh reads */
    ms_prefetch_list prefetch;
    struct ms_object_reader object_reader;
    struct ms_frame_reader reader;
    struct ms_map tasks; /* by address */
    ms_object_list addresses;
    pid_t tasks_seen;
    uint64_t cpu_time;
    uint64_t changed_at;
    uint64_t located_at;
    uint64_t searched_at;
    uint64_t next_search;
};

struct ms_task_poller *ms_task_poller_open(struct ms_process_label *process, uint64_t period)
{
    struct ms_sampled_process *sampled;
    struct ms_error ignored;
    if (ms_shortage_of_fds() ||
        ms_sampled_process_open(process->pid, false, &sampled, &ignored) < 0)
        return NULL;
    if (!ms_sampled_process_find_python(sampled)) {
        ms_sampled_process_close(sampled);
        return NULL;
    }
    struct ms_task_poller *poller = ms_alloc(sizeof(*poller));
    *poller = (struct ms_task_poller){
        .sampled = sampled,
        .process = ms_process_label_share(process),
        .period = period,
        .finder = {.sampled = sampled},
        .object_reader.objects.layout = &sampled->python.runtime.layout,
        .reader = {.object_reader = &poller->object_reader, .codes = &sampled->python.codes}};
    return poller;
}

static void emit_sample(const struct ms_task_poller *poller, struct polled_task *task, uint64_t now,
                        ms_samples *ret)
{
    uint64_t weight = now - task->since;
    if (task->trace && weight)
        ms_vec_push(ret, (struct ms_sample){
                             .time = task->since,
                             .weight = weight,
                             .ticks = MS_MAX(weight / poller->period, 1),
                             .state = MS_STATE_PYTHON,
                             .thread = ms_thread_label_share(task->label),
                             .trace = ms_trace_share(task->trace),
                         });
    task->since = now;
}

static void polled_task_destroy(struct polled_task *task)
{
    ms_places_free(&task->found.places);
    ms_thread_label_release(task->label);
    ms_trace_release(task->trace);
    free(task);
}

static bool is_same_wait(const struct ms_found_task *a, const struct ms_found_task *b)
{
    bool same = a->places.count == b->places.count && a->name == b->name;
    for (size_t i = 0; same && i < a->places.count; i++)
        same = a->places.items[i].position == b->places.items[i].position &&
               a->places.items[i].function->key == b->places.items[i].function->key;
    return same;
}

/*
 * Reads @task. A chain that differs from @known may have changed mid-read, so it must be seen
 * twice.
 */
static void read_task(struct ms_task_poller *poller, const struct ms_found_task *known,
                      struct ms_found_task *task)
{
    struct ms_reader *live = &poller->sampled->process.reader;
    struct ms_found_task earlier = {0};
    struct ms_error ignored;
    bool is_certain = false;
    for (int attempt = 0; attempt < ATTEMPTS_MAX && !is_certain; attempt++) {
        poller->object_reader.objects.reader =
            attempt ? ms_read_cache_begin(&poller->single, live) : &poller->bulk.reader;
        ms_places_free(&earlier.places);
        earlier = *task;
        task->places = (ms_places){0};
        bool is_read = ms_found_task_read(&poller->reader, task, &ignored) == 0;
        if (!is_read || task->state == MS_ASYNC_RUNNING)
            ms_places_free(&task->places);
        is_certain =
            is_read && (!task->places.count || is_same_wait(task, attempt ? &earlier : known));
    }
    ms_places_free(&earlier.places);
    if (!is_certain)
        ms_places_free(&task->places);
}

/* Tasks appear as threads, with ids that the kernel never gives. */
static void relabel(struct ms_task_poller *poller, struct polled_task *task)
{
    ms_autofree char *name =
        ms_found_task_name(&poller->finder, &poller->object_reader, &task->found);
    if (task->label && strcmp(task->label->name, name) == 0)
        return;
    pid_t id = MS_FIRST_TASK_ID + poller->tasks_seen;
    poller->tasks_seen = (poller->tasks_seen + 1) % (INT32_MAX - MS_FIRST_TASK_ID);
    struct ms_thread_label model = {
        .serial = ms_label_serial(), .process = poller->process, .tid = id, .inner_tid = id};
    snprintf(model.kernel_name, sizeof(model.kernel_name), "%s",
             task->found.kind == MS_ASYNC_GREENLET ? "greenlet" : "task");
    ms_thread_label_release(task->label);
    task->label = ms_thread_label_create(&model, name);
}

/* Reads a task again, and moves it from the poller's map to @kept, unless it has finished. */
static void poll_task(struct ms_task_poller *poller, struct ms_found_task found, uint64_t now,
                      struct ms_map *kept, ms_samples *ret)
{
    struct polled_task *task = ms_map_get(&poller->tasks, found.address) ?: ms_alloc(sizeof(*task));
    ms_map_remove(&poller->tasks, found.address);
    read_task(poller, &task->found, &found);
    if (is_same_wait(&task->found, &found)) {
        ms_places_free(&found.places);
    } else {
        emit_sample(poller, task, now, ret);
        ms_places_free(&task->found.places);
        ms_trace_release(task->trace);
        task->found = found;
        task->trace = found.places.count ? ms_trace_of_places(&found.places) : NULL;
        if (task->trace)
            relabel(poller, task);
    }
    bool goes_on = task->trace || found.state == MS_ASYNC_RUNNING ||
                   (task->label && found.kind == MS_ASYNC_GREENLET &&
                    ms_is_greenlet(poller->object_reader.objects, found.address));
    if (goes_on && !ms_map_find(kept, found.address))
        ms_map_put(kept, found.address)->pointer = task;
    else
        polled_task_destroy(task);
}

static void prepare(struct ms_task_poller *poller, uint64_t now)
{
    struct ms_sampled_process *sampled = poller->sampled;
    poller->object_reader.objects.reader =
        ms_read_cache_begin(&poller->single, &sampled->process.reader);
    if (now - poller->located_at >= LOCATING_INTERVAL) {
        ms_object_reader_clear(&poller->object_reader);
        ms_task_finder_locate(&poller->finder, &poller->object_reader);
        if (poller->finder.greenlets.count || !poller->located_at)
            ms_thread_names_read(&sampled->names, poller->object_reader.objects,
                                 &sampled->python.states);
        poller->located_at = now;
    }
    if (now >= poller->next_search) {
        uint64_t cpu_time = ms_own_cpu_time();
        ms_task_finder_search(&poller->finder, &poller->object_reader);
        poller->searched_at = now;
        poller->next_search =
            now + (poller->finder.greenlets.count ? (ms_own_cpu_time() - cpu_time) * SEARCH_SHARE
                                                  : LOCATING_INTERVAL);
    }
}

static void read_all(struct ms_task_poller *poller, uint64_t now, ms_samples *ret)
{
    struct ms_sampled_process *sampled = poller->sampled;
    struct ms_map kept = {0};
    prepare(poller, now);
    ms_read_cache_take(&poller->bulk, &sampled->process.reader, &poller->prefetch,
                       (struct ms_range){0});
    poller->object_reader.objects.reader = &poller->bulk.reader;
    ms_code_cache_begin_sample(&sampled->python.codes, 0, true);

    /* A list that changes while it is read can hide tasks, so known ones are read too. */
    poller->addresses.count = 0;
    ms_map_each(entry, &poller->tasks) {
        if (((struct polled_task *)entry->pointer)->found.kind == MS_ASYNC_TASK)
            ms_vec_push(&poller->addresses, entry->key);
    }
    ms_task_finder_list(&poller->finder, &poller->object_reader, &poller->addresses);
    ms_vec_each(address, &poller->addresses)
        poll_task(poller, (struct ms_found_task){.address = *address, .kind = MS_ASYNC_TASK}, now,
                  &kept, ret);
    ms_vec_each(address, &poller->finder.greenlets)
        poll_task(poller, (struct ms_found_task){.address = *address, .kind = MS_ASYNC_GREENLET},
                  now, &kept, ret);
    ms_task_poller_flush(poller, now, ret);
    ms_map_free(&poller->tasks);
    poller->tasks = kept;
    ms_read_cache_update_prefetch(&poller->bulk, &poller->prefetch);
}

bool ms_task_poller_update(struct ms_task_poller *poller, uint64_t now, ms_samples *ret)
{
    struct ms_process *process = &poller->sampled->process;
    if (!ms_process_runs_same_program(process)) {
        ms_task_poller_flush(poller, now, ret);
        return false;
    }
    uint64_t cpu_time = ms_process_cpu_time(process);
    if (!cpu_time || cpu_time != poller->cpu_time)
        poller->changed_at = now;
    /* An idle process is read only until tasks have been searched for since it last ran. */
    if (MS_MIN(poller->located_at, poller->searched_at) < poller->changed_at)
        read_all(poller, now, ret);
    poller->cpu_time = cpu_time;
    ms_map_each(entry, &poller->tasks) {
        struct polled_task *task = entry->pointer;
        if (now - task->since >= SAMPLE_WEIGHT)
            emit_sample(poller, task, now, ret);
    }
    return true;
}

void ms_task_poller_flush(struct ms_task_poller *poller, uint64_t now, ms_samples *ret)
{
    ms_map_each(entry, &poller->tasks) {
        emit_sample(poller, entry->pointer, now, ret);
        polled_task_destroy(entry->pointer);
    }
    ms_map_clear(&poller->tasks);
    poller->cpu_time = 0;
}

void ms_task_poller_close(struct ms_task_poller *poller)
{
    ms_map_each(entry, &poller->tasks)
        polled_task_destroy(entry->pointer);
    ms_map_free(&poller->tasks);
    ms_vec_free(&poller->addresses);
    ms_vec_free(&poller->prefetch);
    ms_python_stack_free(&poller->reader.stack);
    ms_object_reader_clear(&poller->object_reader);
    ms_read_cache_free(&poller->bulk);
    ms_read_cache_free(&poller->single);
    ms_task_finder_free(&poller->finder);
    ms_process_label_release(poller->process);
    ms_sampled_process_close(poller->sampled);
    free(poller);
}
