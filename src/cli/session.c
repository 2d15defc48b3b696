#include "memspy/cli/session.h"

#include <sys/resource.h>

#include "memspy/base/clock.h"
#include "memspy/report/table.h"

#define COLLECTION_INTERVAL (100 * MS_MILLISECOND)

/* Two files stay open for each thread of the target. */
static void allow_many_files(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

int ms_session_open(struct ms_session *session, const struct ms_options *options, pid_t pid,
                    struct ms_error *err)
{
    *session = (struct ms_session){
        .sampler = ms_sampler_create(&options->sampling),
        .profile = {.period = options->sampling.period, .mode = options->sampling.mode},
        .recorder = {.profile = &session->profile,
                     .shows_plumbing = options->plumbing,
                     .by_thread = options->by_thread},
    };
    allow_many_files();
    ms_signals_catch();
    return ms_sampler_add(session->sampler, pid, options->program != NULL, &session->process, err);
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

void ms_session_wait(struct ms_session *session, int input)
{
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
