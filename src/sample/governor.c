#include "memspy/sample/governor.h"

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"

#define REVIEW_INTERVAL (200 * MS_MILLISECOND)
/* Pauses vary, so the aim is a little under the limit. */
#define AIM 0.85
/* One long pause should not halve the rate. */
#define SMOOTHING 0.3
#define PERIOD_MAX (10 * MS_SECOND)

uint64_t ms_governor_review(struct ms_governor *governor, const struct ms_stats *stats,
                            uint64_t period)
{
    if (!governor->max_overhead || stats->time - governor->at_last_review.time < REVIEW_INTERVAL)
        return period;
    struct ms_stats lately = ms_stats_since(*stats, governor->at_last_review);
    double pause = (double)lately.paused / (double)MS_MAX(lately.stops, lately.ticks);
    governor->pause += (pause - governor->pause) * (governor->at_last_review.time ? SMOOTHING : 1);
    governor->at_last_review = *stats;

    double needed = MS_MIN(governor->pause / (governor->max_overhead * AIM), (double)PERIOD_MAX);
    /* In whole periods as asked, a sample's weight is a whole count. */
    uint64_t steps = (uint64_t)(needed / (double)governor->asked_period) + 1;
    return steps * governor->asked_period;
}
