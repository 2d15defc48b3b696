#include "memspy/sample/stats.h"

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"

struct counts {
    uint64_t *each[23 + MS_DROP_REASON_COUNT];
};

static struct counts counts_of(struct ms_stats *stats)
{
    struct counts counts = {.each = {&stats->ticks,
                                     &stats->missed_ticks,
                                     &stats->time,
                                     &stats->samples,
                                     &stats->outside_python,
                                     &stats->retaken,
                                     &stats->stops,
                                     &stats->paused,
                                     &stats->active_ticks,
                                     &stats->gil_ticks,
                                     &stats->unread_processes,
                                     &stats->allocations,
                                     &stats->memory_cost,
                                     &stats->memory_time,
                                     &stats->approximate,
                                     &stats->lost_memory_events,
                                     &stats->page_faults,
                                     &stats->merged_ticks,
                                     &stats->cpu_time,
                                     &stats->cpu_wait,
                                     &stats->unsampled_cpu,
                                     &stats->quota_periods,
                                     &stats->throttled_periods}};
    for (size_t i = 0; i < MS_DROP_REASON_COUNT; i++)
        counts.each[MS_COUNT(counts.each) - 1 - i] = &stats->dropped[i];
    return counts;
}

void ms_stats_count_pause(struct ms_stats *stats, uint64_t since, uint64_t until)
{
    uint64_t pause = until - MS_MIN(until, since);
    stats->stops++;
    stats->paused += pause;
    stats->longest_pause = MS_MAX(stats->longest_pause, pause);
}

struct ms_stats ms_stats_since(struct ms_stats now, struct ms_stats before)
{
    struct counts result = counts_of(&now);
    struct counts less = counts_of(&before);
    for (size_t i = 0; i < MS_COUNT(result.each); i++)
        *result.each[i] -= *less.each[i];
    return now;
}

void ms_stats_add(struct ms_stats *sum, struct ms_stats later)
{
    struct counts result = counts_of(&later);
    struct counts more = counts_of(sum);
    for (size_t i = 0; i < MS_COUNT(result.each); i++)
        *result.each[i] += *more.each[i];
    later.longest_pause = MS_MAX(sum->longest_pause, later.longest_pause);
    later.cpu_limit = later.cpu_limit ?: sum->cpu_limit;
    later.has_python_children |= sum->has_python_children;
    *sum = later;
}

void ms_stats_scale(struct ms_stats *stats, double share)
{
    struct counts counts = counts_of(stats);
    for (size_t i = 0; i < MS_COUNT(counts.each); i++)
        *counts.each[i] = ms_scale(*counts.each[i], share);
}

double ms_overhead_percent(const struct ms_stats *stats)
{
    if (!stats->time || !stats->ticks)
        return 0;
    double running_threads = MS_MAX((double)stats->stops / (double)stats->ticks, 1);
    return 100 * (double)stats->paused / (double)stats->time / running_threads;
}

uint64_t ms_dropped_samples(const struct ms_stats *stats)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < MS_DROP_REASON_COUNT; i++)
        sum += stats->dropped[i];
    return sum;
}
