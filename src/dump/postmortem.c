#include "memspy/dump/postmortem.h"

#include <string.h>

#include "memspy/base/buffer.h"
#include "memspy/dump/cross_process.h"
#include "memspy/dump/dump_reader.h"
#include "memspy/dump/verdict.h"
#include "memspy/target/core.h"

/* The most missing parts of a core to name in one error message. */
#define GAPS_IN_ERROR_MAX 3

static int explain_absence(const struct ms_sampled_process *sampled, struct ms_error *err)
{
    const struct ms_core *core = sampled->process.core;
    ms_sentences gaps = {0};
    ms_buffer text = {0};
    ms_core_list_gaps(core, &gaps);
    for (size_t i = 0; i < gaps.count; i++) {
        if (i < GAPS_IN_ERROR_MAX)
            ms_buffer_add_format(&text, "%s %s", i ? "" : ".", gaps.items[i]);
        free(gaps.items[i]);
    }
    ms_vec_push(&text, '\0');
    if (sampled->no_python_reason.kind == MS_ERR_NOT_PYTHON)
        ms_error_set(err, MS_ERR_NOT_PYTHON, "no Python was found in %s%s%s%s", core->request.path,
                     *core->name ? ", the core of " : "", core->name, (char *)text.items);
    else
        ms_error_set(err, sampled->no_python_reason.kind, "%s: %s%s", core->request.path,
                     sampled->no_python_reason.text, (char *)text.items);
    ms_vec_free(&text);
    ms_vec_free(&gaps);
    return -1;
}

/*
 * @key identifies the thread in the map. It is the thread's id, or is made up if that is unknown.
 */
static void add_thread(struct ms_sampled_process *sampled, pid_t key, struct ms_core_thread found)
{
    struct ms_sampled_thread *thread = ms_sampled_process_thread(sampled, key, 0);
    struct ms_thread_label model = {.serial = ms_label_serial(),
                                    .process = sampled->label,
                                    .tid = found.tid,
                                    .inner_tid = found.tid};
    if (thread->label)
        return;
    /* A core records the name of the first thread alone. */
    const struct ms_core *core = sampled->process.core;
    if (found.tid && found.tid == core->pid)
        memcpy(model.kernel_name, core->name, sizeof(core->name));
    thread->label = ms_thread_label_create(&model, NULL);
    thread->task.tid = found.tid;
    thread->owner.tid = (uint64_t)found.tid;
    thread->owner.goes_by_pthread = true;
    ms_state_owner_set_pthread(&thread->owner, found.regs.thread_pointer ?: 1);
    ms_arch_find_call(sampled->memory, &found.regs, &found.call);
    thread->asleep = !found.regs.known || ms_syscall_was_blocked(&found.call);
    thread->view =
        (struct ms_task_view){.state = thread->asleep ? MS_TASK_BLOCKED : MS_TASK_RUNNING,
                              .call = found.call,
                              .regs = found.regs};
}

/* Adds the threads from the core's ELF notes or, if it has none, from Python's thread states. */
static void add_threads(struct ms_sampled_process *sampled)
{
    const struct ms_core *core = sampled->process.core;
    struct ms_python *python = &sampled->python;
    struct ms_map recorded = {0};
    struct ms_error ignored;
    ms_states_update(&python->states, &python->runtime, sampled->memory, true, &ignored);
    ms_vec_each(thread, &core->threads)
        add_thread(sampled, thread->tid, *thread);
    for (size_t i = 0; !core->threads.count && i < python->states.known.count; i++) {
        const struct ms_state *state = &python->states.known.items[i];
        pid_t tid = (pid_t)(state->tid & INT32_MAX);
        if (state->pthread && !ms_map_put(&recorded, state->pthread)->number++)
            add_thread(sampled, tid ?: -(pid_t)i - 1,
                       (struct ms_core_thread){.tid = tid,
                                               .regs = {.thread_pointer = state->pthread},
                                               .call = {.number = MS_NO_SYSCALL}});
    }
    ms_map_free(&recorded);
}

int ms_postmortem_open(struct ms_core_request request, bool native, struct ms_sampled_process **ret,
                       struct ms_error *err)
{
    struct ms_core *core;
    if (ms_core_open(request, &core, err) < 0)
        return -1;
    struct ms_sampled_process *sampled = ms_sampled_process_of_core(core, native);
    if (!ms_sampled_process_find_python(sampled)) {
        explain_absence(sampled, err);
        ms_sampled_process_close(sampled);
        return -1;
    }
    sampled->python.codes.type_names_may_be_missing = true;
    add_threads(sampled);
    *ret = sampled;
    return 0;
}

void ms_postmortem_read(struct ms_sampled_process *sampled, struct ms_explanation *explanation)
{
    const struct ms_core *core = sampled->process.core;
    struct ms_dump_reader dump_reader;
    ms_dump_reader_init(&dump_reader, sampled, explanation, sampled->unwinds);
    ms_dump_reader_read(&dump_reader);
    ms_dump_reader_deinit(&dump_reader);
    ms_diagnose_hang(sampled, explanation);
    struct ms_related related = {0};
    ms_related_add(&related, sampled, explanation);
    ms_find_hangs(&related);
    ms_related_free(&related);
    explanation->core = core->request.path;
    explanation->lacks_registers = !core->threads.count;
    explanation->signal = core->signal;
    ms_core_list_gaps(core, &explanation->notes);
}
