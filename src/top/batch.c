#include "memspy/top/batch.h"

#include <inttypes.h>

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"
#include "memspy/report/formats.h"
#include "memspy/report/label.h"
#include "memspy/report/outcome.h"
#include "memspy/report/summary.h"
#include "memspy/report/table.h"

static void print_activity(FILE *out, const struct ms_top_picture *picture)
{
    const struct ms_stats *stats = &picture->recording.stats;
    struct ms_top_moment now = ms_top_picture_now(picture);
    fprintf(out, "Active %.0f%% (overall %.0f%%)   ", now.active,
            ms_percent(stats->active_ticks, stats->ticks));
    if (stats->without_gil)
        fputs("GIL off", out);
    else
        fprintf(out, "GIL %.0f%% (overall %.0f%%)", now.gil,
                ms_percent(stats->gil_ticks, stats->ticks));
    fprintf(out, "   Threads %" PRIu64, stats->threads);
    if (now.resident)
        fprintf(out, "   Resident %s", ms_size_text(now.resident).text);
    fputc('\n', out);
}

static void print_table(FILE *out, const struct ms_report *report, const struct ms_tallies *tallies,
                        enum ms_grouping grouping)
{
    fputc('\n', out);
    ms_table_print(out,
                   (struct ms_rank_query){
                       .profile = report->profile, .tallies = tallies, .grouping = grouping},
                   report->view, report->row_limit);
}

void ms_top_print(FILE *out, const struct ms_report *report, const struct ms_top_picture *picture)
{
    bool shows_time = report->view == MS_VIEW_TIME;
    const struct ms_tallies *tallies = &picture->since_start;
    ms_autofree char *title = ms_profile_title(report->profile);
    ms_autofree char *quality = shows_time || !picture->recording.memory
                                    ? ms_quality_line(&picture->recording, tallies->weight)
                                    : ms_memory_quality_line(&picture->recording);
    fprintf(out, "%s\n", title);
    print_activity(out, picture);
    fprintf(out, "%s\n", quality);
    ms_autofree char *end =
        picture->last_end.date ? ms_end_text(report->profile, &picture->last_end) : NULL;
    if (end)
        fprintf(out, "%s\n", end);
    if (!shows_time) {
        ms_write_memory_text(out, report);
    } else {
        if (report->by_process)
            print_table(out, report, tallies, MS_BY_PROCESS);
        if (report->by_thread)
            print_table(out, report, tallies, MS_BY_THREAD);
        print_table(out, report, tallies, MS_BY_FUNCTION);
        if (!picture->recording.stats.samples)
            fprintf(out, "No samples: %s\n", ms_explain_empty(&picture->recording));
    }
    fputc('\n', out);
}
