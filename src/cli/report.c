#include <signal.h>
#include <string.h>

#include "memspy/base/text.h"
#include "memspy/cli/commands.h"
#include "memspy/cli/inputs.h"
#include "memspy/cli/load.h"
#include "memspy/cli/messages.h"
#include "memspy/cli/output.h"
#include "memspy/report/summary.h"
#include "memspy/report/verdict.h"

/* In the current folder, and named after the capture. NULL for standard output. */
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
    if (result == 0 && !(base.recording.figures.ticks && profile->recording.figures.ticks))
        result = ms_fail(err, MS_ERR_BAD_FILE, "%s has no sampled time to compare",
                         base.recording.figures.ticks ? options->capture : options->base);
    if (result == 0) {
        if (base.recording.native != profile->recording.native)
            ms_say(
                "Only one of the two has native frames, so they compare badly; add --no-native.");
        if (base.recording.cut)
            ms_say("%s was cut short.", options->base);
        *ret = ms_baseline_import(profile, &base, options->base);
    }
    ms_profile_free(&base);
    return result;
}

static int report(struct ms_profile *profile, struct ms_baseline *baseline,
                  struct ms_holdings *holdings, const struct ms_options *options,
                  struct ms_error *err)
{
    ms_autofree char *path = output_path(options);
    if (ms_inputs_protect(options, path, err) < 0 || ms_output_reserve(path, err) < 0 ||
        ms_load(profile, options->capture, options->range, options->selection, err) < 0 ||
        (options->base && load_baseline(profile, options, baseline, err) < 0))
        return -1;
    if (options->sampling.memory && !profile->recording.memory)
        return ms_fail(err, MS_ERR_BAD_FILE, "%s was recorded without --memory", options->capture);
    struct ms_report report = ms_output_plan_report(options, profile, holdings);
    report.baseline = options->base ? baseline : NULL;
    ms_write_caveats(stderr, profile);
    if (report.view != MS_VIEW_TIME && options->format != ms_format_named("text"))
        ms_write_blind_spots(stderr, holdings);
    if (ms_output_report(path, options->format, &report, err) < 0)
        return -1;
    if (!ms_is_stdout(path))
        ms_say("Wrote %s.", path);
    return 0;
}

int ms_command_report(const struct ms_options *options)
{
    struct ms_profile profile = {0};
    struct ms_baseline baseline = {0};
    struct ms_holdings holdings = {0};
    struct ms_error err;
    signal(SIGXFSZ, SIG_IGN);
    int result = report(&profile, &baseline, &holdings, options, &err);
    ms_holdings_free(&holdings);
    ms_tallies_free(&baseline.tallies);
    ms_profile_free(&profile);
    return result < 0 ? ms_complain(&err) : MS_EXIT_DONE;
}
