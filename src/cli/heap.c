/* `memspy heap`, called by main.c: gets one or two heap snapshots, and writes the report. */
#include "memspy/report/heap.h"

#include "memspy/base/messages.h"
#include "memspy/base/output.h"
#include "memspy/cli/commands.h"
#include "memspy/cli/heap_source.h"
#include "memspy/cli/inputs.h"

static int write_report(const char *path, const struct ms_heap_format *format,
                        const struct ms_heap_report *report, struct ms_error *err)
{
    struct ms_output output;
    if (ms_output_open(&output, path, err) < 0)
        return -1;
    format->write(output.stream, report);
    return ms_output_close(&output, err);
}

/*
 * Writes the report to @path. If that is a file, also prints the usual report, unless the file is
 * JSON or in that same format.
 */
static int write_all(const struct ms_options *options, const char *path,
                     struct ms_heap_report *report, struct ms_error *err)
{
    const struct ms_heap_snapshot *snapshot = report->findings->snapshot;
    const struct ms_heap_format *format = options->heap.format;
    const struct ms_heap_format *text = ms_heap_format_named("text");
    const struct ms_heap_format *printed = options->json ? ms_heap_format_named("json") : text;
    bool to_file = !ms_is_stdout(path);
    bool is_snapshot = format == ms_heap_format_named("snapshot");
    struct ms_error problem;
    report->explained = options->heap.why ? ms_heap_snapshot_explain(snapshot, options->heap.why,
                                                                     &report->chains, &problem)
                                          : NULL;
    bool is_unknown_type = options->heap.why && !report->explained;

    /* The snapshot cost the target a pause, so a mistyped name must not lose it. */
    if ((!is_unknown_type || (to_file && is_snapshot)) &&
        write_report(path, format, report, err) < 0)
        return -1;
    if (is_unknown_type)
        return ms_fail(err, MS_ERR_BAD_FILE, "%s", problem.text);
    bool prints_too = to_file && format != printed && format != ms_heap_format_named("json") &&
                      !ms_output_is_in_place(path);
    if (prints_too && write_report(NULL, printed, report, err) < 0)
        return -1;
    ms_autofree char *cost = ms_heap_cost_text(snapshot);
    if (options->pid && (prints_too ? printed : format) != text)
        ms_say("%s", cost);
    if (to_file)
        ms_say("Wrote %s", path);
    return 0;
}

static int run(const struct ms_options *options, struct ms_heap_snapshot *snapshot,
               struct ms_heap_snapshot *earlier, struct ms_error *err)
{
    bool is_first_only = false;
    if (ms_inputs_protect(options, options->output, err) < 0 ||
        ms_output_reserve(options->output, err) < 0 ||
        (options->base && ms_heap_snapshot_load(options->base, earlier, err) < 0))
        return -1;
    if (options->capture
            ? ms_heap_snapshot_load(options->capture, snapshot, err) < 0
            : ms_heap_snapshot_of_process(options, snapshot, earlier, &is_first_only, err) < 0)
        return -1;
    if (options->heap.shows_strings && !snapshot->has_strings)
        ms_say("%s was taken without --strings, so it has none to show.", options->capture);

    struct ms_findings findings;
    struct ms_heap_report report = {.findings = &findings, .rows = options->rows};
    bool compares = options->base || (options->heap.watch && !is_first_only);
    ms_findings_build(&findings, snapshot, compares ? earlier : NULL);
    /* A failed run replaces no file. */
    ms_autofree char *spare = is_first_only && !ms_is_stdout(options->output)
                                  ? ms_output_spare_path(options->output)
                                  : NULL;
    struct ms_error problem;
    int result =
        write_all(options, spare ?: options->output, &report, is_first_only ? &problem : err);
    if (result < 0 && is_first_only)
        ms_print_error(&problem);
    ms_vec_free(&report.chains);
    ms_findings_free(&findings);
    return is_first_only ? -1 : result;
}

int ms_command_heap(const struct ms_options *options)
{
    struct ms_heap_snapshot snapshot = {0};
    struct ms_heap_snapshot earlier = {0};
    struct ms_error err;
    int result = run(options, &snapshot, &earlier, &err);
    ms_heap_snapshot_free(&snapshot);
    ms_heap_snapshot_free(&earlier);
    return result < 0 ? ms_print_error(&err) : MS_EXIT_DONE;
}
