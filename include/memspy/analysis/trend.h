/*
 * Estimates how much a level has risen for good, leaving out what came and went. bucket_growth.c
 * calls it for each level of each process, and account.c for its size.
 */
#pragma once

#include "memspy/profile/timeline.h"

struct ms_trend {
    uint64_t first;
    uint64_t last;
    double growth;     /* can be negative; 0 if it is lost in the noise */
    double margin;     /* either way */
    double fall;       /* the largest from any earlier peak, even if of a single reading */
    double thirds[3];  /* the part of the growth that came in each third of the time */
    double seconds[3]; /* between the readings that bound each third; few make these unequal */
    bool swings;       /* it goes up and down, and so was judged by its low points */
};

struct ms_trend_point {
    uint64_t value; /* first, for sorting */
    uint64_t date;
};

typedef MS_VEC(struct ms_trend_point) ms_trend_points;

/* Growth in the last @young nanoseconds counts only towards the margin. */
struct ms_trend ms_trend_of(const ms_level_readings *level_readings, enum ms_level level,
                            uint64_t young);
/* The same for sizes, of which there must be some, in order of date. */
struct ms_trend ms_trend_of_sizes(const ms_trend_points *sizes, uint64_t young);
/* Adds the amounts of another process's trend to @sum. */
void ms_trend_add(struct ms_trend *sum, struct ms_trend more);
