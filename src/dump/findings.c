#include "memspy/dump/findings.h"
#include "memspy/sample/trace.h"
#include "memspy/target/call.h"

static int by_tid(const void *left, const void *right)
{
    return MS_COMPARE(((const struct ms_explained_thread *)left)->sample.thread->tid,
                      ((const struct ms_explained_thread *)right)->sample.thread->tid);
}

const struct ms_explained_thread *ms_blocker_of(const struct ms_explanation *explanation,
                                                const struct ms_explained_thread *thread)
{
    return thread->wait.has_timeout || thread->wait.may_be_handoff
               ? NULL
               : ms_explained_thread(explanation, thread->wait.owner);
}

const ms_places *ms_places_of(const struct ms_explained_thread *thread)
{
    static const ms_places none;
    const struct ms_trace *trace = thread->sample.trace;
    return trace && trace->wait_context ? &trace->wait_context->places : &none;
}

size_t ms_first_own_place(const ms_places *places)
{
    const struct ms_place *start = ms_places_find(places, "_bootstrap", "/process.py");
    return start ? (size_t)(start - places->items) : 0;
}

bool ms_is_in_concurrency_module(const struct ms_place *place)
{
    const char *file = place->function->file;
    return strstr(file, "/multiprocessing/") || strstr(file, "/threading.py") ||
           strstr(file, "/subprocess.py");
}

void ms_explanation_sort(struct ms_explanation *explanation)
{
    ms_vec_sort(&explanation->threads, by_tid);
}

const struct ms_explained_thread *ms_explained_thread(const struct ms_explanation *explanation,
                                                      pid_t tid)
{
    struct ms_explained_thread key = {.sample.thread = &(struct ms_thread_label){.tid = tid}};
    return tid && explanation->threads.count
               ? bsearch(&key, explanation->threads.items, explanation->threads.count, sizeof(key),
                         by_tid)
               : NULL;
}

void ms_hang_free(struct ms_hang *hang)
{
    ms_vec_each(step, &hang->steps) {
        ms_vec_each(frame, &step->frames) {
            free(frame->function);
            free(frame->file);
        }
        ms_vec_free(&step->frames);
        free(step->thread_name);
        free(step->program);
        free(step->object);
    }
    ms_vec_free(&hang->steps);
}

void ms_wait_clear(struct ms_wait *wait)
{
    ms_call_description_free(&wait->call);
    free(wait->module);
    ms_vec_free(&wait->peers.list);
    ms_vec_free(&wait->helpers);
    *wait = (struct ms_wait){0};
}

void ms_locals_free(ms_locals *locals)
{
    ms_vec_each(variables, locals) {
        ms_vec_each(variable, variables) {
            free(variable->name);
            free(variable->value);
        }
        ms_vec_free(variables);
    }
    ms_vec_free(locals);
}

void ms_explanation_clear(struct ms_explanation *explanation)
{
    ms_vec_each(thread, &explanation->threads) {
        ms_sample_clear(&thread->sample);
        ms_wait_clear(&thread->wait);
        ms_locals_free(&thread->locals);
    }
    ms_vec_each(task, &explanation->tasks) {
        free(task->name);
        free(task->problem);
        ms_places_free(&task->places);
        ms_trace_release(task->trace);
        ms_locals_free(&task->locals);
        ms_vec_free(&task->awaited_by);
    }
    ms_vec_each(note, &explanation->notes)
        free(*note);
    ms_vec_free(&explanation->threads);
    ms_vec_free(&explanation->tasks);
    ms_vec_free(&explanation->notes);
}

void ms_explanation_free(struct ms_explanation *explanation)
{
    ms_explanation_clear(explanation);
    ms_vec_each(cycle, &explanation->deadlocks)
        ms_vec_free(cycle);
    ms_vec_free(&explanation->deadlocks);
    ms_vec_free(&explanation->stranded);
    ms_vec_each(hang, &explanation->hangs)
        ms_hang_free(hang);
    ms_vec_free(&explanation->hangs);
    ms_vec_each(child, &explanation->children) {
        free(child->command);
        ms_wait_clear(&child->wait);
    }
    ms_vec_free(&explanation->children);
}
