#include "memspy/report/table.h"

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/report/label.h"

double ms_percent(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

double ms_rate_reached(const struct ms_figures *figures)
{
    return figures->time ? (double)figures->ticks * MS_SECOND / (double)figures->time : 0;
}

uint64_t ms_dropped_samples(const struct ms_figures *figures)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < MS_DROP_REASON_COUNT; i++)
        sum += figures->dropped[i];
    return sum;
}

char *ms_table_title(const struct ms_report *report)
{
    ms_autofree char *command = ms_escape(report->command, "");
    const struct ms_figures *figures = report->figures;
    ms_autofree char *inner = report->inner_pid != report->pid
                                  ? ms_format(" (%d in its namespace)", report->inner_pid)
                                  : ms_strdup("");
    return ms_format("Process %d%s, Python %s%s: %s", report->pid, inner,
                     figures->python_version[0] ? figures->python_version : "not seen",
                     figures->free_threaded ? " free-threaded" : "", command);
}

char *ms_table_header(enum ms_grouping grouping)
{
    static const char *const names[] = {
        [MS_BY_FUNCTION] = "FUNCTION", [MS_BY_LINE] = "LINE", [MS_BY_THREAD] = "THREAD"};
    return ms_format("%6s %7s %9s %9s  %s", "OWN%", "TOTAL%", "OWN", "TOTAL", names[grouping]);
}

char *ms_table_row(const struct ms_profile *profile, enum ms_grouping grouping,
                   const struct ms_rank *rank)
{
    ms_autofree char *label =
        grouping == MS_BY_THREAD
            ? ms_thread_text(&profile->threads.items[rank->id])
            : ms_short_label(&profile->frames.items[rank->id], grouping == MS_BY_LINE);
    return ms_format("%5.1f%% %6.1f%% %8.2fs %8.2fs  %s", ms_percent(rank->own, profile->weight),
                     ms_percent(rank->total, profile->weight), (double)rank->own / MS_SECOND,
                     (double)rank->total / MS_SECOND, label);
}

void ms_table_print(FILE *out, const struct ms_profile *profile, enum ms_grouping grouping,
                    size_t limit)
{
    ms_ranking ranking = {0};
    ms_profile_rank(profile, grouping, MS_ORDER_OWN, &ranking);
    /* A line that is only ever passed through is its function's news, not its own. */
    while (grouping == MS_BY_LINE && ranking.count && !ms_vec_last(&ranking)->own)
        ranking.count--;

    ms_autofree char *header = ms_table_header(grouping);
    size_t shown = limit ? MS_MIN(limit, ranking.count) : ranking.count;
    fprintf(out, "%s\n", header);
    for (size_t i = 0; i < shown; i++) {
        ms_autofree char *row = ms_table_row(profile, grouping, &ranking.items[i]);
        fprintf(out, "%s\n", row);
    }
    if (shown < ranking.count)
        fprintf(out, "%36s... and %zu more\n", "", ranking.count - shown);
    ms_vec_free(&ranking);
}
