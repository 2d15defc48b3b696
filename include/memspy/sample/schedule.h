/*
 * Decides when the sampler and the task sampler tick. Time is cut into equal slots, with one tick
 * at a random moment in each: the rate is exact, and no periodic program can keep in step with it.
 */
#pragma once

#include <stdint.h>

struct ms_schedule {
    uint64_t period;
    uint64_t slot; /* the start of the next tick's slot */
    uint64_t due;
    uint64_t random;
};

/* The first tick is due at once. */
void ms_schedule_start(struct ms_schedule *schedule, uint64_t period, uint64_t now);
/* Moves on from a tick that was taken at @now. Returns the number of slots that were missed. */
uint64_t ms_schedule_advance(struct ms_schedule *schedule, uint64_t now);
/* Changes the period, from the next slot on. */
void ms_schedule_set_period(struct ms_schedule *schedule, uint64_t period);
