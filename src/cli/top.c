#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/cli/commands.h"
#include "memspy/cli/messages.h"
#include "memspy/cli/output.h"
#include "memspy/cli/session.h"
#include "memspy/top/screen.h"

#define REFRESH_INTERVAL MS_SECOND
#define FIRST_REFRESH (200 * MS_MILLISECOND)

static int run_on_screen(struct ms_session *session, struct ms_top_view *view, struct ms_error *err)
{
    struct ms_screen *screen;
    if (ms_screen_open(ms_wants_colour(stdout), &screen, err) < 0)
        return -1;
    int input = isatty(STDIN_FILENO) ? STDIN_FILENO : -1;
    int result = 0;
    for (uint64_t due = ms_now() + FIRST_REFRESH; result == 0 && !ms_session_is_over(session);) {
        ms_session_wait(session, input);
        ms_session_record(session);
        enum ms_screen_request request =
            session->input_events ? ms_screen_read_keys(screen) : MS_SCREEN_NOTHING;
        if (request == MS_SCREEN_QUIT || session->input_events & (POLLHUP | POLLERR))
            break;
        if (request == MS_SCREEN_RESET)
            ms_profile_clear_tallies(&session->profile);
        if (session->requests.suspend) {
            ms_screen_suspend(screen);
            result = ms_session_suspend(session, err);
        }

        if (session->wrote_over_screen) {
            ms_screen_forget(screen);
            session->wrote_over_screen = false;
            due = 0;
        }

        bool is_due = ms_now() >= due;
        if (is_due) {
            ms_top_view_refresh(view);
            due = ms_now() + REFRESH_INTERVAL;
        }
        if (is_due || session->input_events || session->requests.suspend ||
            session->requests.resized)
            ms_screen_draw(screen, view);
    }
    ms_screen_close(screen);
    return result;
}

static int run_in_batches(struct ms_session *session, struct ms_top_view *view,
                          struct ms_error *err)
{
    int result = 0;
    for (uint64_t due = ms_now() + REFRESH_INTERVAL; result == 0 && !ms_session_is_over(session);) {
        if (ms_now() >= due) {
            ms_top_view_refresh(view);
            ms_top_print(stdout, view);
            due = ms_now() + REFRESH_INTERVAL;
            if (fflush(stdout) != 0)
                break;
        }
        ms_session_wait(session, -1);
        ms_session_record(session);
        if (session->requests.suspend)
            result = ms_session_suspend(session, err);
    }
    return result;
}

static int watch(struct ms_session *session, const struct ms_options *options, struct ms_error *err)
{
    if (ms_session_open(session, options, options->pid, err) < 0 ||
        ms_sampler_start(session->sampler, err) < 0)
        return -1;

    /* A reader that leaves, such as head, ends top; but the target is let go of properly first. */
    signal(SIGPIPE, SIG_IGN);
    struct ms_top_view view = {.report = ms_session_report(session)};
    bool batch = options->batch || !isatty(STDOUT_FILENO);
    int result = batch ? run_in_batches(session, &view, err) : run_on_screen(session, &view, err);
    int write_failure = ferror(stdout) ? errno : 0;
    ms_session_stop(session);
    ms_signals_restore();
    if (result < 0 || write_failure == EPIPE || write_failure == EINTR)
        return result;

    /* The last picture stays, for the terminal's history or the end of the pipe. */
    ms_top_view_refresh(&view);
    ms_top_print(stdout, &view);
    if (ms_output_flush_stdout(err) < 0 && errno != EPIPE)
        return -1;
    if (session->news.targets_ended && !session->news.failed)
        ms_say("Process %d has ended.", session->process.pid);
    return ms_session_verdict(session, err);
}

int ms_command_top(const struct ms_options *options)
{
    struct ms_options gauged = *options;
    gauged.sampling.gauges = true;
    struct ms_session session;
    struct ms_error err;
    int status = watch(&session, &gauged, &err) < 0 ? ms_complain(&err) : MS_EXIT_DONE;
    ms_session_close(&session);
    return status;
}
