/*
 * Judges from the kernel's sizes how much each process has grown, and all of them together. Every
 * other source only explains a part of that. leak_estimate.c calls it.
 */
#pragma once

#include "memspy/analysis/trend.h"
#include "memspy/profile/profile.h"

/* How a size has gone, in rising order of concern. */
enum ms_course {
    MS_COURSE_FLAT,
    MS_COURSE_SETTLED,  /* it grew only in the first third of the time */
    MS_COURSE_LEVELLED, /* it grew, but not in the last third */
    MS_COURSE_GROWING,
};

/* Amounts are in bytes. */
struct ms_growth {
    enum ms_course course;
    bool swings;    /* so @bytes is the rise of its low points */
    double bytes;   /* 0 if its course is flat */
    double rate;    /* in bytes a second, over the last two thirds of the time */
    uint64_t first; /* the sizes at either end, with shared pages once */
    uint64_t last;
};

struct ms_process_account {
    uint64_t start;  /* dates; 0 if it has no sizes */
    uint64_t end;    /* before it shut down */
    bool is_judged;  /* it was read for long enough */
    bool is_late;    /* it started after the recording did */
    bool is_present; /* at the end of the recording */
    struct ms_growth growth;
    double copied; /* this and the next are parts of the growth */
    double files;
    bool has_copied_at_once;        /* as a garbage collection does */
    struct ms_size_details details; /* at the end */
};

/* Whether the process was there for the whole recording. */
static inline bool ms_account_has_lasted(const struct ms_process_account *account)
{
    return account->is_present && !account->is_late;
}

/* The cgroup's limit that leaves the least room. */
struct ms_limit {
    uint64_t bytes; /* 0 if there is none */
    uint64_t room;
    uint64_t reached_at; /* the date, at the present rate of growth; 0 if that is never */
};

/* A zeroed one is empty. */
struct ms_account {
    MS_VEC(struct ms_process_account) processes; /* by process */
    size_t count;                                /* of those that have sizes */
    uint64_t duration;
    struct ms_growth growth; /* of all together */
    double of_present;       /* the sum of the growths of those that are present */
    struct ms_limit limit;
};

void ms_account_compute(const struct ms_profile *profile, struct ms_account *ret);
/* Returns the time at either end of @duration over which a level is read. */
uint64_t ms_edge_time(uint64_t duration);
/* Returns the course of a rise of @bytes, of which each of @thirds came in a third of the time. */
enum ms_course ms_course_of(double bytes, const double thirds[3]);
