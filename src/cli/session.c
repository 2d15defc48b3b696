#include "memspy/cli/session.h"

#include <sys/resource.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/cli/messages.h"
#include "memspy/report/table.h"

#define COLLECTION_INTERVAL (100 * MS_MILLISECOND)
#define ROUNDS_MAX 8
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
        .sampler = ms_sampler_create(&options->sampling),
        .profile = {.period = options->sampling.period, .mode = options->sampling.mode},
        .recorder = {.profile = &session->profile,
                     .shows_plumbing = options->plumbing,
                     .by_thread = options->by_thread,
                     .debuginfod = options->debuginfod ? &session->debuginfod : NULL},
        .debuginfod = {options->debuginfod_time, watch_fetch, session},
    };
    allow_many_files();
    /* Until there is a thread to let go of, a signal can simply end memspy. */
    int result =
        ms_sampler_add(session->sampler, pid, options->program != NULL, &session->process, err);
    ms_signals_catch();
    return result;
}

void ms_session_close(struct ms_session *session)
{
    ms_sampler_destroy(session->sampler);
    ms_samples_clear(&session->news.samples);
    ms_vec_free(&session->news.samples);
    ms_process_facts_free(&session->process);
    ms_recorder_free(&session->recorder);
    ms_profile_free(&session->profile);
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
    struct pollfd fds[] = {{.fd = ms_sampler_finish_fd(session->sampler), .events = POLLIN},
                           {.fd = input, .events = POLLIN}};
    struct ms_signal_requests requests = ms_signals_poll(fds, MS_COUNT(fds), COLLECTION_INTERVAL);
    if (requests.quit)
        session->requests = requests;
    session->requests.suspend = requests.suspend;
    session->requests.resized = requests.resized;
    session->input_events = fds[1].revents;
    ms_sampler_collect(session->sampler, &session->news);
}

void ms_session_record(struct ms_session *session)
{
    ms_vec_each(sample, &session->news.samples)
        ms_recorder_add(&session->recorder, sample);
    ms_samples_clear(&session->news.samples);
}

int ms_session_suspend(struct ms_session *session, struct ms_error *err)
{
    ms_sampler_let_go(session->sampler);
    ms_signals_suspend();
    return ms_session_is_over(session) ? 0 : ms_sampler_start(session->sampler, err);
}

void ms_session_stop(struct ms_session *session)
{
    ms_sampler_let_go(session->sampler);
    ms_session_record(session);
    ms_sampler_collect(session->sampler, &session->news);
    ms_session_record(session);
}

bool ms_session_is_over(const struct ms_session *session)
{
    return session->news.finished || session->requests.quit;
}

struct ms_report ms_session_report(const struct ms_session *session)
{
    return (struct ms_report){
        .profile = &session->profile,
        .pid = session->process.pid,
        .inner_pid = session->process.inner_pid,
        .command = session->process.command,
        .figures = &session->news.figures,
    };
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
    for (int round = 0; round < ROUNDS_MAX && !holds_together(&news->samples) &&
                        !news->targets_ended && !news->failed;
         round++) {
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

int ms_session_read_once(struct ms_session *session, const struct ms_options *options, pid_t pid,
                         struct ms_error *err)
{
    struct ms_options once = *options;
    once.sampling.mode = MS_MODE_WALL;
    once.sampling.single_tick = once.sampling.thread_names = true;
    int result = ms_session_open(session, &once, pid, err) ?: take_samples(session, err);
    ms_signals_restore();
    return result;
}

int ms_session_check_threads(const struct ms_session *session, struct ms_error *err)
{
    ms_vec_each(sample, &session->news.samples) {
        if (sample->problem)
            return ms_fail(err, MS_ERR_TORN, "thread %d could not be read: %s", sample->thread->tid,
                           sample->problem);
    }
    return 0;
}
