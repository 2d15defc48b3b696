#include "memspy/sample/governor.h"

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"

/* The rate is reconsidered this often, from the mean pause since the last review. */
#define REVIEW_INTERVAL (200 * MS_MILLISECOND)
/* The share of the limit to aim for. Pauses vary, so it is a little under 1. */
#define AIM 0.85
/* The weight of the newest mean in the moving average. One long pause should not halve the rate. */
#define SMOOTHING 0.3
/* Sampling goes on at about this period, however long the pauses are. */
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
    /* With a multiple of the requested period, a sample's weight stays a whole count. */
    uint64_t steps = (uint64_t)(needed / (double)governor->asked_period) + 1;
    return steps * governor->asked_period;
}
