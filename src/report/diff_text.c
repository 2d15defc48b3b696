#include "memspy/report/diff_text.h"

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/report/table.h"

char *ms_change_text(const struct ms_baseline *baseline, struct ms_change change)
{
    return baseline->compares_totals
               ? ms_format("%.2f s before, %.2f s after", change.before, change.after)
               : ms_format("%.1f%% of the time before, %.1f%% after", change.before * 100,
                           change.after * 100);
}

char *ms_diff_headline(const struct ms_report *report, const struct ms_comparison *comparison)
{
    if (comparison->lead_frame == MS_NO_FRAME)
        return ms_strdup("No function changed by more than sampling explains.");
    ms_autofree char *label =
        ms_rank_label(report->profile, MS_BY_FUNCTION, comparison->lead_frame);
    ms_autofree char *change = ms_change_text(report->baseline, comparison->lead);
    return ms_format("%s got %s: %s.", label,
                     ms_step_of(comparison->lead) > 0 ? "slower" : "faster", change);
}

char *ms_diff_totals(const struct ms_report *report, const struct ms_comparison *comparison)
{
    const struct ms_baseline *baseline = report->baseline;
    const struct ms_recording *recording = &report->profile->recording;
    struct ms_change whole = comparison->whole;
    ms_autofree char *change = ms_change_text(baseline, whole);
    ms_autofree char *growth =
        whole.before ? ms_format(" (%+.0f%%)", ms_step_of(whole) / whole.before * 100) : NULL;
    ms_autofree char *method =
        baseline->compares_totals
            ? ms_format("Whole runs are compared, in seconds. They lasted %.2f s and %.2f s.",
                        ms_seconds(baseline->recording.end - baseline->recording.start),
                        ms_seconds(recording->end - recording->start))
            : ms_strdup("Stretches are compared, for each second recorded: 100% is one thread all "
                        "the time.");
    return ms_format("Total %s: %s%s.\n%s%s", ms_mode_time_name(recording->mode), change,
                     growth ?: "", method,
                     baseline->has_idle_threads ? "\nThreads that only slept are left out." : "");
}

static void print_change(FILE *out, const struct ms_baseline *baseline, struct ms_change change)
{
    if (baseline->compares_totals)
        fprintf(out, "%6.2fs %6.2fs ", change.before, change.after);
    else
        fprintf(out, "%6.1f%% %6.1f%% ", change.before * 100, change.after * 100);
    if (change.is_noise)
        fprintf(out, "%7s  ", "~");
    else if (baseline->compares_totals)
        fprintf(out, "%+6.2fs  ", ms_step_of(change));
    else
        fprintf(out, "%+7.1f  ", ms_step_of(change) * 100);
}

static void print_changes(FILE *out, const struct ms_report *report,
                          const struct ms_comparison *comparison, bool slower)
{
    size_t count = 0;
    ms_vec_each(function, &comparison->functions) {
        if ((ms_step_of(ms_main_change(function)) > 0) != slower || ++count > report->row_limit)
            continue;
        if (count == 1)
            fprintf(out,
                    "\n%s\n"
                    " --------- own --------   -------- total -------\n"
                    " BEFORE   AFTER  CHANGE   BEFORE   AFTER  CHANGE  FUNCTION\n",
                    slower ? "Slower" : "Faster");
        print_change(out, report->baseline, function->own);
        print_change(out, report->baseline, function->total);
        ms_autofree char *label = ms_rank_label(report->profile, MS_BY_FUNCTION, function->frame);
        fprintf(out, "%s\n", label);
    }
    if (count > report->row_limit)
        fprintf(out, "%50s... and %zu more\n", "", count - report->row_limit);
}

void ms_write_diff_text(FILE *out, const struct ms_report *report)
{
    struct ms_comparison comparison = ms_compare(report->profile, report->baseline);
    ms_autofree char *against = ms_baseline_line(report->baseline);
    ms_autofree char *headline = ms_diff_headline(report, &comparison);
    ms_autofree char *totals = ms_diff_totals(report, &comparison);
    fprintf(out, "%s\n\n%s\n%s\n", against, headline, totals);
    print_changes(out, report, &comparison, true);
    print_changes(out, report, &comparison, false);
    if (comparison.functions.count)
        fprintf(out, "\n%zu other function%s changed by no more than sampling explains (~).\n",
                comparison.unchanged, ms_plural(comparison.unchanged));
    ms_vec_free(&comparison.functions);
}
