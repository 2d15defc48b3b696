#include "memspy/cli/report_output.h"
#include "memspy/cli/option_rules.h"

#define WRITE_BUFFER_SIZE ((size_t)256 << 10)

struct ms_report ms_output_plan_report(const struct ms_options *options,
                                       const struct ms_profile *profile,
                                       struct ms_leak_estimate *estimate)
{
    bool has_view = profile->recording.memory || options->has_view;
    ms_leak_estimate_compute(profile, estimate);
    return (struct ms_report){
        .profile = profile,
        .estimate = estimate,
        .view = has_view ? ms_options_view(options) : MS_VIEW_TIME,
        .has_chosen_mode =
            options->tasks || (options->command == MS_FOR_REPORT && options->selection.has_mode),
        .by_thread = options->by_thread,
        .by_process = options->by_process,
        .row_limit = options->rows};
}

int ms_output_report(const char *path, const struct ms_format *format,
                     const struct ms_report *report, struct ms_error *err)
{
    struct ms_output output;
    if (ms_output_open(&output, path, err) < 0)
        return -1;
    /* The largest reports are written far faster in large pieces. */
    ms_autofree char *buffer = output.stream == stdout ? NULL : ms_alloc(WRITE_BUFFER_SIZE);
    if (buffer)
        setvbuf(output.stream, buffer, _IOFBF, WRITE_BUFFER_SIZE);
    format->write(output.stream, report);
    return ms_output_close(&output, err);
}
