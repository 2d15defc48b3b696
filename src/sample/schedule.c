#include "memspy/sample/schedule.h"

#include "memspy/base/map.h"

void ms_schedule_start(struct ms_schedule *schedule, uint64_t period, uint64_t now)
{
    *schedule = (struct ms_schedule){.period = period, .slot = now, .due = now, .random = now};
}

static void pick_moment(struct ms_schedule *schedule)
{
    schedule->random = ms_hash_pair(schedule->random, schedule->slot);
    schedule->due = schedule->slot + schedule->random % schedule->period;
}

void ms_schedule_set_period(struct ms_schedule *schedule, uint64_t period)
{
    schedule->period = period;
    pick_moment(schedule);
}

uint64_t ms_schedule_advance(struct ms_schedule *schedule, uint64_t now)
{
    /* A tick that slips into the next slot is only late. Catching up on more would bunch ticks. */
    uint64_t behind = now > schedule->slot ? (now - schedule->slot) / schedule->period : 0;
    uint64_t missed = behind ? behind - 1 : 0;
    schedule->slot += (missed + 1) * schedule->period;
    pick_moment(schedule);
    return missed;
}
