/* Writes a profile as text: its findings, and then tables. One of the writers in formats.h. */
#include "memspy/base/text.h"
#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/report/diff_text.h"
#include "memspy/report/events.h"
#include "memspy/report/formats.h"
#include "memspy/report/label.h"
#include "memspy/report/outcome.h"
#include "memspy/report/table.h"
#include "memspy/report/time_findings.h"
#include "memspy/report/verdict.h"

static size_t line_limit(const struct ms_report *report)
{
    return (report->row_limit - 1) / 3 + 1;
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
        print_table(out, report, MS_BY_LINE, line_limit(report));
}

static void write_time_text(FILE *out, const struct ms_report *report)
{
    ms_write_time_findings(out, report->profile, line_limit(report));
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
    ms_write_events(out, report);
    if (report->baseline)
        ms_write_diff_text(out, report);
    else if (report->view != MS_VIEW_TIME)
        ms_write_memory_text(out, report);
    else
        write_time_text(out, report);
}
