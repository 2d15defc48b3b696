#include "memspy/record/session.h"

#include <sys/resource.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/messages.h"
#include "memspy/base/shortage.h"
#include "memspy/base/text.h"
#include "memspy/target/kernel.h"
#include "memspy/target/status.h"

/* The longest wait between collections of samples. */
#define COLLECTION_INTERVAL (100 * MS_MILLISECOND)
/*
 * How often the capture is written. Even with the delay of sleepers' samples, a memspy that is
 * killed loses less than a second.
 */
#define SAVING_INTERVAL (500 * MS_MILLISECOND)
/* Added to the nice value of the thread that symbolizes, so that the sampler gets a CPU first. */
#define NAMING_NICENESS 7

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

/* A failure is only a warning: sampling may still work between the daemon's own stops. */
static void ask_daemons_aside(struct ms_session *session)
{
    struct ms_error problem;
    if (session->wanted.target &&
        ms_aside_daemons_claim(&session->aside_daemons, session->wanted, &problem) < 0)
        ms_say("A daemon may be in the way: %s.", problem.text);
}

void ms_session_init(struct ms_session *session, struct ms_session_settings settings)
{
    const struct ms_sampling *sampling = &settings.sampling;
    *session = (struct ms_session){
        .profile.recording = {.period = sampling->period,
                              .mode = sampling->mode,
                              .native = sampling->native,
                              .memory = sampling->memory,
                              .has_waits = sampling->keeps_waits,
                              .is_launched = settings.is_own_child},
        .recorder = {.profile = &session->profile,
                     .shows_plumbing = settings.shows_plumbing,
                     .keeps_source = settings.keeps_source,
                     .debuginfod = settings.uses_debuginfod ? &session->debuginfod : NULL},
        .debuginfod = {.time_left = settings.debuginfod_time,
                       .watch = watch_fetch,
                       .context = session},
    };
}

int ms_session_open(struct ms_session *session, struct ms_session_settings settings, pid_t pid,
                    struct ms_error *err)
{
    const struct ms_sampling *sampling = &settings.sampling;
    ms_session_init(session, settings);
    session->pid = ms_process_of_thread(pid);
    if (sampling->memory && ms_kernel_check_run_counts("--memory", err) < 0)
        return -1;
    session->tracker = sampling->memory ? ms_tracker_create(sampling, session->pid) : NULL;
    session->sampler = ms_sampler_create(
        sampling, session->tracker ? ms_tracker_companion(session->tracker) : NULL);
    if (settings.samples_tasks && !sampling->single_tick)
        session->task_sampler = ms_task_sampler_create(sampling->period);
    session->duration = sampling->duration;
    if (!sampling->nonblocking && !settings.is_daemon)
        session->wanted =
            (struct ms_watch){.target = session->pid, .with_descendants = sampling->subprocesses};
    ask_daemons_aside(session);
    /* Signals are caught only afterwards: with no thread to release, one can simply end memspy. */
    int result = ms_sampler_add(session->sampler, pid, settings.is_own_child, err);
    ms_signals_catch();
    return result;
}

void ms_session_close(struct ms_session *session)
{
    if (ms_sampler_destroy(session->sampler))
        ms_tracker_destroy(session->tracker);
    ms_task_sampler_destroy(session->task_sampler);
    ms_memory_events_free(&session->memory_events);
    ms_aside_daemons_release(&session->aside_daemons);
    ms_sampler_events_free(&session->events);
    ms_capture_sink_close(&session->sink);
    ms_recorder_free(&session->recorder);
    ms_profile_free(&session->profile);
    ms_process_label_release(session->asked_for);
    ms_map_free(&session->live);
    ms_vec_free(&session->interval_profiles);
    ms_vec_free(&session->resident_sizes);
}

static int start_samplers(struct ms_session *session, struct ms_error *err)
{
    return ms_sampler_start(session->sampler, err)
               ?: session->task_sampler
                  ? ms_task_sampler_start(session->task_sampler, session->deadline, err)
                  : 0;
}

int ms_session_start(struct ms_session *session, const char *path, struct ms_error *err)
{
    session->interval_start = ms_now();
    session->deadline = session->duration ? session->interval_start + session->duration : MS_NEVER;
    /* Reports take a capture's first process for the target, and tasks need it at once too. */
    struct ms_process_label *first = ms_sampler_first_process(session->sampler);
    if (first)
        ms_session_note_process(session, first);
    ms_session_begin_capture(session, path);
    if (session->sink.failed)
        return ms_fail(err, session->sink.failure.kind, "%s", session->sink.failure.text);
    return start_samplers(session, err);
}

/* Lowers this thread's priority. Symbolizing can wait; a sampler with a stopped thread cannot. */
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
        {.fd = session->paused ? -1 : ms_sampler_finish_fd(session->sampler), .events = POLLIN},
        {.fd = input, .events = POLLIN}};
    struct ms_signal_requests requests = ms_signals_poll(fds, MS_COUNT(fds), COLLECTION_INTERVAL);
    if (requests.quit)
        session->requests = requests;
    session->requests.suspend = requests.suspend;
    session->requests.resized = requests.resized;
    session->input_events = fds[1].revents;
    if (session->paused)
        return;
    ms_session_record_events(session);
    if (session->collected_at - session->interval_start >= SAVING_INTERVAL)
        ms_session_save(session, false);
}

static void let_go(struct ms_session *session)
{
    ms_sampler_detach(session->sampler);
    if (session->task_sampler)
        ms_task_sampler_stop(session->task_sampler);
    ms_aside_daemons_release(&session->aside_daemons);
    ms_session_record_events(session);
    session->paused = true;
}

void ms_session_pause(struct ms_session *session)
{
    if (session->paused)
        return;
    let_go(session);
    ms_session_save(session, false);
}

int ms_session_resume(struct ms_session *session, struct ms_error *err)
{
    if (session->stopped || ms_session_is_over(session))
        return 0;
    ask_daemons_aside(session);
    session->paused = false;
    session->interval_start = ms_now();
    return start_samplers(session, err);
}

int ms_session_suspend(struct ms_session *session, struct ms_error *err)
{
    ms_session_pause(session);
    ms_signals_suspend();
    return ms_session_resume(session, err);
}

void ms_session_stop(struct ms_session *session)
{
    if (!session->interval_start)
        return;
    if (!session->paused)
        let_go(session);
    ms_session_save(session, true);
    session->stopped = true;
}

bool ms_session_is_over(const struct ms_session *session)
{
    return session->events.finished || session->requests.quit;
}

int ms_session_check(const struct ms_session *session, struct ms_error *err)
{
    const struct ms_sampler_events *events = &session->events;
    if (!events->failed && (events->stats.samples || !ms_dropped_samples(&events->stats)))
        return 0;
    return ms_fail(err, events->problem.kind, "%s: %s",
                   events->failed ? "sampling stopped" : "no sample could be taken",
                   events->problem.text);
}

int ms_session_check_whole(const struct ms_session *session, struct ms_error *err)
{
    if (session->events.refusal.kind != MS_ERR_SHORTAGE)
        return 0;
    struct ms_error cause;
    ms_shortage_explain(EMFILE, &cause);
    return ms_fail(err, cause.kind, "not every process was read: %s", cause.text);
}
