#include "memspy/cli/record.h"

#include <inttypes.h>
#include <signal.h>
#include <string.h>

#include "memspy/base/clock.h"
#include "memspy/cli/commands.h"
#include "memspy/cli/messages.h"
#include "memspy/cli/output.h"
#include "memspy/report/summary.h"
#include "memspy/report/table.h"

#define HOTTEST_ROWS 20

static void show_progress(const struct ms_session *session, const struct ms_options *options)
{
    const struct ms_figures *figures = &session->news.figures;
    uint64_t duration = options->sampling.duration;
    ms_autofree char *of =
        duration ? ms_format(" of %g", (double)duration / MS_SECOND) : ms_strdup("");
    ms_progress("Sampling %d: %.1f%s s, %" PRIu64 " samples, %" PRIu64 " dropped. Ctrl-C stops.",
                session->process.pid, (double)figures->time / MS_SECOND, of, figures->samples,
                ms_dropped_samples(figures));
}

static int sample_to_the_end(struct ms_session *session, const struct ms_options *options,
                             struct ms_error *err)
{
    int result = ms_sampler_start(session->sampler, err);
    while (result == 0 && !ms_session_is_over(session)) {
        /* A program that memspy started has the terminal to itself. */
        if (!options->program)
            show_progress(session, options);
        ms_session_wait(session, -1);
        ms_session_record(session);
        if (session->requests.suspend)
            result = ms_session_suspend(session, err);
    }
    ms_session_stop(session);
    ms_progress_clear();
    return result;
}

static int write_result(struct ms_report report, const struct ms_options *options,
                        struct ms_error *err)
{
    struct ms_output output;
    if (ms_output_open(&output, options->output, err) < 0)
        return -1;
    if (!options->format && !options->output)
        report.row_limit = HOTTEST_ROWS;
    (options->format ?: ms_format_named("text"))->write(output.stream, &report);
    return ms_output_close(&output, err);
}

static int complain_of_no_python(const struct ms_options *options)
{
    ms_say("memspy: no running Python was seen in %s. If it starts Python as a child, give that "
           "command instead, or use `memspy attach` on the child",
           options->program[0]);
    return MS_EXIT_FAILED;
}

int ms_record(struct ms_session *session, const struct ms_options *options, pid_t pid)
{
    struct ms_error err;
    if (ms_session_open(session, options, pid, &err) < 0) {
        bool over_already =
            options->program && (err.kind == MS_ERR_GONE || err.kind == MS_ERR_NOT_PYTHON);
        return over_already ? complain_of_no_python(options) : ms_complain(&err);
    }
    if (sample_to_the_end(session, options, &err) < 0)
        return ms_complain(&err);

    /* A failed run leaves an existing file alone. */
    struct ms_error verdict;
    bool failed = ms_session_verdict(session, &verdict) < 0;
    if (failed && !session->profile.weight)
        return ms_complain(&verdict);
    if (!session->news.figures.python_version[0])
        return complain_of_no_python(options);

    signal(SIGPIPE, SIG_IGN);
    struct ms_report report = ms_session_report(session);
    int written = write_result(report, options, &err);
    if (session->news.targets_ended && !options->program && !failed)
        ms_say("Process %d has ended.", session->process.pid);
    ms_write_summary(stderr, &report, session->news.problem.text);
    if (written < 0)
        return ms_complain(&err);
    if (options->output && strcmp(options->output, "-") != 0)
        ms_say("Wrote %s.", options->output);
    return failed ? ms_complain(&verdict) : MS_EXIT_DONE;
}
