/* `memspy leak`, called by main.c: chooses a process, watches it, and writes the answer. */
#include "memspy/report/leak.h"

#include <signal.h>

#include "memspy/analysis/leak_causes.h"
#include "memspy/base/messages.h"
#include "memspy/base/output.h"
#include "memspy/base/text.h"
#include "memspy/cli/commands.h"
#include "memspy/cli/leak_watch.h"
#include "memspy/cli/leak_workers.h"
#include "memspy/cli/watchdog.h"

typedef void writer(FILE *out, const struct ms_leak_answer *answer);

static int write_answer(const char *path, writer *write, const struct ms_leak_answer *answer,
                        struct ms_error *err)
{
    struct ms_output output;
    if (ms_output_open(&output, path, err) < 0)
        return -1;
    write(output.stream, answer);
    return ms_output_close(&output, err);
}

/* Standard output goes first, since it needs no disk. */
static int write_all(const struct ms_options *options, const struct ms_leak_answer *answer,
                     struct ms_error *err)
{
    const char *path = options->output;
    int printed =
        write_answer(NULL, options->json ? ms_write_leak_json : ms_write_leak_text, answer, err);
    if (ms_is_stdout(path))
        return printed;
    if (write_answer(path,
                     ms_ends_with(path, ".json")  ? ms_write_leak_json
                     : ms_ends_with(path, ".txt") ? ms_write_leak_text
                                                  : ms_write_leak_html,
                     answer, err) < 0)
        return -1;
    ms_say("Wrote %s", path);
    return printed;
}

int ms_command_leak(const struct ms_options *options)
{
    struct ms_workers workers = {0};
    struct ms_leak_watch watch;
    struct ms_leak_answer answer = {0};
    struct ms_error err;
    if (ms_output_reserve(options->output, &err) < 0)
        return ms_print_error(&err);
    ms_watchdog_start();
    ms_workers_survey(&workers, options);
    uint64_t duration = options->sampling.duration;
    int result = ms_leak_watch_run(&watch, options, workers.chosen,
                                   duration - MS_MIN(workers.survey_time, duration / 2), &err);
    if (result == 0) {
        signal(SIGPIPE, SIG_IGN);
        ms_leak_answer_build(&answer, &watch.evidence);
        ms_workers_compare(&workers, options, !watch.session.requests.quit, &answer);
        ms_leak_watch_add_notes(&watch, &answer);
        result = write_all(options, &answer, &err);
    }
    ms_leak_answer_free(&answer);
    ms_leak_watch_close(&watch);
    ms_vec_free(&workers.all);
    return result < 0 ? ms_print_error(&err) : MS_EXIT_DONE;
}
