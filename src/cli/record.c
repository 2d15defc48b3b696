#include "memspy/cli/record.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "memspy/base/messages.h"
#include "memspy/base/output_lock.h"
#include "memspy/cli/exit_status.h"
#include "memspy/cli/report_output.h"
#include "memspy/cli/settings.h"
#include "memspy/report/formats.h"
#include "memspy/report/outcome.h"
#include "memspy/report/summary.h"
#include "memspy/report/verdict.h"
#include "memspy/target/kernel.h"

/* The lines of a verdict or a peak that are printed beside a report that went to a file. */
#define SUMMARY_LINES 5

/* The files of one recording. Each may be NULL; "-" is standard output. */
struct plan {
    char *capture;
    char *report;
    bool prints_hottest;
};

static bool makes_own_files(const struct ms_options *options)
{
    return !options->output && !(options->format->traits & MS_FORMAT_PRINTED);
}

static struct plan make_plan(const struct ms_options *options, pid_t pid)
{
    const struct ms_format *capture = ms_format_named("capture");
    bool only_capture = options->format == capture;
    if (!makes_own_files(options)) {
        char *path = ms_strdup(options->output ?: "-");
        return only_capture ? (struct plan){.capture = path} : (struct plan){.report = path};
    }
    const char *extension = options->format->extensions[0];
    ms_autofree char *stem = ms_output_new_stem(pid, capture->extensions[0], extension);
    return (struct plan){.capture = ms_format("%s%s", stem, capture->extensions[0]),
                         .report = only_capture ? NULL : ms_format("%s%s", stem, extension),
                         .prints_hottest = true};
}

int ms_record_check(const struct ms_options *options, struct ms_error *err)
{
    if (options->sampling.memory && ms_kernel_check_run_counts("--memory", err) < 0)
        return -1;
    if (!makes_own_files(options))
        return ms_output_reserve(options->output, err);
    struct ms_error problem;
    ms_autofree char *path = ms_output_new_stem(0, "", "");
    if (ms_output_check(path, &problem) == 0)
        return 0;
    return ms_fail(err, problem.kind,
                   "cannot write in the current folder%s; name a file with -o, or use -f text",
                   strrchr(problem.text, ':'));
}

static void show_progress(const struct ms_session *session, const struct ms_options *options)
{
    const struct ms_stats *stats = &session->events.stats;
    uint64_t duration = options->sampling.duration;
    ms_autofree char *of = duration ? ms_format(" of %g", ms_seconds(duration)) : ms_strdup("");
    ms_progress("Sampling %d: %.1f%s s, %" PRIu64 " samples, %" PRIu64 " dropped. Ctrl-C stops.",
                session->pid, ms_seconds(stats->time), of, stats->samples,
                ms_dropped_samples(stats));
}

static int sample_to_the_end(struct ms_session *session, const struct ms_options *options,
                             const struct plan *plan, struct ms_error *err)
{
    if (ms_session_start(session, plan->capture, err) < 0)
        return -1;
    const struct ms_output *output = &session->sink.output;
    if (output->draft_path && strcmp(output->draft_path, output->final_path) != 0)
        ms_say("Recording to %s, which replaces %s at the end.", output->draft_path, output->name);

    int result = 0;
    while (result == 0 && !ms_session_is_over(session) && !session->sink.failed) {
        /* A program that memspy started has the terminal to itself. */
        if (!options->program)
            show_progress(session, options);
        ms_session_wait(session, -1);
        if (session->requests.suspend)
            result = ms_session_suspend(session, err);
    }
    ms_session_stop(session);
    ms_progress_clear();
    return result;
}

/* Prints the table and writes the report. The table goes first, since it needs no disk. */
static int write_reports(const struct ms_session *session, const struct ms_options *options,
                         const struct plan *plan, struct ms_error *err)
{
    /* A capture that went down a pipe cannot be read back. */
    bool has_verdict =
        (options->sampling.memory || session->has_peak_or_end) && session->sink.output.draft_path;
    if (!plan->report && !plan->prints_hottest && !has_verdict)
        return 0;
    struct ms_profile profile = {0};
    struct ms_selection selection = MS_SELECT_ALL;
    selection.keeps_timeline = options->selection.keeps_timeline;
    struct ms_leak_estimate estimate = {0};
    int result = ms_capture_sink_read(&session->sink, &selection, &profile, err);
    struct ms_report report = ms_output_plan_report(options, &profile, &estimate);
    int printed = 0;
    if (result == 0 && plan->prints_hottest)
        printed = ms_output_report(NULL, ms_format_named("text"), &report, err);
    if (result == 0 && plan->report)
        result = ms_output_report(plan->report, options->format, &report, err);
    /* The verdict, the peak and the ends are always printed, even if the report went to a file. */
    bool was_printed = plan->prints_hottest ||
                       (options->format == ms_format_named("text") && ms_is_stdout(plan->report));
    bool lacks_verdict = options->sampling.memory && !(was_printed && report.view != MS_VIEW_TIME);
    if (lacks_verdict)
        ms_write_verdict(stderr, &estimate, SUMMARY_LINES);
    if (!was_printed)
        ms_write_outcome(stderr, &report, SUMMARY_LINES);
    if (lacks_verdict)
        ms_write_blind_spots(stderr, &estimate);
    ms_leak_estimate_free(&estimate);
    ms_profile_free(&profile);
    return result ?: printed;
}

static int explain_no_python(const struct ms_session *session, const struct ms_options *options,
                             struct ms_error *err)
{
    if (session->events.stats.unread_processes)
        return ms_fail(err, MS_ERR_NOT_PYTHON, "no Python could be read; %s",
                       session->events.refusal.text);
    if (options->sampling.subprocesses)
        return ms_fail(err, MS_ERR_NOT_PYTHON,
                       "no running Python was seen in process %d or under it", session->pid);
    return ms_fail(
        err, MS_ERR_NOT_PYTHON,
        "no running Python was seen in %s. If it starts Python as a child, add --subprocesses",
        options->program[0]);
}

static void name_files(const char *capture, const char *report)
{
    if (!ms_is_stdout(capture) && !ms_is_stdout(report))
        ms_say("Wrote %s and %s.", capture, report);
    else if (!ms_is_stdout(capture) || !ms_is_stdout(report))
        ms_say("Wrote %s.", ms_is_stdout(capture) ? report : capture);
}

static int finish(struct ms_session *session, const struct ms_options *options, struct plan *plan,
                  struct ms_error *err)
{
    struct ms_error failure = session->sink.failure;
    bool failed = session->sink.failed || ms_session_check(session, &failure) < 0;
    if (failed && !session->sink.has_samples)
        return ms_fail(err, failure.kind, "%s", failure.text);
    if (!session->profile.processes.count && (options->program || options->sampling.subprocesses))
        return explain_no_python(session, options, err);

    /* A failed run replaces no file. */
    if (failed && !ms_is_stdout(plan->report)) {
        ms_autofree char *wanted = plan->report;
        plan->report = ms_output_spare_path(wanted);
    }
    int written = write_reports(session, options, plan, err);
    if (session->events.targets_ended && !options->program && !failed)
        ms_say("Process %d has ended.", session->pid);
    ms_write_quality(stderr, &session->profile);
    ms_write_caveats(stderr, &session->profile);

    bool has_capture = plan->capture && !failed;
    if (has_capture && ms_capture_sink_commit(&session->sink, err) < 0)
        return -1;
    name_files(has_capture ? plan->capture : NULL, written == 0 ? plan->report : NULL);
    return failed ? ms_fail(err, failure.kind, "%s", failure.text) : written;
}

static int record(struct ms_session *session, const struct ms_options *options, pid_t pid,
                  struct plan *plan, struct ms_error *err)
{
    if (ms_session_open(session, ms_session_settings_of(options), pid, err) < 0) {
        bool over_already =
            options->program && (err->kind == MS_ERR_GONE || err->kind == MS_ERR_NOT_PYTHON);
        return over_already ? explain_no_python(session, options, err) : -1;
    }
    signal(SIGPIPE, SIG_IGN);
    if (sample_to_the_end(session, options, plan, err) < 0 ||
        finish(session, options, plan, err) < 0)
        return -1;
    return ms_session_check_whole(session, err);
}

int ms_record(struct ms_session *session, const struct ms_options *options, pid_t pid)
{
    struct ms_error err;
    struct plan plan = make_plan(options, pid);
    int status =
        record(session, options, pid, &plan, &err) < 0 ? ms_print_error(&err) : MS_EXIT_DONE;
    if (session->sink.output.draft_path && session->sink.has_samples)
        ms_say("What was recorded is in %s.", session->sink.output.draft_path);
    ms_capture_sink_close(&session->sink);
    ms_output_unlock_all();
    free(plan.capture);
    free(plan.report);
    return status;
}
