#include "memspy/profile/timeline.h"

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"

const char *ms_event_kind_name(enum ms_event_kind kind)
{
    static const char *const names[] = {[MS_EVENT_STALL] = "stall",
                                        [MS_EVENT_DEADLOCK] = "deadlock",
                                        [MS_EVENT_PEAK] = "peak",
                                        [MS_EVENT_RESTART] = "restart",
                                        [MS_EVENT_DEATH] = "death"};
    return names[kind];
}

bool ms_end_is_unclean(const struct ms_end *end)
{
    return end->facts.cause != MS_END_EXIT || end->facts.code;
}

/* A sample that starts a callback, a collection or a hold of the GIL has to stay a row. */
static bool may_start_pause(unsigned state)
{
    return (state & MS_STATE_IN_CALLBACK && !(state & MS_STATE_SAME_CALLBACK)) ||
           (state & MS_STATE_IN_GC && !(state & MS_STATE_SAME_COLLECTION)) ||
           (state & MS_STATE_HAS_GIL && !(state & MS_STATE_SAME_GIL_HOLD));
}

/* Ticks come at a random moment of their slot, so the next may be up to a period early or late. */
static bool continues_sleep(const struct ms_timed_sample *old, const struct ms_timed_sample *next,
                            uint64_t period)
{
    uint64_t end = old->date + old->weight;
    return old->stack == next->stack && old->state == next->state && !old->cpu_time &&
           !next->cpu_time && !(next->state & MS_STATE_ACTIVE) && !may_start_pause(next->state) &&
           next->date + period > end && next->date < end + period;
}

void ms_timeline_add(struct ms_timeline *timeline, struct ms_timed_sample sample, uint64_t period)
{
    ms_vec_lengthen(&timeline->latest, (size_t)sample.thread + 1);
    size_t *latest = &timeline->latest.items[sample.thread];
    struct ms_timed_sample *old = *latest ? &timeline->samples.items[*latest - 1] : NULL;
    if (old && continues_sleep(old, &sample, period)) {
        old->weight += sample.weight;
        return;
    }
    ms_vec_push(&timeline->samples, sample);
    *latest = timeline->samples.count;
}

void ms_timeline_add_interval(struct ms_timeline *timeline, struct ms_interval interval, bool apart)
{
    if (apart || !timeline->intervals.count ||
        ms_vec_last(&timeline->intervals)->end != interval.start) {
        ms_vec_push(&timeline->intervals, interval);
        return;
    }
    struct ms_interval *last = ms_vec_last(&timeline->intervals);
    last->end = interval.end;
    ms_stats_add(&last->stats, interval.stats);
}

void ms_timeline_clear(struct ms_timeline *timeline)
{
    ms_vec_each(sample, &timeline->samples) {
        if (sample->thread < timeline->latest.count)
            timeline->latest.items[sample->thread] = 0;
    }
    timeline->samples.count = timeline->sizes.count = timeline->intervals.count = 0;
    timeline->page_changes.count = timeline->ends.count = timeline->events.count = 0;
    timeline->blocks.count = timeline->level_readings.count = 0;
}

void ms_timeline_free(struct ms_timeline *timeline)
{
    ms_vec_free(&timeline->samples);
    ms_vec_free(&timeline->sizes);
    ms_vec_free(&timeline->page_changes);
    ms_vec_free(&timeline->ends);
    ms_vec_free(&timeline->events);
    ms_vec_free(&timeline->intervals);
    ms_vec_free(&timeline->blocks);
    ms_vec_free(&timeline->level_readings);
    ms_vec_free(&timeline->latest);
}

/* Returns the weight of the ticks of @sample that come before @date. */
static uint64_t weight_before(const struct ms_timed_sample *sample, uint64_t date, uint64_t period)
{
    if (date <= sample->date)
        return 0;
    if (date - sample->date >= sample->weight)
        return sample->weight;
    return MS_MIN((date - sample->date + period - 1) / period * period, sample->weight);
}

bool ms_sample_clip(struct ms_timed_sample *sample, uint64_t from, uint64_t to, uint64_t period)
{
    if (!sample->weight)
        return sample->date >= from && sample->date < to;
    uint64_t skipped = weight_before(sample, from, period);
    uint64_t reached = weight_before(sample, to, period);
    if (reached <= skipped)
        return false;
    if (reached - skipped < sample->weight)
        sample->cpu_time =
            ms_scale(sample->cpu_time, (double)(reached - skipped) / (double)sample->weight);
    sample->date += skipped;
    sample->weight = reached - skipped;
    return true;
}

uint64_t ms_timeline_gaps(const struct ms_timeline *timeline)
{
    uint64_t sum = 0;
    for (size_t i = 1; i < timeline->intervals.count; i++) {
        const struct ms_interval *interval = &timeline->intervals.items[i];
        sum += interval->start - MS_MIN(interval->start, interval[-1].end);
    }
    return sum;
}
