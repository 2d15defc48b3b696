/*
 * The result of leak_estimate.h, which the reports and top show: which lines hold the memory that a
 * process has gained. The allocators' statistics say how much each bucket grew, and the samples
 * that survive say whose that is.
 */
#pragma once

#include "memspy/analysis/trend.h"
#include "memspy/profile/profile.h"

/* In bytes: less growth than this in a process, over all its buckets, is not judged. */
#define MS_LEAK_MIN (256 << 10)

/* A line of Python, with what it and the libraries that it calls have allocated. */
struct ms_holder {
    uint32_t frame;
    uint32_t stack;  /* its heaviest stack */
    unsigned bucket; /* of that stack */
    double bytes;
    double low; /* the likely range of the bytes */
    double high;
    double samples;
};

/* What one stack allocated in one thread at about one time, and how much of that it still holds. */
struct ms_held_slice {
    uint64_t date;
    uint32_t thread;
    uint32_t stack;
    uint64_t allocated;
    uint64_t held;
};

/* A zeroed one is empty. */
struct ms_leak_estimate {
    uint64_t duration; /* from the first reading of the allocators to the last */
    uint64_t young;    /* blocks of less than this age are not judged */
    struct ms_tallies held;
    struct ms_tallies allocated;
    MS_VEC(struct ms_held_slice) slices;
    MS_VEC(struct ms_holder) holders; /* largest first */
    bool allocated_is_low;            /* some calls came too fast to be counted */

    /* The members below cover all the processes. */
    struct ms_trend trends[MS_LEVEL_COUNT];
    double in_use;                     /* the growth of all buckets, where it is enough to judge */
    double in_use_lately;              /* the part of that in the last third of the time */
    double unclaimed[MS_BUCKET_COUNT]; /* the part of in_use that no sample stands for */
    double in_other_threads;           /* held by threads that were not asked for */
    unsigned blind_spots;
    const char *repeated_file; /* owned by the profile, or NULL */
    const char *other_malloc;  /* likewise */
};
