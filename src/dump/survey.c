#include "memspy/dump/survey.h"

#include <stdio.h>
#include <string.h>

#include "memspy/base/clock.h"
#include "memspy/base/shortage.h"
#include "memspy/python/greenlet.h"
#include "memspy/sample/trace.h"

/* The time of a long wait is sent in one sample. */
#define SAMPLE_WEIGHT (200 * MS_MILLISECOND)
#define LOCATING_INTERVAL (250 * MS_MILLISECOND)
/* The search for greenlets gets one part in this many of the time. */
#define SEARCH_SHARE 10
#define ATTEMPTS_MAX 4

struct followed {
    struct ms_found_task found;
    struct ms_thread_label *label;
    struct ms_trace *trace; /* NULL while it does not wait */
    uint64_t since;         /* the start of the time that no sample stands for */
};

struct ms_survey {
    struct ms_sampled_process *sampled;
    struct ms_process_label *process;
    uint64_t period;
    struct ms_task_finder finder;
    struct ms_read_cache bulk;
    struct ms_read_cache single;
    ms_guide guide;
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

struct ms_survey *ms_survey_open(struct ms_process_label *process, uint64_t period)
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
    struct ms_survey *survey = ms_alloc(sizeof(*survey));
    *survey = (struct ms_survey){sampled,
                                 ms_process_label_share(process),
                                 period,
                                 {sampled},
                                 .object_reader.objects.layout = &sampled->python.runtime.layout,
                                 .reader = {&survey->object_reader, &sampled->python.codes}};
    return survey;
}

static void send(const struct ms_survey *survey, struct followed *task, uint64_t now,
                 ms_samples *ret)
{
    uint64_t weight = now - task->since;
    if (task->trace && weight)
        ms_vec_push(ret, (struct ms_sample){
                             .time = task->since,
                             .weight = weight,
                             .ticks = MS_MAX(weight / survey->period, 1),
                             .state = MS_STATE_PYTHON,
                             .thread = ms_thread_label_share(task->label),
                             .trace = ms_trace_share(task->trace),
                         });
    task->since = now;
}

static void followed_destroy(struct followed *task)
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

/* A chain that has changed may have done so while it was read, and so has to be seen twice. */
static void read_task(struct ms_survey *survey, const struct ms_found_task *known,
                      struct ms_found_task *task)
{
    struct ms_reader *live = &survey->sampled->process.reader;
    struct ms_found_task earlier = {0};
    struct ms_error ignored;
    bool is_certain = false;
    for (int attempt = 0; attempt < ATTEMPTS_MAX && !is_certain; attempt++) {
        survey->object_reader.objects.reader =
            attempt ? ms_read_cache_begin(&survey->single, live) : &survey->bulk.reader;
        ms_places_free(&earlier.places);
        earlier = *task;
        task->places = (ms_places){0};
        bool is_read = ms_found_task_read(&survey->reader, task, &ignored) == 0;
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
static void relabel(struct ms_survey *survey, struct followed *task)
{
    ms_autofree char *name =
        ms_found_task_name(&survey->finder, &survey->object_reader, &task->found);
    if (task->label && strcmp(task->label->name, name) == 0)
        return;
    pid_t id = MS_FIRST_TASK_ID + survey->tasks_seen;
    survey->tasks_seen = (survey->tasks_seen + 1) % (INT32_MAX - MS_FIRST_TASK_ID);
    struct ms_thread_label model = {
        .serial = ms_label_serial(), .process = survey->process, .tid = id, .inner_tid = id};
    snprintf(model.kernel_name, sizeof(model.kernel_name), "%s",
             task->found.kind == MS_ASYNC_GREENLET ? "greenlet" : "task");
    ms_thread_label_release(task->label);
    task->label = ms_thread_label_create(&model, name);
}

/* Moves the task from those that were followed to @kept, unless it is over. */
static void follow(struct ms_survey *survey, struct ms_found_task found, uint64_t now,
                   struct ms_map *kept, ms_samples *ret)
{
    struct followed *task = ms_map_get(&survey->tasks, found.address) ?: ms_alloc(sizeof(*task));
    ms_map_remove(&survey->tasks, found.address);
    read_task(survey, &task->found, &found);
    if (is_same_wait(&task->found, &found)) {
        ms_places_free(&found.places);
    } else {
        send(survey, task, now, ret);
        ms_places_free(&task->found.places);
        ms_trace_release(task->trace);
        task->found = found;
        task->trace = found.places.count ? ms_trace_of_places(&found.places) : NULL;
        if (task->trace)
            relabel(survey, task);
    }
    bool goes_on = task->trace || found.state == MS_ASYNC_RUNNING ||
                   (task->label && found.kind == MS_ASYNC_GREENLET &&
                    ms_is_greenlet(survey->object_reader.objects, found.address));
    if (goes_on && !ms_map_find(kept, found.address))
        ms_map_put(kept, found.address)->pointer = task;
    else
        followed_destroy(task);
}

static void prepare(struct ms_survey *survey, uint64_t now)
{
    struct ms_sampled_process *sampled = survey->sampled;
    survey->object_reader.objects.reader =
        ms_read_cache_begin(&survey->single, &sampled->process.reader);
    if (now - survey->located_at >= LOCATING_INTERVAL) {
        ms_object_reader_clear(&survey->object_reader);
        ms_task_finder_locate(&survey->finder, &survey->object_reader);
        if (survey->finder.greenlets.count || !survey->located_at)
            ms_thread_names_read(&sampled->names, survey->object_reader.objects,
                                 &sampled->python.states);
        survey->located_at = now;
    }
    if (now >= survey->next_search) {
        uint64_t start = ms_now();
        ms_task_finder_search(&survey->finder, &survey->object_reader);
        survey->searched_at = now;
        survey->next_search =
            now + (survey->finder.greenlets.count ? (ms_now() - start) * SEARCH_SHARE
                                                  : LOCATING_INTERVAL);
    }
}

static void read_all(struct ms_survey *survey, uint64_t now, ms_samples *ret)
{
    struct ms_sampled_process *sampled = survey->sampled;
    struct ms_map kept = {0};
    prepare(survey, now);
    ms_read_cache_take(&survey->bulk, &sampled->process.reader, &survey->guide,
                       (struct ms_range){0});
    survey->object_reader.objects.reader = &survey->bulk.reader;
    ms_code_cache_begin_sample(&sampled->python.codes, 0, true);

    /* A list that changes while it is read can hide some, so those that are known count too. */
    survey->addresses.count = 0;
    ms_map_each(entry, &survey->tasks) {
        if (((struct followed *)entry->pointer)->found.kind == MS_ASYNC_TASK)
            ms_vec_push(&survey->addresses, entry->key);
    }
    ms_task_finder_list(&survey->finder, &survey->object_reader, &survey->addresses);
    ms_vec_each(address, &survey->addresses)
        follow(survey, (struct ms_found_task){*address, MS_ASYNC_TASK}, now, &kept, ret);
    ms_vec_each(address, &survey->finder.greenlets)
        follow(survey, (struct ms_found_task){*address, MS_ASYNC_GREENLET}, now, &kept, ret);
    ms_survey_rest(survey, now, ret);
    ms_map_free(&survey->tasks);
    survey->tasks = kept;
    ms_read_cache_teach(&survey->bulk, &survey->guide);
}

bool ms_survey_update(struct ms_survey *survey, uint64_t now, ms_samples *ret)
{
    struct ms_process *process = &survey->sampled->process;
    if (!ms_process_runs_same_program(process)) {
        ms_survey_rest(survey, now, ret);
        return false;
    }
    uint64_t cpu_time = ms_process_cpu_time(process);
    if (!cpu_time || cpu_time != survey->cpu_time)
        survey->changed_at = now;
    /* A process that has gone quiet is read until its last change has been searched for. */
    if (MS_MIN(survey->located_at, survey->searched_at) < survey->changed_at)
        read_all(survey, now, ret);
    survey->cpu_time = cpu_time;
    ms_map_each(entry, &survey->tasks) {
        struct followed *task = entry->pointer;
        if (now - task->since >= SAMPLE_WEIGHT)
            send(survey, task, now, ret);
    }
    return true;
}

void ms_survey_rest(struct ms_survey *survey, uint64_t now, ms_samples *ret)
{
    ms_map_each(entry, &survey->tasks) {
        send(survey, entry->pointer, now, ret);
        followed_destroy(entry->pointer);
    }
    ms_map_clear(&survey->tasks);
    survey->cpu_time = 0;
}

void ms_survey_close(struct ms_survey *survey)
{
    ms_map_each(entry, &survey->tasks)
        followed_destroy(entry->pointer);
    ms_map_free(&survey->tasks);
    ms_vec_free(&survey->addresses);
    ms_vec_free(&survey->guide);
    ms_python_stack_free(&survey->reader.stack);
    ms_object_reader_clear(&survey->object_reader);
    ms_read_cache_free(&survey->bulk);
    ms_read_cache_free(&survey->single);
    ms_task_finder_free(&survey->finder);
    ms_process_label_release(survey->process);
    ms_sampled_process_close(survey->sampled);
    free(survey);
}
