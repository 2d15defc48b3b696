#include "memspy/report/table.h"

#include <inttypes.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/report/label.h"

#define LABEL_COLUMN ((int)sizeof(MS_COLUMNS_HEADER) - 1)

double ms_percent(uint64_t part, uint64_t whole)
{
    return whole ? 100.0 * (double)part / (double)whole : 0;
}

double ms_rate_reached(const struct ms_stats *stats)
{
    return stats->time ? (double)stats->ticks * MS_SECOND / (double)stats->time : 0;
}

static char *amount_text(const struct ms_recording *recording, uint64_t weight)
{
    uint64_t samples =
        ms_sample_count(&(struct ms_recording){.period = ms_mean_period(recording)}, weight);
    return ms_format("%" PRIu64 " sample%s over %s", samples, ms_plural(samples),
                     ms_duration_text(recording->stats.time).text);
}

char *ms_quality_line(const struct ms_recording *recording, uint64_t weight)
{
    const struct ms_stats *stats = &recording->stats;
    ms_autofree char *amount = amount_text(recording, weight);
    return ms_format("%s, mode %s, %.*f Hz, %" PRIu64 " dropped, target paused %.2f%%%s", amount,
                     ms_mode_name(recording->mode), ms_rate_reached(stats) < 10 ? 2 : 0,
                     ms_rate_reached(stats), ms_dropped_samples(stats), ms_overhead_percent(stats),
                     recording->cut ? ", cut short" : "");
}

double ms_slowdown_percent(const struct ms_stats *stats)
{
    return ms_overhead_percent(stats) + ms_percent(stats->memory_cost, stats->memory_time);
}

char *ms_memory_quality_line(const struct ms_recording *recording)
{
    const struct ms_stats *stats = &recording->stats;
    return ms_format("%" PRIu64 " allocation%s and %" PRIu64
                     " page fault%s sampled over %s, target slowed by about %.1f%%%s",
                     stats->allocations, ms_plural(stats->allocations), stats->page_faults,
                     ms_plural(stats->page_faults), ms_duration_text(stats->time).text,
                     ms_slowdown_percent(stats), recording->cut ? ", cut short" : "");
}

char *ms_report_quality_line(const struct ms_report *report)
{
    const struct ms_profile *profile = report->profile;
    return report->view == MS_VIEW_TIME || !profile->recording.memory
               ? ms_quality_line(&profile->recording, profile->tallies.weight)
               : ms_memory_quality_line(&profile->recording);
}

char *ms_baseline_line(const struct ms_baseline *baseline)
{
    ms_autofree char *name = ms_escape(baseline->name, "");
    ms_autofree char *amount = amount_text(&baseline->recording, baseline->tallies.weight);
    return ms_format("Compared with %s: %s", name, amount);
}

const char *ms_mode_time_name(enum ms_mode mode)
{
    static const char *const names[] = {[MS_MODE_CPU] = "CPU time",
                                        [MS_MODE_WALL] = "wall time",
                                        [MS_MODE_GIL] = "time with the GIL"};
    return names[mode];
}

const char *ms_grouping_name(enum ms_grouping grouping)
{
    static const char *const names[] = {[MS_BY_FUNCTION] = "FUNCTION",
                                        [MS_BY_LINE] = "LINE",
                                        [MS_BY_THREAD] = "THREAD",
                                        [MS_BY_PROCESS] = "PROCESS"};
    return names[grouping];
}

char *ms_rank_label(const struct ms_profile *profile, enum ms_grouping grouping, uint32_t id)
{
    if (grouping == MS_BY_THREAD)
        return ms_thread_text(&profile->threads.items[id]);
    if (grouping == MS_BY_PROCESS)
        return ms_process_text(&profile->processes.items[id]);
    return ms_short_label(&profile->frames.items[id], grouping == MS_BY_LINE);
}

char *ms_rank_columns(const struct ms_rank *rank, uint64_t whole, enum ms_view view)
{
    struct ms_weights weights = rank->weights;
    if (view != MS_VIEW_TIME)
        return ms_format("%5.1f%% %6.1f%% %9s %9s  ", ms_percent(weights.own, whole),
                         ms_percent(weights.total, whole), ms_size_text(weights.own).text,
                         ms_size_text(weights.total).text);
    return ms_format("%5.1f%% %6.1f%% %8.2fs %8.2fs  ", ms_percent(weights.own, whole),
                     ms_percent(weights.total, whole), ms_seconds(weights.own),
                     ms_seconds(weights.total));
}

void ms_write_source(FILE *out, int column, const struct ms_frame *frame)
{
    if (!frame->source)
        return;
    fprintf(out, "%*s  ", column, "");
    ms_put_escaped(out, frame->source, "");
    fputs(frame->source_changed ? "  (the file has changed since the process started)\n" : "\n",
          out);
}

void ms_table_print(FILE *out, struct ms_rank_query query, enum ms_view view, size_t limit)
{
    ms_ranking ranking = {0};
    ms_rank(query, &ranking);
    /* Drop lines with no own weight: the table of functions already shows those calls. */
    while (query.grouping == MS_BY_LINE && ranking.count && !ms_vec_last(&ranking)->weights.own)
        ranking.count--;

    size_t shown = MS_MIN(limit, ranking.count);
    fprintf(out, "%s%s\n", MS_COLUMNS_HEADER, ms_grouping_name(query.grouping));
    for (size_t i = 0; i < shown; i++) {
        const struct ms_rank *rank = &ranking.items[i];
        ms_autofree char *stats = ms_rank_columns(rank, query.tallies->weight, view);
        ms_autofree char *label = ms_rank_label(query.profile, query.grouping, rank->id);
        fprintf(out, "%s%s\n", stats, label);
        if (query.grouping == MS_BY_LINE)
            ms_write_source(out, LABEL_COLUMN, &query.profile->frames.items[rank->id]);
    }
    if (shown < ranking.count)
        fprintf(out, "%*s... and %zu more\n", LABEL_COLUMN, "", ranking.count - shown);
    ms_vec_free(&ranking);
}
