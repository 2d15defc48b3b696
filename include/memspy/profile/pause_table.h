/*
 * Joins the samples of one callback, collection or hold of the GIL, and keeps those that lasted
 * long. capture_reader.c feeds it one sample at a time, and analysis/pauses.c reads it.
 */
#pragma once

#include "memspy/profile/tally.h"
#include "memspy/profile/timeline.h"

enum ms_pause_kind {
    MS_PAUSE_LOOP,
    MS_PAUSE_GC,
    MS_PAUSE_GIL,
    MS_PAUSE_KIND_COUNT,
};

struct ms_pause {
    enum ms_pause_kind kind;
    uint32_t thread;
    uint64_t start; /* a date */
    uint64_t length;
    int generation; /* of a collection, or -1 if unknown */
    struct ms_tallies stacks;
    uint64_t own_time;       /* the part that nothing else accounts for, such as a lack of CPU */
    unsigned gil_wait_ticks; /* for which a wait for the GIL is taken to go on */
};

struct ms_open_pauses {
    struct ms_pause *of[MS_PAUSE_KIND_COUNT]; /* each may be NULL */
};

/* A zeroed one is ready. */
struct ms_pause_table {
    MS_VEC(struct ms_pause *) pauses;
    size_t stack_count;                 /* in all of them */
    MS_VEC(struct ms_open_pauses) open; /* by thread */
};

/* Give it, in order, at least the samples in a callback, in a collection or with the GIL. */
void ms_pause_table_add(struct ms_pause_table *table, const struct ms_timed_sample *sample,
                        uint64_t period);
void ms_pause_table_free(struct ms_pause_table *table);
