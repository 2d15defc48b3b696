#include "memspy/cli/leak_watch.h"

#include <signal.h>

#include "memspy/analysis/leak_estimate.h"
#include "memspy/analysis/leak_lines.h"
#include "memspy/base/messages.h"
#include "memspy/base/text.h"
#include "memspy/cli/heap_live.h"
#include "memspy/cli/settings.h"
#include "memspy/report/table.h"

/*
 * Shares of --max-overhead: for the pauses of the snapshots, the same if there can be no fewer, and
 * for those and the recording together.
 */
#define PAUSES_SHARE 0.3
#define PAUSES_SHARE_MAX 0.6
#define USED_SHARE 0.85
#define SNAPSHOTS_MIN 4
/* After Ctrl-C, a last snapshot is taken if the one before is this old. */
#define LAST_INTERVAL_MIN MS_SECOND
/* A container is watched again until this many additions to it have been seen. */
#define ADDITIONS_ENOUGH 20
/* Lengths are watched for only a part of an interval if containers have less of the growth. */
#define CONTAINERS_SHARE 0.75
#define PART_OF_INTERVAL 0.3

static struct ms_snapshot_series *series_of(struct ms_leak_watch *watch)
{
    return &watch->evidence.series;
}

static void add_write(void *context, uint64_t container, int64_t change, uint32_t stack)
{
    struct ms_leak_watch *watch = context;
    ms_vec_push(&watch->evidence.changes, (struct ms_length_change){container, change, stack});
}

static char *read_source(void *context, const struct ms_line_of_code *line, bool *has_changed)
{
    struct ms_leak_watch *watch = context;
    struct ms_sources *sources = &watch->session.recorder.sources;
    sources->root = watch->sampled->label->root;
    sources->process_started = watch->sampled->label->started;
    return ms_sources_line(sources, line->file, line->line, has_changed);
}

static void cut_short(struct ms_leak_watch *watch, struct ms_error cause)
{
    if (!watch->was_cut_short)
        watch->cause = cause;
    watch->was_cut_short = true;
}

/* Plans fewer snapshots, and then more time, if each one's @pause or @work needs it. */
static void plan(struct ms_leak_watch *watch, uint64_t pause, uint64_t work)
{
    for (;; watch->planned--) {
        bool is_least = watch->planned == SNAPSHOTS_MIN;
        double share =
            (is_least ? PAUSES_SHARE_MAX : PAUSES_SHARE) * watch->options->sampling.max_overhead;
        uint64_t needed = MS_MAX((uint64_t)((double)(watch->planned * pause) / share),
                                 (watch->planned - 1) * 2 * work);
        if (needed <= watch->duration || is_least) {
            watch->duration = MS_MAX(watch->duration, needed);
            return;
        }
    }
}

/* The recording gets what the pauses leave of --max-overhead. */
static int start_recording(struct ms_leak_watch *watch, uint64_t pause, struct ms_error *err)
{
    struct ms_session_settings settings = ms_session_settings_of(watch->options);
    plan(watch, pause, 0);
    settings.sampling.memory = watch->has_session = true;
    settings.sampling.subprocesses = false;
    settings.sampling.duration = 0;
    settings.sampling.max_overhead = settings.sampling.max_overhead * USED_SHARE -
                                     (double)(watch->planned * pause) / (double)watch->duration;
    if (ms_session_open(&watch->session, settings, watch->sampled->process.pid, err) < 0)
        return -1;
    watch->session.observer =
        (struct ms_session_observer){.add_write = add_write, .context = watch};
    return ms_session_start(&watch->session, NULL, err);
}

static void record_again(void *context, uint64_t pause)
{
    struct ms_leak_watch *watch = context;
    struct ms_error problem;
    bool goes_on = series_of(watch)->count + 1 < watch->planned && !watch->was_cut_short;
    if (goes_on && (watch->has_session ? ms_session_resume(&watch->session, &problem)
                                       : start_recording(watch, pause, &problem)) < 0)
        cut_short(watch, problem);
}

static int take_snapshot(struct ms_leak_watch *watch, struct ms_error *err)
{
    struct ms_snapshot_series *series = series_of(watch);
    struct ms_heap_request request = {.options = watch->options,
                                      .is_for_leak = true,
                                      .after_copy = record_again,
                                      .context = watch};
    ms_progress("Taking snapshot %zu of %zu of process %d...", series->count + 1, watch->planned,
                watch->sampled->process.pid);
    if (series->count)
        ms_session_pause(&watch->session);
    if (!ms_process_runs_same_program(&watch->sampled->process))
        return ms_fail(err, MS_ERR_GONE, "process %d has ended", watch->sampled->process.pid);
    if (ms_heap_snapshot_take(&request, watch->sampled, &series->items[series->count], err) < 0) {
        ms_heap_snapshot_free(&series->items[series->count]);
        return -1;
    }
    series->count++;
    return 0;
}

static uint64_t interval_of(const struct ms_leak_watch *watch)
{
    return watch->duration / (watch->planned - 1);
}

/* Has the largest containers that grew watched, until @deadline, unless their lines are known. */
static void watch_containers(struct ms_leak_watch *watch, uint64_t deadline)
{
    const struct ms_snapshot_series *series = series_of(watch);
    struct ms_length_request request = {0};
    ms_holder_growths growths = {0};
    double in_containers = 0;
    ms_holder_growths_find(series, &growths);
    ms_vec_each(growth, &growths) {
        const struct ms_container *container = growth->container;
        bool is_new = container && growth->pattern != MS_GROWTH_STOPPED && growth->bytes > 0 &&
                      ms_lasting_additions(&watch->evidence, container->address) < ADDITIONS_ENOUGH;
        in_containers += container ? growth->bytes : 0;
        for (size_t i = 0; is_new && i < request.count; i++)
            is_new = request.targets[i].address != container->address;
        if (is_new && request.count < MS_LENGTH_TARGETS_MAX &&
            growth->bytes >= growths.items[0].bytes / 50)
            request.targets[request.count++] = (struct ms_length_target){
                container->address, container->type, container->length_address};
    }
    ms_vec_free(&growths);
    double grew =
        (double)ms_series_last(series)->resident.total - (double)series->items[0].resident.total;
    request.deadline = in_containers >= CONTAINERS_SHARE * grew
                           ? deadline
                           : ms_now() + ms_scale(ms_time_until(deadline), PART_OF_INTERVAL);
    if (request.count && !ms_tracker_watch_lengths(watch->session.tracker, &request))
        watch->cannot_watch_lengths = true;
}

static void record_until(struct ms_leak_watch *watch, uint64_t start, uint64_t deadline)
{
    struct ms_session *session = &watch->session;
    struct ms_error problem;
    do {
        ms_progress("Watching process %d: %.0f of %.0f s. Ctrl-C gives the answer so far.",
                    session->pid, ms_seconds(ms_now() - start), ms_seconds(watch->duration));
        ms_session_wait(session, -1);
        if (session->requests.suspend && ms_session_suspend(session, &problem) < 0)
            cut_short(watch, problem);
    } while (ms_now() < deadline && !ms_session_is_over(session) && !watch->was_cut_short);
    if (session->requests.quit)
        ms_error_set(&problem, MS_ERR_USAGE, "memspy was interrupted");
    else if (session->events.targets_ended)
        ms_error_set(&problem, MS_ERR_GONE, "process %d has ended", session->pid);
    else if (ms_session_check(session, &problem) == 0)
        return;
    cut_short(watch, problem);
}

static void follow(struct ms_leak_watch *watch, uint64_t start)
{
    struct ms_snapshot_series *series = series_of(watch);
    struct ms_error problem;
    for (uint64_t taken_at = start; series->count < watch->planned && !watch->was_cut_short;) {
        uint64_t deadline =
            MS_MAX(start + series->count * interval_of(watch), ms_now() + interval_of(watch) / 3);
        watch_containers(watch, deadline);
        record_until(watch, start, deadline);
        bool is_worth_one_more =
            watch->session.requests.quit == SIGINT && ms_now() - taken_at >= LAST_INTERVAL_MIN;
        taken_at = ms_now();
        if ((!watch->was_cut_short || is_worth_one_more) && take_snapshot(watch, &problem) < 0)
            cut_short(watch, problem);
    }
}

static int read_recording(struct ms_leak_watch *watch, struct ms_error *err)
{
    struct ms_leak_evidence *evidence = &watch->evidence;
    struct ms_selection selection = MS_SELECT_ALL;
    ms_session_stop(&watch->session);
    if (watch->session.sink.failed)
        return ms_fail(err, watch->session.sink.failure.kind, "%s",
                       watch->session.sink.failure.text);
    /* What grew after the last snapshot has no holder. */
    if (watch->was_cut_short && evidence->series.count > 1)
        selection.to = ms_series_last(&evidence->series)->date;
    if (ms_capture_sink_read(&watch->session.sink, &selection, &evidence->recorded, err) < 0)
        return -1;
    ms_leak_estimate_compute(&evidence->recorded, &evidence->estimate);
    return 0;
}

int ms_leak_watch_run(struct ms_leak_watch *watch, const struct ms_options *options, pid_t pid,
                      uint64_t duration, struct ms_error *err)
{
    struct ms_error ignored;
    *watch = (struct ms_leak_watch){
        .options = options,
        .evidence = {.live = &watch->session.profile, .read_source = read_source, .context = watch},
        .duration = duration,
        .planned = MS_SNAPSHOTS_MAX};
    if (ms_sampled_process_open(pid, false, &watch->sampled, err) < 0)
        return -1;
    /* A daemon would otherwise come back between the recording and each snapshot. */
    ms_aside_daemons_claim(&watch->aside_daemons, (struct ms_watch){.target = pid}, &ignored);
    uint64_t start = ms_now();
    int result = take_snapshot(watch, err);
    if (result == 0 && watch->was_cut_short)
        result = ms_fail(err, watch->cause.kind, "%s", watch->cause.text);
    if (result == 0) {
        const struct ms_heap_snapshot *first = &series_of(watch)->items[0];
        plan(watch, first->pause, first->copy_time + first->analysis_time);
        follow(watch, start);
    }
    ms_progress_clear();
    return result ?: read_recording(watch, err);
}

void ms_leak_watch_add_notes(const struct ms_leak_watch *watch, struct ms_leak_answer *answer)
{
    const struct ms_snapshot_series *series = &watch->evidence.series;
    const struct ms_stats *stats = &watch->session.events.stats;
    uint64_t pauses = 0;
    uint64_t longest = 0;
    bool is_approximate = false;
    for (size_t i = 0; i < series->count; i++) {
        pauses += series->items[i].pause;
        longest = MS_MAX(longest, series->items[i].pause);
        is_approximate |= series->items[i].is_approximate;
    }
    if (watch->was_cut_short)
        ms_leak_answer_note(answer, ms_format("This is the answer so far: %s.", watch->cause.text));
    else if (watch->duration > watch->options->sampling.duration)
        ms_leak_answer_note(
            answer,
            ms_strdup("It took longer than asked, since each snapshot of this process is costly."));
    if (is_approximate)
        ms_leak_answer_note(
            answer,
            ms_strdup("The process ran during a snapshot, so the holders' sizes are approximate."));
    if (watch->cannot_watch_lengths && answer->causes.count)
        ms_leak_answer_note(
            answer, ms_format("No write could be seen without hardware breakpoints. `memspy doctor "
                              "%d` names the remedy.",
                              watch->session.pid));
    double lost =
        100 * ms_seconds(pauses) / MS_MAX(answer->seconds, 1e-3) + ms_slowdown_percent(stats);
    ms_autofree char *pause =
        longest ? ms_format("paused it for at most %s", ms_duration_text(longest).text)
                : ms_strdup("took no pause");
    ms_leak_answer_note(
        answer, ms_format("%zu snapshot%s %s. In all it lost about %.1f%% of its time.",
                          series->count, ms_plural(series->count), pause, MS_MIN(lost, 100)));
}

void ms_leak_watch_close(struct ms_leak_watch *watch)
{
    struct ms_leak_evidence *evidence = &watch->evidence;
    if (watch->has_session)
        ms_session_close(&watch->session);
    ms_aside_daemons_release(&watch->aside_daemons);
    ms_sampled_process_close(watch->sampled);
    for (size_t i = 0; i < evidence->series.count; i++)
        ms_heap_snapshot_free(&evidence->series.items[i]);
    ms_leak_estimate_free(&evidence->estimate);
    ms_profile_free(&evidence->recorded);
    ms_vec_free(&evidence->changes);
}
