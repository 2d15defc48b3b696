#include "memspy/dump/examiner.h"

#include "memspy/dump/locals.h"
#include "memspy/sample/trace.h"

static struct ms_object_reader object_reader_of(struct ms_examiner *examiner)
{
    return (struct ms_object_reader){
        {&examiner->copy.reader, &examiner->sampled->python.runtime.layout}};
}

void ms_examiner_init(struct ms_examiner *examiner, struct ms_sampled_process *sampled,
                      struct ms_explanation *explanation, bool native)
{
    *examiner = (struct ms_examiner){sampled, explanation, .finder = {sampled}};
    ms_stack_copy_init(&examiner->stack, native);
    examiner->stack.keeps_wait_context = true;
    sampled->memory = ms_read_cache_begin(&examiner->copy, &sampled->process.reader);
    struct ms_object_reader object_reader = object_reader_of(examiner);
    if (explanation->has_tasks) {
        ms_task_finder_locate(&examiner->finder, &object_reader);
        ms_task_finder_search(&examiner->finder, &object_reader);
    }
    ms_object_reader_clear(&object_reader);
    ms_read_cache_begin(&examiner->copy, &sampled->process.reader);
}

void ms_examiner_deinit(struct ms_examiner *examiner)
{
    examiner->sampled->memory = &examiner->sampled->process.reader;
    ms_read_cache_free(&examiner->copy);
    ms_stack_copy_deinit(&examiner->stack);
    ms_task_finder_free(&examiner->finder);
    ms_found_tasks_free(&examiner->found);
}

static int take(struct ms_examiner *examiner, struct ms_watched_thread *thread,
                struct ms_error *err)
{
    thread->attempts = 0;
    return ms_stack_copy_take(&examiner->stack, thread, ms_thread_registers(thread),
                              &thread->view.call, true, err);
}

void ms_examiner_touch_thread(struct ms_examiner *examiner, struct ms_watched_thread *thread)
{
    struct ms_object_reader object_reader = object_reader_of(examiner);
    struct ms_python_stack *stack = &examiner->stack.python;
    struct ms_error ignored;
    ms_places places = {0};
    ms_locals locals = {0};
    if (take(examiner, thread, &ignored) == 0 &&
        ms_python_stack_finish(stack, &examiner->sampled->python.codes, object_reader.objects,
                               &ignored) == 0)
        ms_places_add_stack(&places, stack);
    if (examiner->explanation->has_locals)
        ms_locals_read(&object_reader, &places, &locals);
    ms_locals_free(&locals);
    ms_places_free(&places);
    ms_object_reader_clear(&object_reader);
}

void ms_examiner_touch_tasks(struct ms_examiner *examiner, bool all)
{
    struct ms_object_reader object_reader = object_reader_of(examiner);
    if (examiner->explanation->has_tasks)
        ms_tasks_touch(&examiner->finder, &object_reader, examiner->explanation->has_locals,
                       all ? &(ms_found_tasks){0} : &examiner->found);
    ms_object_reader_clear(&object_reader);
}

static void read_thread(struct ms_examiner *examiner, struct ms_object_reader *object_reader,
                        struct ms_watched_thread *thread)
{
    struct ms_explained_thread explained = {0};
    struct ms_reading reading = {0};
    struct ms_error problem;
    if (take(examiner, thread, &problem) < 0 ||
        ms_stack_copy_decode(&examiner->stack, thread, &reading, &problem) < 0)
        explained.sample.problem = ms_strdup(problem.text);
    else if (examiner->explanation->has_locals)
        ms_locals_read(object_reader, &reading.trace->wait_context->places, &explained.locals);
    ms_thread_update_name(thread, &examiner->stack.afterwards);
    explained.sample.state = reading.state | (thread->asleep ? 0 : MS_STATE_ACTIVE);
    explained.sample.gil = reading.gil;
    explained.sample.trace = reading.trace;
    explained.sample.thread = ms_thread_label_share(thread->label);
    ms_vec_push(&examiner->explanation->threads, explained);
}

void ms_examiner_read(struct ms_examiner *examiner)
{
    struct ms_object_reader object_reader = object_reader_of(examiner);
    ms_explanation_clear(examiner->explanation);
    ms_map_each(entry, &examiner->sampled->threads) {
        struct ms_watched_thread *thread = entry->pointer;
        if (thread->view.state != MS_TASK_GONE && thread->label)
            read_thread(examiner, &object_reader, thread);
    }
    if (examiner->explanation->has_tasks)
        ms_tasks_read(&examiner->finder, &object_reader, examiner->explanation, &examiner->found);
    ms_object_reader_clear(&object_reader);
}
