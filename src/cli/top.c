/* `memspy top`, called by main.c: feeds a session into the live screen, or into --batch tables. */
#include <errno.h>
#include <signal.h>
#include <unistd.h>

#include "memspy/base/messages.h"
#include "memspy/base/output_lock.h"
#include "memspy/cli/commands.h"
#include "memspy/cli/option_rules.h"
#include "memspy/cli/report_output.h"
#include "memspy/cli/settings.h"
#include "memspy/cli/top_choice.h"
#include "memspy/record/session.h"
#include "memspy/report/formats.h"
#include "memspy/top/batch.h"
#include "memspy/top/keys.h"
#include "memspy/top/screen.h"
#include "memspy/top/terminal.h"

#define REFRESH_INTERVAL MS_SECOND
/* The first refresh comes early, so that the screen does not stay empty for a whole interval. */
#define FIRST_REFRESH (300 * MS_MILLISECOND)
/* The rows of each --batch table, and of the table that is printed when the screen closes. */
#define BATCH_ROWS 30
#define FINAL_ROWS 10

struct top {
    struct ms_session session;
    struct ms_top_history history;
    struct ms_top_view view;
    struct ms_report report;
    uint64_t refresh_due;
    MS_VEC(char *) saved; /* the names of captures */
};

static void add_sample(void *history, struct ms_timed_sample sample)
{
    ms_top_history_add(history, sample);
}

static void add_size(void *history, struct ms_resident_size size, uint64_t cpu_time)
{
    ms_top_history_add_gauge(history, size, cpu_time);
}

static void add_level_reading(void *context, const struct ms_level_reading *level_reading)
{
    const struct ms_top_history *history = context;
    ms_alloc_table_add_level_reading(&history->profile->alloc_table, level_reading);
}

static void add_block(void *context, const struct ms_block_event *event)
{
    const struct ms_top_history *history = context;
    struct ms_profile *profile = history->profile;
    ms_alloc_table_add_block(&profile->alloc_table, profile->threads.items[event->thread].process,
                             event, history->since);
}

static void add_page_change(void *context, const struct ms_page_change *change)
{
    const struct ms_top_history *history = context;
    if (change->since >= history->since)
        ms_profile_add_page_change(history->profile, change);
}

static void add_end(void *context, const struct ms_end *end)
{
    struct ms_top_history *history = context;
    history->last_end =
        end->facts.cause == MS_END_SIGNAL || !end->process ? *end : history->last_end;
}

static void refresh_view(struct top *top)
{
    ms_top_picture_refresh(&top->view.picture, &top->history);
    ms_top_view_update(&top->view);
}

static bool refresh_if_due(struct top *top)
{
    if (top->session.stopped || ms_now() < top->refresh_due)
        return false;
    ms_top_history_end_moment(&top->history);
    if (!top->view.paused)
        refresh_view(top);
    top->refresh_due = ms_now() + REFRESH_INTERVAL;
    return true;
}

static void stop_sampling(struct top *top)
{
    ms_session_stop(&top->session);
    /*
     * The last partial second counts only if it is all there is: it has few samples, and an ended
     * process has no size.
     */
    if (!top->history.moments.count)
        ms_top_history_end_moment(&top->history);
    if (!top->view.paused)
        refresh_view(top);
}

static void save_capture(struct top *top)
{
    const struct ms_format *format = ms_format_named("capture");
    ms_autofree char *stem = ms_output_new_stem(top->session.pid, format->extensions[0], "");
    ms_autofree char *path = ms_format("%s%s", stem, format->extensions[0]);
    struct ms_profile profile = {0};
    struct ms_selection selection = MS_SELECT_ALL;
    struct ms_error err;
    selection.keeps_timeline = selection.keeps_blocks = true;
    ms_session_save(&top->session, false);
    int result = ms_capture_sink_read(&top->session.sink, &selection, &profile, &err);
    profile.recording.cut = top->session.sink.failed;
    if (result < 0 ||
        ms_output_report(path, format, &(struct ms_report){.profile = &profile}, &err) < 0) {
        ms_top_view_notify(&top->view, ms_format("Not saved: %s", err.text));
    } else {
        ms_top_view_notify(
            &top->view, ms_format("Saved %s%s", path, profile.recording.cut ? ", cut short" : ""));
        ms_vec_push(&top->saved, ms_steal(path));
    }
    ms_profile_free(&profile);
    /* The file now keeps its name taken. A lock would cost a descriptor and slow the next save. */
    ms_output_unlock_all();
}

/* Handles the keys that were pressed. Returns false to quit. */
static bool take_keys(struct top *top)
{
    for (int key; (key = ms_terminal_key()) != MS_NO_KEY;) {
        bool was_paused = top->view.paused;
        enum ms_top_request request = ms_top_press(&top->view, key);
        if (request == MS_TOP_QUIT)
            return false;
        /* A save takes a while, so samples are collected before the next key. */
        if (request == MS_TOP_SAVE) {
            save_capture(top);
            break;
        }
        if (request == MS_TOP_RESET)
            ms_top_history_reset(&top->history);
        if (request == MS_TOP_RESET || (was_paused && !top->view.paused))
            refresh_view(top);
    }
    return true;
}

/*
 * Whether to keep the screen up. After the target ends it stays, if there is a keyboard to quit
 * with.
 */
static bool stays_open(struct top *top, int input)
{
    const struct ms_session *session = &top->session;
    if (!ms_session_is_over(session))
        return true;
    if (session->requests.quit || !session->events.targets_ended || session->events.failed ||
        input < 0)
        return false;
    if (!top->view.ending) {
        stop_sampling(top);
        top->view.ending = "The process has ended";
        ms_screen_draw(&top->view);
    }
    return true;
}

static int run_on_screen(struct top *top, struct ms_error *err)
{
    struct ms_session *session = &top->session;
    int input = isatty(STDIN_FILENO) ? STDIN_FILENO : -1;
    int result = 0;
    top->refresh_due = ms_now() + FIRST_REFRESH;
    while (result == 0 && stays_open(top, input)) {
        ms_session_wait(session, input);
        if (session->input_events & (POLLHUP | POLLERR) ||
            (session->input_events && !take_keys(top)))
            break;
        if (session->requests.suspend) {
            ms_terminal_suspend();
            result = ms_session_suspend(session, err);
        }
        if (session->wrote_over_screen)
            ms_terminal_invalidate();
        if (refresh_if_due(top) || session->input_events || session->requests.suspend ||
            session->requests.resized || session->wrote_over_screen)
            ms_screen_draw(&top->view);
        session->wrote_over_screen = false;
    }
    return result;
}

static int run_in_batches(struct top *top, struct ms_error *err)
{
    struct ms_session *session = &top->session;
    int result = 0;
    top->refresh_due = ms_now() + REFRESH_INTERVAL;
    while (result == 0 && !ms_session_is_over(session)) {
        if (refresh_if_due(top)) {
            ms_top_print(stdout, &top->report, &top->view.picture);
            if (fflush(stdout) != 0)
                break;
        }
        ms_session_wait(session, -1);
        if (session->requests.suspend)
            result = ms_session_suspend(session, err);
    }
    return result;
}

static int watch(struct top *top, const struct ms_options *options, struct ms_error *err)
{
    struct ms_session *session = &top->session;
    bool batch = options->batch || !isatty(STDOUT_FILENO);
    if (ms_session_open(session, ms_session_settings_of(options), options->pid, err) < 0 ||
        (!batch && ms_terminal_open(ms_wants_colour(stdout), err) < 0))
        return -1;

    /* A reader that exits, such as head, ends top, but only after the target is released. */
    signal(SIGPIPE, SIG_IGN);
    session->observer = (struct ms_session_observer){.add_sample = add_sample,
                                                     .add_size = add_size,
                                                     .add_level_reading = add_level_reading,
                                                     .add_block = add_block,
                                                     .add_page_change = add_page_change,
                                                     .add_end = add_end,
                                                     .context = &top->history};
    top->report.row_limit = batch ? BATCH_ROWS : FINAL_ROWS;
    int result = ms_session_start(session, NULL, err)
                     ?: (batch ? run_in_batches(top, err) : run_on_screen(top, err));
    int write_failure = ferror(stdout) ? errno : 0;
    top->view.paused = false;
    stop_sampling(top);
    if (!batch)
        ms_terminal_close();
    ms_signals_restore();
    if (result < 0 || write_failure == EPIPE || write_failure == EINTR)
        return result;

    /* Print the last table, for the terminal's scrollback or the end of the pipe. */
    ms_top_print(stdout, &top->report, &top->view.picture);
    if (ms_output_flush_stdout(err) < 0 && errno != EPIPE)
        return -1;
    if (session->events.targets_ended && !session->events.failed)
        ms_say("Process %d has ended.", session->pid);
    return ms_session_check(session, err) ?: ms_session_check_whole(session, err);
}

static int show_target(const struct ms_options *options)
{
    struct top top = {
        .report = {.by_thread = options->by_thread, .by_process = options->by_process}};
    top.report.profile = top.view.profile = top.history.profile = &top.session.profile;
    top.report.estimate = &top.view.picture.estimate;
    top.report.view = top.view.measure =
        options->sampling.memory || options->has_view ? ms_options_view(options) : MS_VIEW_TIME;
    top.view.place.grouping = options->by_thread ? MS_BY_THREAD
                              : top.view.measure == MS_VIEW_HELD || top.view.measure == MS_VIEW_PEAK
                                  ? MS_BY_LINE
                                  : MS_BY_FUNCTION;
    struct ms_error err;
    int status = watch(&top, options, &err) < 0 ? ms_print_error(&err) : MS_EXIT_DONE;
    ms_vec_each(path, &top.saved) {
        ms_say("Wrote %s.", *path);
        free(*path);
    }
    ms_vec_free(&top.saved);
    ms_top_view_free(&top.view);
    ms_top_history_free(&top.history);
    ms_session_close(&top.session);
    return status;
}

int ms_command_top(const struct ms_options *options)
{
    struct ms_options watching = *options;
    struct ms_error err;
    watching.sampling.watches_gil = true;
    if (!watching.pid && ms_top_choose(&watching, &err) < 0)
        return ms_print_error(&err);
    return watching.pid ? show_target(&watching) : MS_EXIT_DONE;
}
