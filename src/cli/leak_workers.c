#include "memspy/cli/leak_workers.h"

#include <string.h>
#include <unistd.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/base/messages.h"
#include "memspy/base/signals.h"
#include "memspy/base/text.h"
#include "memspy/cli/heap_live.h"
#include "memspy/sample/admit.h"
#include "memspy/target/process_tree.h"

/* The survey takes 1/SURVEY_SHARE of the time, and reads each size READINGS times at either end. */
#define SURVEY_SHARE 6
#define READINGS 3
#define READING_GAP (100 * MS_MILLISECOND)
/* In bytes: a worker that gains less in the survey, or in all, is not taken to grow. */
#define SURVEY_GROWTH_MIN (256 << 10)
#define GROWTH_MIN (2 << 20)
/* A worker grows like the examined one if it gains 1/LIKE_SHARE as much. */
#define LIKE_SHARE 4
/* The most other workers that get a snapshot. */
#define CHECKED_MAX 4

/* A page also turns private when the other process copies it, but then with no fault here. */
static int64_t growth_between(struct ms_sharing_reading first, struct ms_sharing_reading now)
{
    return MS_MIN((int64_t)(now.private_dirty - first.private_dirty),
                  MS_MAX((int64_t)(now.resident - first.resident),
                         (int64_t)((now.faults - first.faults) * ms_kernel_page_size())));
}

/* Sets each growth from the lowest of a few readings, since a request in flight raises one. */
static void read_sizes(struct ms_workers *workers, bool is_first)
{
    for (int i = 0; i < READINGS; i++) {
        ms_sleep(i ? READING_GAP : 0);
        ms_vec_each(worker, &workers->all) {
            struct ms_sharing_reading now;
            bool is_read = ms_sharing_read(worker->pid, worker->pid, &now);
            if (is_first && (!i || now.private_dirty < worker->first.private_dirty))
                worker->first = now;
            worker->has_ended = !is_read;
            int64_t growth = is_read ? growth_between(worker->first, now) : 0;
            worker->growth = i ? MS_MIN(worker->growth, growth) : growth;
        }
    }
}

static int most_growth_first(const void *left, const void *right)
{
    const struct ms_worker *a = left;
    const struct ms_worker *b = right;
    return MS_COMPARE(MS_MAX(b->growth, SURVEY_GROWTH_MIN), MS_MAX(a->growth, SURVEY_GROWTH_MIN))
               ?: MS_COMPARE(b->cpu_time, a->cpu_time) ?: MS_COMPARE(a->pid, b->pid);
}

static void list_workers(struct ms_workers *workers, pid_t target)
{
    ms_pid_list pids = {0};
    ms_process_list_descendants(target, &pids);
    ms_vec_each(pid, &pids) {
        if (*pid != getpid() && ms_runs_python(*pid))
            ms_vec_push(&workers->all, (struct ms_worker){.pid = *pid});
    }
    if (workers->all.count && ms_runs_python(target))
        ms_vec_push(&workers->all, (struct ms_worker){.pid = target});
    ms_vec_free(&pids);
}

void ms_workers_survey(struct ms_workers *workers, const struct ms_options *options)
{
    uint64_t start = ms_now();
    workers->chosen = ms_process_of_thread(options->pid);
    list_workers(workers, workers->chosen);
    if (!workers->all.count)
        return;
    ms_progress("Comparing the growth of %zu processes...", workers->all.count);
    ms_vec_each(worker, &workers->all)
        worker->cpu_time = ms_cpu_time_of(worker->pid);
    read_sizes(workers, true);
    ms_sleep(ms_time_until(start + options->sampling.duration / SURVEY_SHARE));
    read_sizes(workers, false);
    ms_vec_each(worker, &workers->all)
        worker->cpu_time = MS_MAX(ms_cpu_time_of(worker->pid), worker->cpu_time) - worker->cpu_time;
    ms_vec_sort(&workers->all, most_growth_first);
    workers->chosen = workers->all.items[0].pid;
    workers->survey_time = ms_now() - start;
}

/* Whether the holder at the path of @cause has a good part of what @worker has gained. */
static bool has_holder(const struct ms_heap_snapshot *snapshot, const struct ms_worker *worker,
                       const struct ms_cause *cause, double share)
{
    double bytes = 0;
    ms_autofree bool *is_counted = ms_alloc(snapshot->retainers.count);
    for (size_t i = 1; i < snapshot->retainers.count; i++) {
        const struct ms_retainer *retainer = &snapshot->retainers.items[i];
        ms_autofree char *path = ms_chain_text(snapshot, retainer->chain, 0);
        is_counted[i] = is_counted[retainer->parent] || (ms_starts_with(path, cause->path) &&
                                                         strchr(".[{ ", path[strlen(cause->path)]));
        bytes += is_counted[i] && !is_counted[retainer->parent] ? (double)retainer->bytes : 0;
    }
    return bytes >= (double)worker->growth * share / 2;
}

static void check_worker(const struct ms_options *options, const struct ms_worker *worker,
                         struct ms_leak_answer *answer)
{
    const struct ms_cause *cause = &answer->causes.items[0];
    struct ms_heap_request request = {.options = options, .is_for_leak = true};
    struct ms_heap_snapshot snapshot = {0};
    struct ms_error ignored;
    ms_progress("Checking process %d for the same holder...", worker->pid);
    if (ms_heap_snapshot_take_by_id(&request, worker->pid, &snapshot, &ignored) == 0) {
        answer->checked_workers++;
        answer->sharing_workers +=
            has_holder(&snapshot, worker, cause, cause->bytes / MS_MAX(answer->grew, cause->bytes));
    }
    ms_heap_snapshot_free(&snapshot);
    ms_progress_clear();
}

static void add_notes(const struct ms_workers *workers, const struct ms_options *options,
                      const struct ms_worker *other, struct ms_leak_answer *answer)
{
    pid_t target = ms_process_of_thread(options->pid);
    if (!options->sampling.subprocesses && workers->chosen != target)
        ms_leak_answer_note(
            answer,
            ms_format("Process %d is a master, so its workers were examined, as with -s.", target));
    ms_leak_answer_note(
        answer, ms_format("Of %u Python process%s, %u grew. Process %d was examined, as it %s.",
                          answer->workers, answer->workers == 1 ? "" : "es",
                          answer->growing_workers, workers->chosen,
                          answer->verdict == MS_VERDICT_GROWING ? "grew most at first"
                                                                : "seemed likeliest to leak"));
    if (answer->checked_workers > 1)
        ms_leak_answer_note(answer,
                            ms_format("Of the %u that were checked, %u have the first cause.",
                                      answer->checked_workers, answer->sharing_workers));
    unsigned ended = 0;
    ms_vec_each(worker, &workers->all)
        ended += worker->has_ended && worker->pid != workers->chosen;
    if (ended)
        ms_leak_answer_note(answer,
                            ms_format("%u of them ended, which can hide a leak. `memspy attach %d "
                                      "-s --memory` follows workers that come and go.",
                                      ended, target));
    if (other && answer->verdict != MS_VERDICT_GROWING)
        ms_leak_answer_note(
            answer, ms_format("Process %d grew by %s meanwhile: try `memspy leak %d`.", other->pid,
                              ms_size_text((uint64_t)other->growth).text, other->pid));
}

void ms_workers_compare(struct ms_workers *workers, const struct ms_options *options,
                        bool may_snapshot, struct ms_leak_answer *answer)
{
    bool is_growing = answer->verdict == MS_VERDICT_GROWING;
    double least = is_growing ? MS_MAX(answer->grew / LIKE_SHARE, SURVEY_GROWTH_MIN) : GROWTH_MIN;
    const struct ms_worker *other = NULL;
    if (!workers->all.count)
        return;
    read_sizes(workers, false);
    ms_vec_sort(&workers->all, most_growth_first);
    answer->workers = (unsigned)workers->all.count;
    answer->growing_workers = is_growing;
    answer->checked_workers = answer->sharing_workers = answer->causes.count > 0;
    ms_vec_each(worker, &workers->all) {
        if (worker->pid == workers->chosen || (double)worker->growth < least)
            continue;
        answer->growing_workers++;
        other = other ?: worker;
        if (may_snapshot && answer->causes.count && answer->causes.items[0].path &&
            answer->checked_workers <= CHECKED_MAX && !ms_signals_quit_is_pending())
            check_worker(options, worker, answer);
    }
    if (other && answer->verdict == MS_VERDICT_STEADY)
        answer->verdict = MS_VERDICT_UNKNOWN;
    add_notes(workers, options, other, answer);
}
