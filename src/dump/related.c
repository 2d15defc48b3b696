#include "memspy/dump/related.h"

#include <limits.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/dump/frozen_read.h"
#include "memspy/dump/verdict.h"
#include "memspy/sample/trace.h"
#include "memspy/target/call.h"
#include "memspy/target/process_tree.h"

/* The most processes to read beside those of the dump. Each takes some milliseconds. */
#define OTHERS_MAX 256

static struct ms_related_process *add(struct ms_related *related,
                                      struct ms_sampled_process *sampled,
                                      struct ms_explanation *explanation)
{
    struct ms_related_process *process = ms_alloc(sizeof(*process));
    *process = (struct ms_related_process){
        .pid = sampled->process.pid, .sampled = sampled, .explanation = explanation};
    process->object_reader.objects = (struct ms_objects){
        .reader = ms_read_cache_begin(&process->cache, &sampled->process.reader),
        .layout = &sampled->python.runtime.layout};
    ms_vec_push(&related->all, process);
    return ms_map_put(&related->by_pid, (uint64_t)process->pid)->pointer = process;
}

void ms_related_add(struct ms_related *related, struct ms_sampled_process *sampled,
                    struct ms_explanation *explanation)
{
    add(related, sampled, explanation)->is_dumped = true;
}

/* Reads the system call of each thread of a process that is not Python. */
static void read_calls(struct ms_sampled_process *sampled, struct ms_explanation *explanation)
{
    struct ms_descriptors descriptors = {.process = &sampled->process};
    ms_pid_list tids = {0};
    sampled->label = ms_alloc(sizeof(*sampled->label));
    *sampled->label = (struct ms_process_label){.references = 1, .pid = sampled->process.pid};
    ms_process_list_threads(&sampled->process, &tids);
    ms_vec_each(tid, &tids) {
        struct ms_sampled_thread *thread = ms_sampled_process_thread(sampled, *tid, 0);
        if (!ms_thread_identify(thread))
            continue;
        struct ms_explained_thread explained = {.sample.thread =
                                                    ms_thread_label_share(thread->label)};
        ms_task_read_state(&thread->task, &thread->view);
        if (thread->view.state == MS_TASK_BLOCKED && thread->view.call.number != MS_NO_SYSCALL) {
            explained.wait.kind = MS_WAIT_CALL;
            ms_call_describe(&thread->view.call, sampled->memory, &descriptors,
                             &explained.wait.call);
            explained.wait.has_timeout = explained.wait.call.has_timeout;
        }
        ms_vec_push(&explanation->threads, explained);
    }
    ms_explanation_sort(explanation);
    ms_descriptors_free(&descriptors);
    ms_vec_free(&tids);
}

static struct ms_related_process *open_other(struct ms_related *related, pid_t pid)
{
    struct ms_sampled_process *sampled;
    struct ms_error ignored;
    if (related->others == OTHERS_MAX || pid == getpid() ||
        ms_sampled_process_open(pid, false, &sampled, &ignored) < 0)
        return NULL;
    struct ms_explanation *explanation = ms_alloc(sizeof(*explanation));
    related->others++;
    if (!ms_sampled_process_find_python(sampled)) {
        read_calls(sampled, explanation);
    } else {
        ms_sampled_process_update(sampled, ms_now());
        if (ms_frozen_read(sampled, &(struct ms_sampling){.nonblocking = true}, explanation,
                           &ignored) == 0)
            ms_diagnose_waits(sampled, explanation);
        else
            ms_explanation_clear(explanation);
    }
    return add(related, sampled, explanation);
}

struct ms_related_process *ms_related_get(struct ms_related *related, pid_t pid)
{
    if (!ms_map_find(&related->by_pid, (uint64_t)pid) && !open_other(related, pid))
        ms_map_put(&related->by_pid, (uint64_t)pid);
    struct ms_related_process *process = ms_map_get(&related->by_pid, (uint64_t)pid);
    return process && process->explanation->threads.count ? process : NULL;
}

bool ms_related_is_dumped(const struct ms_related *related, pid_t pid)
{
    const struct ms_related_process *process = ms_map_get(&related->by_pid, (uint64_t)pid);
    return process && process->is_dumped;
}

void ms_related_free(struct ms_related *related)
{
    ms_vec_each(each, &related->all) {
        struct ms_related_process *process = *each;
        ms_object_reader_clear(&process->object_reader);
        ms_read_cache_free(&process->cache);
        ms_vec_free(&process->descendants);
        ms_map_free(&process->by_inner_pid);
        if (!process->is_dumped) {
            ms_explanation_free(process->explanation);
            free(process->explanation);
            ms_sampled_process_close(process->sampled);
        }
        free(process);
    }
    ms_vec_free(&related->all);
    ms_map_free(&related->by_pid);
    ms_open_files_free(&related->files);
    ms_map_each(entry, &related->semaphores)
        free(entry->pointer);
    ms_map_free(&related->semaphores);
}

const ms_pid_list *ms_related_descendants(struct ms_related_process *process)
{
    if (!process->has_descendants && !process->sampled->process.core)
        ms_process_list_descendants(process->pid, &process->descendants);
    process->has_descendants = true;
    return &process->descendants;
}

/* The nearest descendant wins, since one further down may be in a namespace of its own. */
pid_t ms_related_find_descendant(struct ms_related_process *process, uint64_t inner_pid)
{
    const ms_pid_list *descendants = ms_related_descendants(process);
    for (size_t i = process->by_inner_pid.count ? 0 : descendants->count; i-- > 0;) {
        struct ms_status status;
        if (ms_status_read(descendants->items[i], &status) == 0)
            ms_map_put(&process->by_inner_pid, (uint64_t)status.inner_id)->number =
                (uint64_t)descendants->items[i];
    }
    const struct ms_map_entry *found = ms_map_find(&process->by_inner_pid, inner_pid);
    return found ? (pid_t)found->number : 0;
}

char *ms_program_of(pid_t pid)
{
    ms_autofree char *path = ms_format("/proc/%d/exe", pid);
    char program[PATH_MAX];
    ssize_t size = readlink(path, program, sizeof(program));
    return size > 0 ? ms_strndup(program, (size_t)size) : NULL;
}

uint64_t ms_related_sleep_id(struct ms_related_process *process,
                             const struct ms_explained_thread *explained)
{
    struct ms_sampled_process *sampled = process->sampled;
    struct ms_sampled_thread *thread =
        ms_map_get(&sampled->threads, (uint64_t)explained->sample.thread->tid);
    const struct ms_trace *trace = explained->sample.trace;
    /* A stopped thread shows its call, but what that waits for may have come long ago. */
    if (!thread || !explained->wait.kind || explained->wait.kind == MS_WAIT_GIL ||
        ms_is_stopped_state(explained->sample.thread->kernel_state))
        return 0;
    if (sampled->process.core)
        return 1;
    uint64_t run_count;
    struct ms_task_view view;
    if (!ms_task_run_count(&thread->task, &run_count))
        return 0;
    ms_task_read_state(&thread->task, &view);
    const struct ms_syscall *call = trace ? &trace->wait_context->call : &thread->view.call;
    uint64_t stack_pointer =
        trace ? trace->wait_context->stack_pointer : thread->view.regs.value[MS_REG_SP];
    bool is_there = view.state == MS_TASK_BLOCKED && view.call.arguments[0] == call->arguments[0] &&
                    view.regs.value[MS_REG_SP] == stack_pointer &&
                    ms_places_are_unchanged(ms_places_of(explained), ms_live_objects(sampled));
    return is_there ? run_count + 1 : 0;
}
