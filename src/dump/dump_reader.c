#include "memspy/dump/dump_reader.h"

#include "memspy/dump/locals.h"
#include "memspy/sample/trace.h"

/*
 * The pages to keep while the process is not paused (32 MiB). Tasks are read in order of address,
 * so one seldom needs the pages of a much earlier one.
 */
#define WINDOW_PAGES 8192
/* The most attempts to read a thread that runs meanwhile. */
#define ATTEMPTS_MAX 32

static struct ms_object_reader object_reader_of(struct ms_dump_reader *dump_reader)
{
    return (struct ms_object_reader){
        .objects = {.reader = &dump_reader->copy.reader,
                    .layout = &dump_reader->sampled->python.runtime.layout}};
}

void ms_dump_reader_init(struct ms_dump_reader *dump_reader, struct ms_sampled_process *sampled,
                         struct ms_explanation *explanation, bool native)
{
    *dump_reader = (struct ms_dump_reader){
        .sampled = sampled, .explanation = explanation, .finder = {.sampled = sampled}};
    ms_stack_copy_init(&dump_reader->stack, native);
    dump_reader->stack.keeps_wait_context = true;
    dump_reader->copy.window = WINDOW_PAGES;
    sampled->memory = ms_read_cache_begin(&dump_reader->copy, &sampled->process.reader);
    struct ms_object_reader object_reader = object_reader_of(dump_reader);
    if (explanation->has_tasks) {
        ms_task_finder_locate(&dump_reader->finder, &object_reader);
        ms_task_finder_search(&dump_reader->finder, &object_reader);
    }
    ms_object_reader_clear(&object_reader);
    ms_read_cache_begin(&dump_reader->copy, &sampled->process.reader);
}

void ms_dump_reader_deinit(struct ms_dump_reader *dump_reader)
{
    dump_reader->sampled->memory = &dump_reader->sampled->process.reader;
    ms_read_cache_free(&dump_reader->copy);
    ms_stack_copy_deinit(&dump_reader->stack);
    ms_task_finder_free(&dump_reader->finder);
    ms_vec_free(&dump_reader->marks);
}

static int copy_stack(struct ms_dump_reader *dump_reader, struct ms_sampled_thread *thread,
                      struct ms_error *err)
{
    thread->attempts = 0;
    return ms_stack_copy_take(&dump_reader->stack, thread, ms_thread_registers(thread),
                              &thread->view.call, true, err);
}

void ms_dump_reader_touch_thread(struct ms_dump_reader *dump_reader,
                                 struct ms_sampled_thread *thread)
{
    struct ms_object_reader object_reader = object_reader_of(dump_reader);
    struct ms_python_stack *stack = &dump_reader->stack.python;
    struct ms_error ignored;
    ms_places places = {0};
    ms_locals locals = {0};
    if (copy_stack(dump_reader, thread, &ignored) == 0 &&
        ms_python_stack_finish(stack, &dump_reader->sampled->python.codes, object_reader.objects,
                               &ignored) == 0)
        ms_places_add_stack(&places, stack);
    if (dump_reader->explanation->has_locals)
        ms_locals_read(&object_reader, &places, &locals);
    ms_locals_free(&locals);
    ms_places_free(&places);
    ms_object_reader_clear(&object_reader);
}

void ms_dump_reader_touch_tasks(struct ms_dump_reader *dump_reader, bool all)
{
    struct ms_object_reader object_reader = object_reader_of(dump_reader);
    if (dump_reader->explanation->has_tasks)
        ms_tasks_touch(&dump_reader->finder, &object_reader, dump_reader->explanation->has_locals,
                       all ? &(ms_task_marks){0} : &dump_reader->marks);
    ms_object_reader_clear(&object_reader);
}

static int read_stack(struct ms_dump_reader *dump_reader, struct ms_sampled_thread *thread,
                      struct ms_reading *ret, struct ms_error *err)
{
    if (copy_stack(dump_reader, thread, err) < 0)
        return -1;
    return ms_stack_copy_decode(&dump_reader->stack, thread, ret, err);
}

/*
 * Reads a thread that no pause will hold. Each further attempt starts from one fresh copy of the
 * pages that those before it needed, since pages that are fetched one by one seldom fit together.
 */
static int read_moving_stack(struct ms_dump_reader *dump_reader, struct ms_sampled_thread *thread,
                             struct ms_reading *ret, struct ms_error *err)
{
    struct ms_moving_stack moving = {.may_trim = true};
    dump_reader->stack.moving = thread->asleep ? NULL : &moving;
    int result = read_stack(dump_reader, thread, ret, err);
    for (int attempts = 1; result < 0 && attempts < ATTEMPTS_MAX; attempts++) {
        ms_read_cache_update_prefetch(&dump_reader->stack.cache, &thread->prefetch);
        ms_read_cache_begin(&dump_reader->copy, &dump_reader->sampled->process.reader);
        result = read_stack(dump_reader, thread, ret, err);
    }
    dump_reader->stack.moving = NULL;
    return result;
}

static void read_thread(struct ms_dump_reader *dump_reader, struct ms_object_reader *object_reader,
                        struct ms_sampled_thread *thread)
{
    struct ms_explained_thread explained = {0};
    struct ms_reading reading = {0};
    struct ms_error problem;
    if ((dump_reader->never_pauses ? read_moving_stack : read_stack)(dump_reader, thread, &reading,
                                                                     &problem) < 0)
        explained.sample.problem = ms_strdup(problem.text);
    else if (dump_reader->explanation->has_locals)
        ms_locals_read(object_reader, &reading.trace->wait_context->places, &explained.locals);
    ms_thread_update_name(thread, &dump_reader->stack.afterwards);
    explained.sample.state = reading.state | (thread->asleep ? 0 : MS_STATE_ACTIVE);
    explained.sample.gil = reading.gil;
    explained.sample.trace = reading.trace;
    explained.sample.thread = ms_thread_label_share(thread->label);
    ms_vec_push(&dump_reader->explanation->threads, explained);
}

void ms_dump_reader_read(struct ms_dump_reader *dump_reader)
{
    struct ms_object_reader object_reader = object_reader_of(dump_reader);
    ms_explanation_clear(dump_reader->explanation);
    ms_map_each(entry, &dump_reader->sampled->threads) {
        struct ms_sampled_thread *thread = entry->pointer;
        if (thread->view.state != MS_TASK_GONE && thread->label)
            read_thread(dump_reader, &object_reader, thread);
    }
    if (dump_reader->explanation->has_tasks)
        ms_tasks_read(&dump_reader->finder, &object_reader, dump_reader->explanation,
                      &dump_reader->marks);
    ms_object_reader_clear(&object_reader);
}
