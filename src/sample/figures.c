#include "memspy/sample/figures.h"

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"

struct counts {
    uint64_t *each[16 + MS_DROP_REASON_COUNT];
};

static struct counts counts_of(struct ms_figures *figures)
{
    struct counts counts = {{&figures->ticks, &figures->missed_ticks, &figures->time,
                             &figures->samples, &figures->outside_python, &figures->retaken,
                             &figures->stops, &figures->paused, &figures->active_ticks,
                             &figures->gil_ticks, &figures->unread_processes, &figures->allocations,
                             &figures->memory_cost, &figures->memory_time, &figures->approximate,
                             &figures->lost_memory_events}};
    for (size_t i = 0; i < MS_DROP_REASON_COUNT; i++)
        counts.each[MS_COUNT(counts.each) - 1 - i] = &figures->dropped[i];
    return counts;
}

struct ms_figures ms_figures_since(struct ms_figures now, struct ms_figures before)
{
    struct counts result = counts_of(&now);
    struct counts less = counts_of(&before);
    for (size_t i = 0; i < MS_COUNT(result.each); i++)
        *result.each[i] -= *less.each[i];
    return now;
}

void ms_figures_add(struct ms_figures *sum, struct ms_figures later)
{
    struct counts result = counts_of(&later);
    struct counts more = counts_of(sum);
    for (size_t i = 0; i < MS_COUNT(result.each); i++)
        *result.each[i] += *more.each[i];
    later.longest_pause = MS_MAX(sum->longest_pause, later.longest_pause);
    *sum = later;
}

void ms_figures_scale(struct ms_figures *figures, double share)
{
    struct counts counts = counts_of(figures);
    for (size_t i = 0; i < MS_COUNT(counts.each); i++)
        *counts.each[i] = ms_scale(*counts.each[i], share);
}

double ms_overhead_percent(const struct ms_figures *figures)
{
    if (!figures->time || !figures->ticks)
        return 0;
    double running_threads = MS_MAX((double)figures->stops / (double)figures->ticks, 1);
    return 100 * (double)figures->paused / (double)figures->time / running_threads;
}

uint64_t ms_dropped_samples(const struct ms_figures *figures)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < MS_DROP_REASON_COUNT; i++)
        sum += figures->dropped[i];
    return sum;
}
