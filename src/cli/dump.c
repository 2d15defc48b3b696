#include "memspy/report/dump.h"

#include "memspy/cli/commands.h"
#include "memspy/cli/messages.h"
#include "memspy/cli/output.h"
#include "memspy/cli/session.h"
#include "memspy/target/sources.h"

#define ROUNDS_MAX 8

/* Threads are read one after another, so a GIL that changes hands meanwhile is seen twice. */
static bool holds_together(const ms_samples *samples)
{
    struct ms_map held = {0};
    bool twice = false;
    ms_vec_each(sample, samples) {
        if (sample->gil)
            twice |= ms_map_put(&held, sample->gil)->number++ > 0;
    }
    ms_map_free(&held);
    return samples->count && !twice;
}

static int take_samples(struct ms_session *session, struct ms_error *err)
{
    const struct ms_sampler_news *news = &session->news;
    for (int round = 0;
         round < ROUNDS_MAX && !holds_together(&news->samples) && !news->targets_ended; round++) {
        if (ms_sampler_start(session->sampler, err) < 0)
            return -1;
        ms_sampler_join(session->sampler);
        ms_sampler_collect(session->sampler, &session->news);
    }
    if (news->failed)
        return ms_fail(err, news->problem.kind, "%s", news->problem.text);
    if (!news->samples.count)
        return ms_fail(err, MS_ERR_GONE, "process %d has ended, or no longer runs Python",
                       session->process.pid);
    return 0;
}

static int main_thread_first(const void *left, const void *right)
{
    const struct ms_thread *a = &((const struct ms_dumped_thread *)left)->thread;
    const struct ms_thread *b = &((const struct ms_dumped_thread *)right)->thread;
    return MS_COMPARE(b->tid == b->pid, a->tid == a->pid) ?: MS_COMPARE(a->tid, b->tid);
}

static struct ms_dump assemble(struct ms_session *session, bool native)
{
    struct ms_dump dump = {
        .profile = &session->profile,
        .pid = session->process.pid,
        .inner_pid = session->process.inner_pid,
        .command = session->process.command,
        .python_version = session->news.figures.python_version,
        .free_threaded = session->news.figures.free_threaded,
    };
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
    ms_vec_sort(&dump.threads, main_thread_first);
    return dump;
}

static char *source_line(void *sources, const char *file, int number, bool *changed)
{
    return ms_sources_line(sources, file, number, changed);
}

static int print(struct ms_session *session, const struct ms_options *options, struct ms_error *err)
{
    struct ms_dump dump = assemble(session, options->sampling.native);
    struct ms_sources sources = {.root = session->process.root,
                                 .process_started = session->process.started};
    if (options->json)
        ms_write_dump_json(stdout, &dump);
    else
        ms_write_dump_text(stdout, &dump, (struct ms_source_finder){source_line, &sources},
                           ms_wants_colour(stdout));
    ms_sources_free(&sources);

    int result = ms_output_flush_stdout(err);
    ms_vec_each(dumped, &dump.threads) {
        if (dumped->problem && result == 0)
            result = ms_fail(err, MS_ERR_TORN, "thread %d could not be read: %s",
                             dumped->thread.tid, dumped->problem);
    }
    ms_vec_free(&dump.threads);
    return result;
}

int ms_command_dump(const struct ms_options *options)
{
    struct ms_options once = *options;
    once.sampling.mode = MS_MODE_WALL;
    once.sampling.single_tick = once.sampling.thread_names = true;

    struct ms_session session;
    struct ms_error err;
    bool failed = ms_session_open(&session, &once, options->pid, &err) < 0 ||
                  take_samples(&session, &err) < 0;
    ms_signals_restore();
    failed = failed || print(&session, options, &err) < 0;
    ms_session_close(&session);
    return failed ? ms_complain(&err) : MS_EXIT_DONE;
}
