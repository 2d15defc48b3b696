/* `memspy report`, called by main.c: loads captures and writes them in the chosen format. */
#include <signal.h>
#include <string.h>

#include "memspy/analysis/call_tree.h"
#include "memspy/base/messages.h"
#include "memspy/base/output.h"
#include "memspy/base/text.h"
#include "memspy/cli/commands.h"
#include "memspy/cli/inputs.h"
#include "memspy/cli/load.h"
#include "memspy/cli/report_output.h"
#include "memspy/report/diff_text.h"
#include "memspy/report/events.h"
#include "memspy/report/formats.h"
#include "memspy/report/summary.h"
#include "memspy/report/verdict.h"

/*
 * The most nodes in a flame graph that keeps threads apart: a base, plus so many for each distinct
 * stack of each thread.
 */
#define CALLS_APART_BASE 2000000
#define CALLS_APART_PER_STACK 1000

/* Returns -o, or a name in the current folder after the capture's. NULL for standard output. */
static char *output_path(const struct ms_options *options)
{
    if (options->output)
        return ms_strdup(options->output);
    if (options->format->traits & MS_FORMAT_PRINTED)
        return NULL;
    ms_autofree char *whole = realpath(options->capture, NULL);
    const char *name = ms_is_stdout(options->capture) ? "memspy" : ms_basename(options->capture);
    if (whole && (!*name || strcmp(name, ".") == 0 || strcmp(name, "..") == 0))
        name = ms_basename(whole);
    size_t length = strlen(name) - (ms_ends_with(name, ".mspy") ? strlen(".mspy") : 0);
    return ms_format("%.*s%s%s", (int)length, name, options->base ? "-diff" : "",
                     options->format->extensions[0]);
}

static int load_baseline(struct ms_profile *profile, const struct ms_options *options,
                         struct ms_baseline *ret, struct ms_error *err)
{
    struct ms_profile base = {0};
    struct ms_selection selection = options->selection;
    selection.keeps_timeline = false;
    int result = ms_load(&base, options->base, options->base_range, selection, err);
    enum ms_mode mode = profile->recording.mode;
    if (result == 0 && base.recording.mode != mode)
        result = ms_fail(err, MS_ERR_BAD_FILE,
                         "%s was recorded in %s mode and %s in %s mode; they can be compared only "
                         "in one, and --mode can read a wall recording in the other's",
                         options->capture, ms_mode_name(mode), options->base,
                         ms_mode_name(base.recording.mode));
    if (result == 0 && !(base.recording.stats.ticks && profile->recording.stats.ticks))
        result = ms_fail(err, MS_ERR_BAD_FILE, "%s has no sampled time to compare",
                         base.recording.stats.ticks ? options->capture : options->base);
    if (result == 0 && options->has_fail_over && !options->comparing &&
        ms_is_whole_run(profile) != ms_is_whole_run(&base))
        result = ms_fail(err, MS_ERR_BAD_FILE,
                         "%s is a whole run, but %s was killed or is only a stretch; --fail-over "
                         "then needs --compare total or --compare rate",
                         ms_is_whole_run(profile) ? options->capture : options->base,
                         ms_is_whole_run(profile) ? options->base : options->capture);
    if (result == 0) {
        if (base.recording.native != profile->recording.native)
            ms_say(
                "Only one of the two has native frames, so they compare badly; add --no-native.");
        if (base.recording.cut)
            ms_say("%s was cut short.", options->base);
        *ret = ms_baseline_import(profile, &base, options->base, options->comparing);
    }
    ms_profile_free(&base);
    return result;
}

/* Fails if a flame graph by thread or process, which copies each stack for each, is too large. */
static int check_flame_size(const struct ms_report *report, const struct ms_format *format,
                            struct ms_error *err)
{
    bool is_flame = format == ms_format_named("svg") || format == ms_format_named("collapsed");
    if (!is_flame || !(report->by_thread || report->by_process))
        return 0;
    const struct ms_tallies *tallies = ms_report_tallies(report);
    size_t limit = CALLS_APART_BASE + CALLS_APART_PER_STACK * tallies->count;
    if (ms_count_calls_apart(report->profile, tallies,
                             report->by_thread ? MS_BY_THREAD : MS_BY_PROCESS, limit) <= limit)
        return 0;
    return ms_fail(err, MS_ERR_BAD_FILE,
                   "there are too many stacks to keep threads or processes apart in %s; choose "
                   "some with --thread or --process, or use html",
                   format->name);
}

static int report(struct ms_profile *profile, struct ms_baseline *baseline,
                  struct ms_leak_estimate *estimate, const struct ms_options *options,
                  struct ms_error *err)
{
    ms_autofree char *path = output_path(options);
    if (ms_inputs_protect(options, path, err) < 0 || ms_output_reserve(path, err) < 0 ||
        ms_load(profile, options->capture, options->range, options->selection, err) < 0 ||
        (options->base && load_baseline(profile, options, baseline, err) < 0))
        return -1;
    if (options->sampling.memory && !profile->recording.memory)
        return ms_fail(err, MS_ERR_BAD_FILE, "%s was recorded without --memory", options->capture);
    struct ms_report report = ms_output_plan_report(options, profile, estimate);
    report.baseline = options->base ? baseline : NULL;
    if (check_flame_size(&report, options->format, err) < 0)
        return -1;
    /* A page is for a browser, and whoever asks for one in a terminal wants the events at once. */
    if (options->format == ms_format_named("html") && !ms_is_stdout(path) &&
        ms_write_events(stdout, &report)) {
        putchar('\n');
        fflush(stdout);
    }
    ms_write_caveats(stderr, profile);
    if (report.view != MS_VIEW_TIME && options->format != ms_format_named("text"))
        ms_write_blind_spots(stderr, estimate);
    if (ms_output_report(path, options->format, &report, err) < 0)
        return -1;
    if (!ms_is_stdout(path))
        ms_say("Wrote %s.", path);
    return 0;
}

/* Returns the exit status for --fail-over, and says why it is not 0. */
static int judge(const struct ms_report *report, double limit)
{
    if (!ms_is_slower_by(report->profile, report->baseline, limit))
        return MS_EXIT_DONE;
    struct ms_comparison comparison = ms_compare(report->profile, report->baseline);
    ms_autofree char *headline = ms_diff_headline(report, &comparison);
    ms_autofree char *change = ms_change_text(report->baseline, comparison.whole);
    fprintf(stderr, "The time grew by more than %g%%: %s. %s\n", limit * 100, change, headline);
    ms_vec_free(&comparison.functions);
    return MS_EXIT_SLOWER;
}

int ms_command_report(const struct ms_options *options)
{
    struct ms_profile profile = {0};
    struct ms_baseline baseline = {0};
    struct ms_leak_estimate estimate = {0};
    struct ms_error err;
    signal(SIGXFSZ, SIG_IGN);
    int result = report(&profile, &baseline, &estimate, options, &err);
    int status = result < 0 ? ms_print_error(&err) : MS_EXIT_DONE;
    if (result == 0 && options->has_fail_over)
        status = judge(&(struct ms_report){.profile = &profile, .baseline = &baseline},
                       options->fail_over);
    ms_leak_estimate_free(&estimate);
    ms_baseline_free(&baseline);
    ms_profile_free(&profile);
    return status;
}
