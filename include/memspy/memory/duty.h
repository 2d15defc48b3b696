/*
 * Decides when a process has breakpoints at all. Some of their cost comes from merely being on, and
 * in some processes that alone is above the limit. Those get breakpoints in bursts, each long
 * enough to prove that a block is kept, and each saved up for in advance. overhead.c calls it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Set share and zero the rest; breakpoints then start on. Times are in seconds. */
struct ms_duty {
    double share;   /* of all time, that the process may lose */
    double savings; /* what it may lose, less what it has lost */
    bool is_off;
    double phase_length; /* since is_off last changed */
    double last_break;   /* the length of the latest time with breakpoints off */
    double off_share;    /* of the recent time */
};

/*
 * Accounts for @seconds in which the process lost @cost, and updates is_off. @armed_cost is the
 * share of time that it loses while breakpoints are on and none is hit. With @wants_baseline they
 * go off for a moment, so that it can be measured without them.
 */
void ms_duty_review(struct ms_duty *duty, double seconds, double cost, double armed_cost,
                    bool wants_baseline);
/* Returns the share of time that stops may take while breakpoints are on. */
double ms_duty_stop_share(const struct ms_duty *duty, double armed_cost);
/* Returns the factor by which a sample counts now: a burst also stands for the break before it. */
double ms_duty_sample_weight(const struct ms_duty *duty);
