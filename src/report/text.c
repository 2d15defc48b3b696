/* Writes a profile, or a comparison of two, as text tables. One of the writers in formats.h. */
#include <math.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/report/formats.h"
#include "memspy/report/label.h"
#include "memspy/report/outcome.h"
#include "memspy/report/table.h"
#include "memspy/report/verdict.h"

struct changed_function {
    uint32_t frame;
    struct ms_change own;
    struct ms_change total;
};

typedef MS_VEC(struct changed_function) changes;

static double step_of(struct ms_change change)
{
    return change.after - change.before;
}

/*
 * Returns the change to rank by: in own time unless that is noise, since the totals of callers
 * change along with their callees.
 */
static struct ms_change main_change(const struct changed_function *function)
{
    return function->own.is_noise ? function->total : function->own;
}

static int largest_change_first(const void *left, const void *right)
{
    const struct changed_function *a = left;
    const struct changed_function *b = right;
    return MS_COMPARE(a->own.is_noise, b->own.is_noise)
               ?: MS_COMPARE(fabs(step_of(main_change(b))), fabs(step_of(main_change(a))))
               ?: MS_COMPARE(a->frame, b->frame);
}

static void print_change(FILE *out, struct ms_change change)
{
    fprintf(out, "%6.1f%% %6.1f%% ", change.before * 100, change.after * 100);
    if (change.is_noise)
        fprintf(out, "%7s  ", "~");
    else
        fprintf(out, "%+7.1f  ", step_of(change) * 100);
}

static void print_changes(FILE *out, const struct ms_profile *profile, const changes *functions,
                          bool slower)
{
    bool any = false;
    ms_vec_each(function, functions) {
        if ((step_of(main_change(function)) > 0) != slower)
            continue;
        if (!any)
            fprintf(out,
                    "\n%s\n"
                    " --------- own --------   -------- total -------\n"
                    " BEFORE   AFTER  CHANGE   BEFORE   AFTER  CHANGE  FUNCTION\n",
                    slower ? "Slower" : "Faster");
        any = true;
        print_change(out, function->own);
        print_change(out, function->total);
        ms_autofree char *label = ms_rank_label(profile, MS_BY_FUNCTION, function->frame);
        fprintf(out, "%s\n", label);
    }
}

static void print_comparison(FILE *out, const struct ms_report *report)
{
    const struct ms_profile *profile = report->profile;
    const struct ms_baseline *baseline = report->baseline;
    ms_ranking ranking = {0};
    ms_rank((struct ms_rank_query){.profile = profile,
                                   .tallies = &profile->tallies,
                                   .base = &baseline->tallies},
            &ranking);
    changes functions = {0};
    ms_vec_each(rank, &ranking) {
        struct changed_function function = {
            .frame = rank->id,
            .own = ms_change_of(profile, baseline, rank->base.own, rank->weights.own),
            .total = ms_change_of(profile, baseline, rank->base.total, rank->weights.total)};
        if (!main_change(&function).is_noise)
            ms_vec_push(&functions, function);
    }
    ms_vec_sort(&functions, largest_change_first);

    ms_autofree char *against = ms_baseline_line(baseline);
    struct ms_change whole =
        ms_change_of(profile, baseline, baseline->tallies.weight, profile->tallies.weight);
    fprintf(
        out,
        "%s\n\nPercentages are shares of each recording's length: 100%% is one thread all the time."
        "\nAltogether %.1f%% before, %.1f%% after.\n",
        against, whole.before * 100, whole.after * 100);
    print_changes(out, profile, &functions, true);
    print_changes(out, profile, &functions, false);
    size_t rest = ranking.count - functions.count;
    fprintf(out, "\n%zu %sfunction%s changed by no more than sampling explains (~).\n", rest,
            functions.count ? "other " : "", ms_plural(rest));
    ms_vec_free(&functions);
    ms_vec_free(&ranking);
}

static void print_table(FILE *out, const struct ms_report *report, enum ms_grouping grouping,
                        size_t limit)
{
    fputc('\n', out);
    ms_table_print(out,
                   (struct ms_rank_query){.profile = report->profile,
                                          .tallies = ms_report_tallies(report),
                                          .grouping = grouping},
                   report->view, limit);
}

static void print_tables(FILE *out, const struct ms_report *report)
{
    if (report->by_process || report->profile->processes.count > 1)
        print_table(out, report, MS_BY_PROCESS, report->row_limit);
    if (report->by_thread)
        print_table(out, report, MS_BY_THREAD, report->row_limit);
    print_table(out, report, MS_BY_FUNCTION, report->row_limit);
    if (report->view != MS_VIEW_HELD && report->view != MS_VIEW_PEAK)
        print_table(out, report, MS_BY_LINE, report->row_limit / 3);
}

static size_t line_limit(const struct ms_report *report)
{
    return report->row_limit ? report->row_limit / 3 : SIZE_MAX;
}

static void write_time_text(FILE *out, const struct ms_report *report)
{
    if (report->profile->tallies.weight)
        print_tables(out, report);
    if (ms_peak_is_notable(report->estimate) || report->profile->timeline.ends.count)
        fputc('\n', out);
    ms_write_outcome(out, report, line_limit(report));
}

/* The verdict goes last, where it stays on the screen. */
void ms_write_memory_text(FILE *out, const struct ms_report *report)
{
    const struct ms_leak_estimate *estimate = report->estimate;
    if (ms_report_tallies(report)->weight) {
        ms_autofree char *caption = ms_view_caption(report->view, estimate);
        fprintf(out, "\n%s:\n", caption);
        print_tables(out, report);
    }
    fputc('\n', out);
    if (report->profile->recording.memory)
        ms_write_verdict(out, estimate, line_limit(report));
    ms_write_outcome(out, report, line_limit(report));
    ms_write_blind_spots(out, estimate);
}

void ms_write_text(FILE *out, const struct ms_report *report)
{
    const struct ms_profile *profile = report->profile;
    ms_autofree char *title = ms_profile_title(profile);
    ms_autofree char *quality = ms_report_quality_line(report);
    fprintf(out, "%s\nFrom %s", title,
            ms_date_text(profile->recording.start, MS_DATE_FORMAT " %Z").text);
    if (profile->recording.host) {
        fputs(" on ", out);
        ms_put_escaped(out, profile->recording.host, "");
    }
    fprintf(out, "\n%s\n", quality);
    if (report->baseline)
        print_comparison(out, report);
    else if (report->view != MS_VIEW_TIME)
        ms_write_memory_text(out, report);
    else
        write_time_text(out, report);
}
