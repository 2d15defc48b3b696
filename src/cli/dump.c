/* `memspy dump`, called by main.c: prints every thread of a process, a tree of them or a core. */
#include "memspy/report/dump.h"

#include "memspy/base/messages.h"
#include "memspy/base/output.h"
#include "memspy/base/shortage.h"
#include "memspy/cli/commands.h"
#include "memspy/cli/settings.h"
#include "memspy/cli/watchdog.h"
#include "memspy/dump/cross_process.h"
#include "memspy/dump/frozen_read.h"
#include "memspy/dump/postmortem.h"
#include "memspy/dump/verdict.h"
#include "memspy/record/sample_once.h"
#include "memspy/target/sources.h"

/* One for each process. Each has at least one thread. */
typedef MS_VEC(struct ms_explanation) explanations;

struct source_finder {
    struct ms_sources sources;
    const explanations *all; /* by process */
};

static const struct ms_process_label *process_of(const struct ms_explanation *explanation)
{
    return explanation->threads.items[0].sample.thread->process;
}

static void prepare_names(struct ms_recorder *recorder, const explanations *all)
{
    struct ms_map seen = {0};
    ms_vec_each(explanation, all) {
        ms_vec_each(thread, &explanation->threads) {
            if (thread->sample.trace)
                ms_recorder_prepare(recorder, thread->sample.trace, &seen);
        }
    }
    ms_map_free(&seen);
}

static struct ms_dump assemble(struct ms_recorder *recorder,
                               const struct ms_explanation *explanation, bool native)
{
    struct ms_profile *profile = recorder->profile;
    uint32_t process = ms_recorder_process(recorder, process_of(explanation));
    struct ms_dump dump = {.profile = profile,
                           .process = profile->processes.items[process],
                           .index = process,
                           .explanation = explanation};
    ms_vec_each(explained, &explanation->threads) {
        const struct ms_sample *sample = &explained->sample;
        bool took_signal =
            explanation->signal.number && explanation->signal.tid == sample->thread->tid;
        if (!native && sample->trace && !(sample->state & MS_STATE_PYTHON) && !took_signal) {
            dump.hidden_threads++;
            continue;
        }
        uint32_t thread = ms_recorder_thread(recorder, sample->thread);
        uint32_t stack =
            sample->trace ? ms_recorder_stack(recorder, sample->trace) : MS_EMPTY_STACK;
        ms_vec_push(&dump.threads,
                    (struct ms_dumped_thread){profile->threads.items[thread], sample->state, stack,
                                              sample->problem, explained});
    }
    ms_vec_each(task, &explanation->tasks)
        ms_vec_push(&dump.task_stacks, ms_recorder_stack(recorder, task->trace));
    return dump;
}

static char *source_line(void *context, uint32_t process, const char *file, int number,
                         bool *changed)
{
    struct source_finder *finder = context;
    const struct ms_process_label *label = process_of(&finder->all->items[process]);
    finder->sources.root = label->root;
    finder->sources.process_started = label->started;
    return ms_sources_line(&finder->sources, file, number, changed);
}

static int print(struct ms_session *session, const struct ms_options *options,
                 const explanations *all, struct ms_error *err)
{
    ms_dumps dumps = {0};
    struct source_finder finder = {.all = all};
    if (options->sampling.native)
        prepare_names(&session->recorder, all);
    ms_vec_each(explanation, all)
        ms_vec_push(&dumps, assemble(&session->recorder, explanation, options->sampling.native));
    struct ms_dump tree = ms_dump_tree(&dumps, session->pid);
    if (ms_shortage_check(err) < 0) {
        ms_dump_free(&tree);
        return -1;
    }
    if (options->json)
        ms_write_dump_json(stdout, &tree, options->sampling.subprocesses);
    else
        ms_write_dump_text(stdout, &tree,
                           (struct ms_source_finder){.line = source_line, .context = &finder},
                           ms_wants_colour(stdout));
    ms_sources_free(&finder.sources);
    ms_dump_free(&tree);

    if (ms_output_flush_stdout(err) < 0)
        return -1;
    uintmax_t unread = session->events.stats.unread_processes;
    if (unread)
        ms_say("Left out %ju process%s that could not be read; the last was %s.", unread,
               unread == 1 ? "" : "es", session->events.refusal.text);
    ms_vec_each(explanation, all) {
        ms_vec_each(thread, &explanation->threads) {
            if (ms_sample_once_check_sample(&thread->sample, err) < 0)
                return -1;
        }
    }
    return ms_session_check_whole(session, err);
}

static struct ms_explanation empty_explanation(const struct ms_options *options)
{
    return (struct ms_explanation){.has_locals = options->locals, .has_tasks = options->tasks};
}

/*
 * Moves @samples into one explanation for each process. They arrive grouped by process, except for
 * those of late stops.
 */
static void group_by_process(ms_samples *samples, const struct ms_options *options,
                             explanations *ret)
{
    struct ms_map indexes = {0};
    ms_vec_each(sample, samples) {
        struct ms_map_entry *entry = ms_map_put(&indexes, sample->thread->process->serial);
        if (!entry->number || !ret->items) {
            ms_vec_push(ret, empty_explanation(options));
            entry->number = ret->count;
        }
        ms_vec_push(&ret->items[entry->number - 1].threads, (struct ms_explained_thread){*sample});
    }
    samples->count = 0;
    ms_map_free(&indexes);
}

/* Reads the variables and tasks. If that fails, @explanation keeps the stacks that it has. */
static int read_frozen(struct ms_sampled_process *sampled, const struct ms_options *options,
                       struct ms_explanation *explanation, struct ms_error *err)
{
    struct ms_explanation frozen = empty_explanation(options);
    int result = sampled ? ms_frozen_read(sampled, &options->sampling, &frozen, err) : 0;
    if (result == 0 && !frozen.threads.count)
        result = ms_fail(err, MS_ERR_GONE, "process %d has ended", process_of(explanation)->pid);
    if (result == 0) {
        ms_explanation_free(explanation);
        *explanation = frozen;
        return 0;
    }
    ms_explanation_free(&frozen);
    explanation->has_locals = explanation->has_tasks = false;
    ms_vec_push(&explanation->notes, ms_format("Only the stacks could be read: %s.", err->text));
    return -1;
}

static int dump_processes(struct ms_session *session, const struct ms_options *options,
                          explanations *all, struct ms_error *err)
{
    if (ms_sample_once(session, ms_session_settings_of(options), options->pid, err) < 0)
        return -1;
    int result = 0;
    struct ms_related related = {0};
    group_by_process(&session->events.samples, options, all);
    ms_watchdog_start();
    ms_vec_each(explanation, all) {
        struct ms_sampled_process *sampled =
            ms_sampler_process(session->sampler, process_of(explanation));
        struct ms_error problem;
        if ((options->locals || options->tasks) &&
            read_frozen(sampled, options, explanation, &problem) < 0 &&
            (problem.kind != MS_ERR_GONE || !options->sampling.subprocesses))
            result = ms_fail(err, problem.kind, "%s", problem.text);
        ms_explanation_sort(explanation);
        if (sampled) {
            ms_diagnose_hang(sampled, explanation);
            ms_related_add(&related, sampled, explanation);
        }
    }
    ms_find_hangs(&related);
    ms_related_free(&related);
    ms_sample_once_end(session);
    return print(session, options, all, err) ?: result;
}

static int dump_core(struct ms_session *session, const struct ms_options *options,
                     explanations *all, struct ms_error *err)
{
    struct ms_sampled_process *sampled;
    ms_session_init(session, ms_session_settings_of(options));
    if (ms_postmortem_open(options->core, options->sampling.native, &sampled, err) < 0)
        return -1;
    session->pid = sampled->process.pid;
    ms_vec_push(all, empty_explanation(options));
    ms_postmortem_read(sampled, all->items);
    ms_sampled_process_close(sampled);
    if (!all->items->threads.count)
        return ms_fail(err, MS_ERR_DAMAGED, "%s is cut off or damaged: no thread was found in it",
                       options->core.path);
    return print(session, options, all, err);
}

int ms_command_dump(const struct ms_options *options)
{
    struct ms_session session;
    explanations all = {0};
    struct ms_error err;
    int result = (options->core.path ? dump_core : dump_processes)(&session, options, &all, &err);
    ms_vec_each(explanation, &all)
        ms_explanation_free(explanation);
    ms_vec_free(&all);
    ms_session_close(&session);
    return result < 0 ? ms_print_error(&err) : MS_EXIT_DONE;
}
