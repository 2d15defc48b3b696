#include "memspy/report/dump.h"

#include "memspy/cli/commands.h"
#include "memspy/cli/glance.h"
#include "memspy/cli/messages.h"
#include "memspy/cli/output.h"
#include "memspy/target/sources.h"

struct source_finder {
    struct ms_sources sources;
    MS_VEC(const struct ms_process_label *) labels; /* by process */
};

/* One dump for each process of the profile, in the same order. */
static void assemble(struct ms_session *session, bool native, ms_dumps *ret,
                     struct source_finder *finder)
{
    struct ms_profile *profile = &session->profile;
    ms_vec_each(sample, &session->news.samples) {
        uint32_t process = ms_recorder_process(&session->recorder, sample->thread->process);
        while (process >= ret->count) {
            ms_vec_push(ret, (struct ms_dump){profile, .process = profile->processes.items[process],
                                              .index = process});
            ms_vec_push(&finder->labels, sample->thread->process);
        }
        struct ms_dump *dump = &ret->items[process];
        if (!native && sample->trace && !(sample->state & MS_STATE_PYTHON)) {
            dump->hidden_threads++;
            continue;
        }
        uint32_t thread = ms_recorder_thread(&session->recorder, sample->thread);
        uint32_t stack =
            sample->trace ? ms_recorder_stack(&session->recorder, sample->trace) : MS_EMPTY_STACK;
        ms_vec_push(&dump->threads,
                    (struct ms_dumped_thread){profile->threads.items[thread], sample->state, stack,
                                              sample->problem});
    }
}

static char *source_line(void *context, uint32_t process, const char *file, int number,
                         bool *changed)
{
    struct source_finder *finder = context;
    finder->sources.root = finder->labels.items[process]->root;
    finder->sources.process_started = finder->labels.items[process]->started;
    return ms_sources_line(&finder->sources, file, number, changed);
}

static int print(struct ms_session *session, const struct ms_options *options, struct ms_error *err)
{
    ms_dumps dumps = {0};
    struct source_finder finder = {0};
    assemble(session, options->sampling.native, &dumps, &finder);
    struct ms_dump tree = ms_dump_tree(&dumps, session->pid);
    if (options->json)
        ms_write_dump_json(stdout, &tree, options->sampling.subprocesses);
    else
        ms_write_dump_text(stdout, &tree, (struct ms_source_finder){source_line, &finder},
                           ms_wants_colour(stdout));
    ms_sources_free(&finder.sources);
    ms_vec_free(&finder.labels);
    ms_dump_free(&tree);

    if (ms_output_flush_stdout(err) < 0)
        return -1;
    uintmax_t unread = session->news.figures.unread_processes;
    if (unread)
        ms_say("Left out %ju process%s that could not be read; the last was %s.", unread,
               unread == 1 ? "" : "es", session->news.refusal.text);
    return ms_glance_check_threads(session, err);
}

int ms_command_dump(const struct ms_options *options)
{
    struct ms_session session;
    struct ms_error err;
    int result = ms_glance(&session, options, options->pid, &err) ?: print(&session, options, &err);
    ms_session_close(&session);
    return result < 0 ? ms_complain(&err) : MS_EXIT_DONE;
}
