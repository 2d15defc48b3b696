/*
 * Follows each holder through a series of heap snapshots, and tells steady growth from a warm-up, a
 * request in flight and a bounded cache. For leak_causes.c, and for cli/leak_watch.c to choose the
 * containers to watch.
 */
#pragma once

#include "memspy/heap/snapshot.h"

#define MS_SNAPSHOTS_MAX 6

/* In order of time. There is at least one. */
struct ms_snapshot_series {
    struct ms_heap_snapshot items[MS_SNAPSHOTS_MAX];
    size_t count;
};

enum ms_growth_pattern {
    MS_GROWTH_SMALL,     /* too little to judge */
    MS_GROWTH_STOPPED,   /* it rose, and then stayed */
    MS_GROWTH_BOUNDED,   /* its container has a limit that is not far off */
    MS_GROWTH_IRREGULAR, /* it fell at times, or began late */
    MS_GROWTH_SLOWING,
    MS_GROWTH_STEPWISE, /* it rose several times, with pauses, and never fell */
    MS_GROWTH_THROUGHOUT,
};

/* Numbers of chains are those of the last snapshot. */
struct ms_holder_growth {
    uint32_t chain;
    uint32_t leaf;                  /* the deepest chain under it that has most of the growth */
    uint32_t item_chain;            /* of the objects that it has gained, or 0 */
    int64_t items;                  /* how many of those */
    double sizes[MS_SNAPSHOTS_MAX]; /* its growth since the first snapshot, in bytes */
    double bytes;                   /* the last of those */
    enum ms_growth_pattern pattern;
    const struct ms_container *container; /* the one in it that grew, or NULL */
};

typedef MS_VEC(struct ms_holder_growth) ms_holder_growths;

/* Adds the holders that grew, most first. No byte counts in two of them. */
void ms_holder_growths_find(const struct ms_snapshot_series *series, ms_holder_growths *ret);
/* Judges any amount of bytes that has a value at each snapshot, and starts at 0. */
enum ms_growth_pattern ms_growth_pattern_of(const struct ms_snapshot_series *series,
                                            const double *sizes);

static inline const struct ms_heap_snapshot *ms_series_last(const struct ms_snapshot_series *series)
{
    return &series->items[series->count - 1];
}

/* Returns the seconds from the first snapshot to the one at @index. */
double ms_series_seconds(const struct ms_snapshot_series *series, size_t index);
