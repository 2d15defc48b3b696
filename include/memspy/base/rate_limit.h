/* Lets something happen several times at once, but only so often on average. For daemon/. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* One with its first two members is ready. */
struct ms_rate_limit {
    unsigned burst;
    uint64_t interval;
    uint64_t repaid_at; /* when the whole burst is allowed again */
};

/* Returns whether it may happen at @now, and counts it if so. */
static inline bool ms_rate_limit_take(struct ms_rate_limit *limit, uint64_t now)
{
    uint64_t repaid_at = (limit->repaid_at > now ? limit->repaid_at : now) + limit->interval;
    if (repaid_at > now + limit->burst * limit->interval)
        return false;
    limit->repaid_at = repaid_at;
    return true;
}
