#include "memspy/daemon/daemon.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/stat.h>
#include <unistd.h>

#include "memspy/base/messages.h"
#include "memspy/base/shortage.h"
#include "memspy/base/text.h"
#include "memspy/daemon/default_folders.h"
#include "memspy/daemon/detach.h"
#include "memspy/daemon/health.h"
#include "memspy/target/status.h"

/* How often the ring and the log are trimmed. */
#define UPKEEP_INTERVAL (500 * MS_MILLISECOND)
/* How often the default folders are searched for those of daemons that are long gone. */
#define FOLDER_SEARCH_INTERVAL (3600 * MS_SECOND)
/* The rate and overhead in a status cover the last one or two windows of this length. */
#define STATUS_WINDOW (5 * MS_SECOND)
/*
 * The wait before attaching again. A caller that was killed disconnects a moment before the kernel
 * releases the threads that it traced.
 */
#define RETURN_DELAY (50 * MS_MILLISECOND)
/* The least time between logged problems, so that a lasting one does not flood the log. */
#define REPEAT_INTERVAL (60 * MS_SECOND)

/* Keeps @text for the status, and logs it unless another was logged lately. Takes ownership. */
static void note_trouble(struct ms_daemon *daemon, char *text)
{
    free(daemon->trouble);
    daemon->trouble = text;
    if (daemon->trouble_said_at && ms_now() - daemon->trouble_said_at < REPEAT_INTERVAL)
        return;
    daemon->trouble_said_at = ms_now();
    ms_say("%s: %s.", ms_date_text(ms_clock_read(CLOCK_REALTIME), MS_DATE_FORMAT).text, text);
}

static void add_sample(void *context, struct ms_timed_sample sample)
{
    struct ms_daemon *daemon = context;
    ms_stall_triggers_add_sample(&daemon->stall_triggers, &sample);
}

static void add_size(void *context, struct ms_resident_size size, uint64_t cpu_time)
{
    (void)cpu_time;
    struct ms_daemon *daemon = context;
    if (ms_memory_triggers_add_size(&daemon->memory_triggers, &size))
        ms_event_log_note_start(&daemon->log, &size);
}

static void add_page_change(void *context, const struct ms_page_change *change)
{
    struct ms_daemon *daemon = context;
    ms_memory_triggers_add_page_change(&daemon->memory_triggers, change);
}

static void add_end(void *context, const struct ms_end *end)
{
    struct ms_daemon *daemon = context;
    ms_stall_triggers_note_end(&daemon->stall_triggers, end);
    ms_event_log_note_end(&daemon->log, end);
}

static bool make_room(void *context)
{
    struct ms_daemon *daemon = context;
    if (!ms_ring_drop_oldest(&daemon->ring))
        return false;
    daemon->dropped_captures++;
    note_trouble(daemon,
                 ms_format("the disk was full, so the oldest data was dropped (%ju capture%s)",
                           (uintmax_t)daemon->dropped_captures,
                           ms_plural(daemon->dropped_captures)));
    return true;
}

/* Trims the ring and the log, starts a new capture if one is due, and moves the status window. */
static void do_upkeep(struct ms_daemon *daemon)
{
    struct ms_session *session = &daemon->session;
    bool is_due = ms_ring_trim(&daemon->ring);
    if (session->sink.failed) {
        daemon->write_failures++;
        note_trouble(daemon, ms_format("samples were lost: %s", session->sink.failure.text));
    }
    if (!session->paused &&
        (is_due || session->sink.failed || session->profile.recording.overflowed)) {
        ms_session_end_capture(session);
        ms_session_begin_capture(session, ms_ring_advance(&daemon->ring));
        ms_stall_triggers_note_new_capture(&daemon->stall_triggers);
    }
    if (ms_now() >= daemon->next_folder_search) {
        ms_default_folders_remove_old();
        daemon->next_folder_search = ms_now() + FOLDER_SEARCH_INTERVAL;
    }
    if (daemon->starter >= 0 && daemon->announced)
        ms_detach_trim_log();
    if (session->events.stats.time - daemon->window_starts[1].time >= STATUS_WINDOW) {
        daemon->window_starts[0] = daemon->window_starts[1];
        daemon->window_starts[1] = session->events.stats;
    }
}

static void serve(struct ms_daemon *daemon, const struct ms_request *request)
{
    struct ms_session *session = &daemon->session;
    if (request->kind == MS_REQUEST_STOP) {
        daemon->stop = *request;
    } else if (request->kind == MS_REQUEST_STATUS) {
        ms_autofree char *text = ms_daemon_status(daemon);
        ms_server_answer(request, text);
    } else if (daemon->settings->session.sampling.nonblocking ||
               (request->condition && !ms_map_find(&session->live, (uint64_t)request->condition))) {
        ms_server_answer(request, MS_ANSWER_NO);
    } else {
        ms_session_pause(session);
        ms_server_hold(&daemon->server, request);
        ms_server_answer(request, MS_ANSWER_YES);
    }
}

/* Says that the daemon has started, and lets the command that started it exit. */
static void announce(struct ms_daemon *daemon)
{
    ms_say("The daemon %d is watching process %d, and keeps its captures in %s.", getpid(),
           daemon->watch.target, daemon->ring.folder);
    if (daemon->routes.listener)
        ms_say("It serves profiles and metrics at http://%s/.", daemon->routes.address);
    if (daemon->uploads.pusher)
        ms_say("It pushes profiles to %s as the service %s.", daemon->settings->fleet.push.url,
               daemon->uploads.service);
    if (daemon->starter >= 0)
        ms_detach_finish(daemon->starter);
    daemon->announced = daemon->session.outlasts_shortage = true;
}

/* One pass of the main loop. */
static int run_once(struct ms_daemon *daemon, struct ms_error *err)
{
    struct ms_session *session = &daemon->session;
    if (daemon->routes.listener || daemon->uploads.pusher)
        ms_feed_update(&daemon->feed);
    ms_uploads_work(&daemon->uploads);
    ms_routes_work(&daemon->routes);
    ms_session_wait(session, daemon->events);
    if (!daemon->announced && ms_session_check(session, err) < 0)
        return -1;
    if (!daemon->announced && session->events.stats.ticks)
        announce(daemon);
    struct ms_error shortage;
    if (daemon->announced && ms_shortage_take(&shortage) < 0)
        note_trouble(daemon, ms_format("samples or names may have been lost: %s", shortage.text));

    ms_event_log_find_restarts(&daemon->log);
    ms_stall_triggers_work(&daemon->stall_triggers);
    ms_memory_triggers_work(&daemon->memory_triggers);

    struct ms_request request;
    while (daemon->stop.connection < 0 && ms_server_next(&daemon->server, &request))
        serve(daemon, &request);
    if (ms_server_holder(&daemon->server))
        daemon->return_at = ms_now() + RETURN_DELAY;
    if (session->requests.suspend) {
        ms_session_pause(session);
        ms_signals_suspend();
    }
    if (session->paused && ms_now() >= daemon->return_at && ms_session_resume(session, err) < 0)
        return -1;
    if (ms_now() >= daemon->next_upkeep) {
        do_upkeep(daemon);
        daemon->next_upkeep = ms_now() + UPKEEP_INTERVAL;
    }
    return 0;
}

/* Fails if another daemon already watches one of the same processes. */
static int check_alone(struct ms_watch watch, struct ms_error *err)
{
    ms_watches others = {0};
    int result = 0;
    ms_list_watches(&others);
    ms_vec_each(other, &others) {
        struct ms_daemon_connection call;
        if (!ms_watches_overlap(*other, watch) || !ms_daemon_call(*other, &call))
            continue;
        result = ms_fail(err, MS_ERR_SYSTEM,
                         "the daemon %d already watches process %d%s; `memspy stop %d` ends it",
                         call.daemon, other->target,
                         other->with_descendants ? " and its descendants" : "", call.daemon);
        ms_daemon_hang_up(&call);
    }
    ms_vec_free(&others);
    return result;
}

/* Puts the control socket and the HTTP listener behind one descriptor to wait on. */
static int join_servers(struct ms_daemon *daemon, struct ms_error *err)
{
    struct epoll_event readable = {.events = EPOLLIN};
    daemon->events = epoll_create1(EPOLL_CLOEXEC);
    if (daemon->events < 0 ||
        epoll_ctl(daemon->events, EPOLL_CTL_ADD, daemon->server.events, &readable) < 0 ||
        (daemon->routes.listener &&
         epoll_ctl(daemon->events, EPOLL_CTL_ADD, ms_listener_fd(daemon->routes.listener),
                   &readable) < 0))
        return ms_fail(err, MS_ERR_SYSTEM, "cannot wait for requests: %s", strerror(errno));
    return 0;
}

static int start(struct ms_daemon *daemon, struct ms_error *err)
{
    const struct ms_daemon_settings *settings = daemon->settings;
    struct ms_session *session = &daemon->session;
    ms_autofree char *default_folder = ms_default_folder(daemon->watch.target);
    umask(077);
    if (check_alone(daemon->watch, err) < 0 ||
        ms_session_open(session, settings->session, settings->pid, err) < 0 ||
        ms_server_open(&daemon->server, daemon->watch, err) < 0 ||
        ms_routes_open(&daemon->routes, &settings->fleet, err) < 0 ||
        ms_uploads_open(&daemon->uploads, err) < 0 || join_servers(daemon, err) < 0 ||
        ms_stall_triggers_open(&daemon->stall_triggers, settings->dump_after, err) < 0 ||
        ms_memory_triggers_open(&daemon->memory_triggers, daemon->watch.target, err) < 0 ||
        ms_ring_open(&daemon->ring, settings->folder ?: default_folder, settings->ring, err) < 0)
        return -1;
    ms_default_folder_mark(daemon->ring.folder, !settings->folder, settings->ring.age);
    daemon->log.follows_daemon = daemon->ring.closed.count;
    signal(SIGPIPE, SIG_IGN);
    session->room = (struct ms_room_maker){.make_room = make_room, .context = daemon};
    session->observer = (struct ms_session_observer){.add_sample = add_sample,
                                                     .add_size = add_size,
                                                     .add_page_change = add_page_change,
                                                     .add_end = add_end,
                                                     .context = daemon};
    daemon->started = ms_clock_read(CLOCK_REALTIME);
    return ms_session_start(session, ms_ring_advance(&daemon->ring), err);
}

static int run(struct ms_daemon *daemon, struct ms_error *err)
{
    struct ms_session *session = &daemon->session;
    if (start(daemon, err) < 0)
        return -1;
    int result = 0;
    while (result == 0 && !ms_session_is_over(session) && daemon->stop.connection < 0)
        result = run_once(daemon, err);
    /* The last events must be in the capture before it is ended. */
    ms_session_pause(session);
    ms_stall_triggers_finish(&daemon->stall_triggers);
    ms_memory_triggers_finish(&daemon->memory_triggers, session->events.targets_ended);
    ms_session_stop(session);
    if (daemon->announced)
        ms_session_end_capture(session);
    if (session->events.targets_ended && !session->events.failed)
        ms_say("Process %d has ended.", daemon->watch.target);
    return result ?: ms_session_check(session, err);
}

static char *make_metrics(const void *daemon)
{
    return ms_daemon_metrics(daemon);
}

int ms_daemon_run(const struct ms_daemon_settings *settings, int starter, struct ms_error *err)
{
    struct ms_daemon daemon = {
        .settings = settings,
        .watch = {.target = ms_process_of_thread(settings->pid),
                  .with_descendants = settings->session.sampling.subprocesses},
        .server = {.listener = -1, .events = -1},
        .feed = {.session = &daemon.session,
                 .options = &settings->fleet,
                 .labels.are_wanted = settings->fleet.by_thread},
        .routes = {.feed = &daemon.feed, .make_metrics = make_metrics, .context = &daemon},
        .uploads = {.feed = &daemon.feed, .options = &settings->fleet},
        .log = {.session = &daemon.session},
        .stall_triggers = {.log = &daemon.log,
                           .ring = &daemon.ring,
                           .with_descendants = settings->session.sampling.subprocesses},
        .memory_triggers = {.log = &daemon.log,
                            .ring = &daemon.ring,
                            .heap_at = settings->heap_at,
                            .is_nonblocking = settings->session.sampling.nonblocking},
        .events = -1,
        .starter = starter,
        .stop.connection = -1,
    };
    int result = run(&daemon, err);
    ms_routes_close(&daemon.routes);
    ms_uploads_close(&daemon.uploads);
    ms_feed_free(&daemon.feed);
    ms_stall_triggers_close(&daemon.stall_triggers);
    ms_memory_triggers_close(&daemon.memory_triggers);
    ms_event_log_free(&daemon.log);
    ms_close_at(&daemon.events);
    ms_session_close(&daemon.session);
    ms_ring_close(&daemon.ring);
    ms_server_close(&daemon.server);
    if (daemon.stop.connection >= 0)
        ms_server_answer(&daemon.stop, MS_ANSWER_YES);
    free(daemon.trouble);
    return result;
}
