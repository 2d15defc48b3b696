#include "memspy/cli/session.h"

#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/cli/messages.h"

#define COLLECTION_INTERVAL (100 * MS_MILLISECOND)
/* With the wait for sleepers' samples, a killed memspy then loses less than a second. */
#define SAVING_INTERVAL (500 * MS_MILLISECOND)
#define NAMING_NICENESS 7

/* Two files stay open for each thread of the target. */
static void allow_many_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

static bool watch_fetch(void *context, enum ms_fetch_event event, const char *path)
{
    struct ms_session *session = context;
    ms_autofree char *name = ms_escape(ms_basename(path), "");
    if (event == MS_FETCH_TIMED_OUT)
        ms_say("debuginfod ran out of time on %s, and is asked no more; see --debuginfod-timeout.",
               name);
    else if (event == MS_FETCH_ENDED)
        ms_progress_clear();
    else if (!ms_progress("Asking debuginfod for %s (%.0f s left)...", name,
                          (double)session->debuginfod.time_left / MS_SECOND) &&
             event == MS_FETCH_STARTED)
        ms_say("Asking debuginfod for %s...", name);
    session->wrote_over_screen = true;
    return !session->requests.quit && !ms_signals_quit_is_pending();
}

int ms_session_open(struct ms_session *session, const struct ms_options *options, pid_t pid,
                    struct ms_error *err)
{
    *session = (struct ms_session){
        .pid = pid,
        .sampler = ms_sampler_create(&options->sampling),
        .profile.recording = {.period = options->sampling.period,
                              .mode = options->sampling.mode,
                              .native = options->sampling.native},
        .recorder = {.profile = &session->profile,
                     .shows_plumbing = options->plumbing,

                     .debuginfod = options->debuginfod ? &session->debuginfod : NULL},
        .debuginfod = {options->debuginfod_time, watch_fetch, session},
    };
    allow_many_files();
    /* Until there is a thread to let go of, a signal can simply end memspy. */
    int result = ms_sampler_add(session->sampler, pid, options->program != NULL, err);
    session->recorder.keeps_source =
        !options->selection.without_source && !options->sampling.single_tick;
    ms_signals_catch();
    return result;
}

void ms_session_close(struct ms_session *session)
{
    ms_sampler_destroy(session->sampler);
    ms_sampler_news_free(&session->news);
    ms_tape_close(&session->tape);
    ms_recorder_free(&session->recorder);
    ms_profile_free(&session->profile);
    ms_vec_free(&session->resident_sizes);
}

int ms_session_start(struct ms_session *session, const char *path, struct ms_error *err)
{
    struct ms_recording *recording = &session->profile.recording;
    struct utsname system = {0};
    uname(&system);
    recording->host = ms_intern(&session->profile.strings, system.nodename);
    if (ms_tape_open(&session->tape, path, err) < 0)
        return -1;

    session->interval_start = session->collected_at = ms_now();
    recording->start = recording->end = ms_clock_read(CLOCK_REALTIME);
    recording->id = ms_hash_pair(recording->start, (uint64_t)getpid());
    session->recorder.date_of_time_zero = recording->start - session->interval_start;
    ms_tape_add(&session->tape, &session->profile, false);
    if (session->tape.failed)
        return ms_fail(err, session->tape.failure.kind, "%s", session->tape.failure.text);
    return ms_sampler_start(session->sampler, err);
}

static void record_gauge(struct ms_session *session, const struct ms_gauge *gauge)
{
    struct ms_resident_size size = ms_recorder_size(&session->recorder, gauge);
    if (session->history)
        ms_top_history_add_gauge(session->history, size, gauge->cpu_time);
    ms_vec_lengthen(&session->resident_sizes, size.process + 1);
    if (size.bytes != session->resident_sizes.items[size.process])
        ms_vec_push(&session->profile.timeline.sizes, size);
    session->resident_sizes.items[size.process] = size.bytes;
}

static void record_news(struct ms_session *session)
{
    struct ms_profile *profile = &session->profile;
    ms_sampler_collect(session->sampler, &session->news);
    session->collected_at = ms_now();
    profile->recording.end = session->collected_at + session->recorder.date_of_time_zero;
    profile->recording.figures = session->news.figures;
    ms_vec_each(gauge, &session->news.gauges)
        record_gauge(session, gauge);
    ms_vec_each(sample, &session->news.samples) {
        struct ms_timed_sample named;
        if (!ms_recorder_sample(&session->recorder, sample, &named))
            continue;
        ms_timeline_add(&profile->timeline, named, profile->recording.period);
        if (session->history)
            ms_top_history_add(session->history, named);
    }
    ms_samples_clear(&session->news.samples);
}

static void save(struct ms_session *session, bool last)
{
    struct ms_profile *profile = &session->profile;
    struct ms_recording *recording = &profile->recording;
    /* Each reason may be a new text, so only a few are kept. */
    uint64_t drops = ms_dropped_samples(&recording->figures);
    if (drops > session->drops_explained * (last ? 1 : 2)) {
        recording->problem = ms_intern(&profile->strings, session->news.problem.text);
        session->drops_explained = drops;
    }
    ms_vec_push(&profile->timeline.intervals,
                (struct ms_interval){session->interval_start + session->recorder.date_of_time_zero,
                                     recording->end,
                                     ms_figures_since(recording->figures, session->saved_figures)});
    session->interval_start = session->collected_at;
    session->saved_figures = recording->figures;
    ms_tape_add(&session->tape, profile, last);
}

void ms_session_save(struct ms_session *session)
{
    if (!session->stopped)
        save(session, false);
}

/* Naming can wait; the sampler, which may have a thread in its hands, cannot. */
static void give_way_to_sampler(struct ms_session *session)
{
    id_t self = (id_t)gettid();
    if (!session->gives_way)
        setpriority(PRIO_PROCESS, self, getpriority(PRIO_PROCESS, self) + NAMING_NICENESS);
    session->gives_way = true;
}

void ms_session_wait(struct ms_session *session, int input)
{
    give_way_to_sampler(session);
    struct pollfd fds[] = {
        {.fd = session->stopped ? -1 : ms_sampler_finish_fd(session->sampler), .events = POLLIN},
        {.fd = input, .events = POLLIN}};
    struct ms_signal_requests requests = ms_signals_poll(fds, MS_COUNT(fds), COLLECTION_INTERVAL);
    if (requests.quit)
        session->requests = requests;
    session->requests.suspend = requests.suspend;
    session->requests.resized = requests.resized;
    session->input_events = fds[1].revents;
    if (session->stopped)
        return;
    record_news(session);
    if (session->collected_at - session->interval_start >= SAVING_INTERVAL)
        save(session, false);
}

static void let_go(struct ms_session *session, bool for_good)
{
    if (session->stopped || !session->interval_start)
        return;
    ms_sampler_let_go(session->sampler);
    record_news(session);
    save(session, for_good);
    session->stopped = for_good;
}

int ms_session_suspend(struct ms_session *session, struct ms_error *err)
{
    let_go(session, false);
    ms_signals_suspend();
    session->interval_start = ms_now();
    if (session->stopped || ms_session_is_over(session))
        return 0;
    return ms_sampler_start(session->sampler, err);
}

void ms_session_stop(struct ms_session *session)
{
    let_go(session, true);
}

bool ms_session_is_over(const struct ms_session *session)
{
    return session->news.finished || session->requests.quit;
}

int ms_session_verdict(const struct ms_session *session, struct ms_error *err)
{
    const struct ms_sampler_news *news = &session->news;
    if (!news->failed && (news->figures.samples || !ms_dropped_samples(&news->figures)))
        return 0;
    return ms_fail(err, news->problem.kind, "%s: %s",
                   news->failed ? "sampling stopped" : "no sample could be taken",
                   news->problem.text);
}
