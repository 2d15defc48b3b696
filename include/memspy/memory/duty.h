/*
 * Decides when a process has breakpoints at all. Some of their cost comes from merely being on,
 * and in some processes that alone is above the limit. Those get breakpoints in bursts, each long
 * enough to prove that a block is kept, and each saved up for in advance. For tracked_process.c.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* A zeroed one with its share is ready, and begins with breakpoints on. Times are in seconds. */
struct ms_duty {
    double share;   /* of all time, that the process may lose */
    double savings; /* what it may lose, less what it has lost */
    bool is_off;
    double phase_length; /* since that last changed */
    double off_share;    /* of the recent time */
};

/*
 * Accounts for @seconds in which the process lost @cost. @armed_cost is the share of time that it
 * loses while breakpoints are on and none is hit. With @wants_break they go off for a moment.
 */
void ms_duty_review(struct ms_duty *duty, double seconds, double cost, double armed_cost,
                    bool wants_break);
/* The share of time that stops may take while breakpoints are on. */
double ms_duty_stop_share(const struct ms_duty *duty, double armed_cost);
