#include "memspy/report/dump.h"

#include "memspy/cli/commands.h"
#include "memspy/cli/glance.h"
#include "memspy/cli/messages.h"
#include "memspy/cli/output.h"
#include "memspy/target/sources.h"

static int main_thread_first(const void *left, const void *right, void *pid)
{
    const struct ms_thread *a = &((const struct ms_dumped_thread *)left)->thread;
    const struct ms_thread *b = &((const struct ms_dumped_thread *)right)->thread;
    return MS_COMPARE(b->tid == *(pid_t *)pid, a->tid == *(pid_t *)pid)
               ?: MS_COMPARE(a->tid, b->tid);
}

static struct ms_dump assemble(struct ms_session *session, bool native)
{
    uint32_t process =
        ms_recorder_process(&session->recorder, session->news.samples.items->thread->process);
    struct ms_dump dump = {&session->profile, .process = session->profile.processes.items[process]};
    ms_vec_each(sample, &session->news.samples) {
        if (!native && sample->trace && !(sample->state & MS_STATE_PYTHON)) {
            dump.hidden_threads++;
            continue;
        }
        uint32_t thread = ms_recorder_thread(&session->recorder, sample->thread);
        uint32_t stack =
            sample->trace ? ms_recorder_stack(&session->recorder, sample->trace) : MS_EMPTY_STACK;
        ms_vec_push(&dump.threads,
                    (struct ms_dumped_thread){session->profile.threads.items[thread], sample->state,
                                              stack, sample->problem});
    }
    if (dump.threads.count)
        qsort_r(dump.threads.items, dump.threads.count, sizeof(*dump.threads.items),
                main_thread_first, &dump.process.pid);
    return dump;
}

static char *source_line(void *sources, const char *file, int number, bool *changed)
{
    return ms_sources_line(sources, file, number, changed);
}

static int print(struct ms_session *session, const struct ms_options *options, struct ms_error *err)
{
    struct ms_dump dump = assemble(session, options->sampling.native);
    const struct ms_process_label *process = session->news.samples.items->thread->process;
    struct ms_sources sources = {.root = process->root, .process_started = process->started};
    if (options->json)
        ms_write_dump_json(stdout, &dump);
    else
        ms_write_dump_text(stdout, &dump, (struct ms_source_finder){source_line, &sources},
                           ms_wants_colour(stdout));
    ms_sources_free(&sources);

    ms_vec_free(&dump.threads);
    return ms_output_flush_stdout(err) ?: ms_glance_check_threads(session, err);
}

int ms_command_dump(const struct ms_options *options)
{
    struct ms_session session;
    struct ms_error err;
    int result = ms_glance(&session, options, options->pid, &err) ?: print(&session, options, &err);
    ms_session_close(&session);
    return result < 0 ? ms_complain(&err) : MS_EXIT_DONE;
}
