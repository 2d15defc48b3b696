/*
 * Who holds the memory that a process has gained. The allocators' books say how much each bucket
 * grew, and the samples that survive say whose that is.
 */
#pragma once

#include "memspy/analysis/trend.h"
#include "memspy/profile/profile.h"

/* Less growth than this, in all, is not judged. */
#define MS_LEAK_MIN (256 << 10)

/* A line of Python, with what it and the libraries that it calls have allocated. */
struct ms_holder {
    uint32_t frame;
    uint32_t stack; /* its heaviest, and that one's bucket */
    unsigned bucket;
    double bytes;
    double low; /* the truth is likely to be between these */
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
    uint64_t duration; /* from the first reading of the books to the last */
    uint64_t young;    /* blocks of less than this age are not judged */
    struct ms_tallies held;
    struct ms_tallies allocated;
    MS_VEC(struct ms_held_slice) slices;
    MS_VEC(struct ms_holder) holders; /* largest first */
    bool allocated_is_low;            /* some calls came too fast to be counted */

    /* These are sums over the processes. */
    struct ms_trend trends[MS_LEVEL_COUNT];
    double in_use; /* the growth of all buckets, where it is enough to judge */
    double in_use_lately;
    double unclaimed[MS_BUCKET_COUNT]; /* the part of that which no sample stands for */
    double in_other_threads;           /* than those asked for */
    unsigned blind_spots;
    const char *repeated_file; /* these two are the profile's, or NULL */
    const char *other_malloc;
};
