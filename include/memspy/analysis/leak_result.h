/*
 * The result of leak_estimate.h, which the reports and top show. The kernel's account says how much
 * the processes grew. The allocators' statistics, the samples that survive and the page faults say
 * whose that is.
 */
#pragma once

#include "memspy/analysis/account.h"
#include "memspy/analysis/peak.h"

/* In bytes: less growth than this in a process, over all its buckets, is not judged. */
#define MS_LEAK_MIN (256 << 10)
/* Less growth in these counts is not told. */
#define MS_MAPPINGS_GROWTH_MIN 32
#define MS_THREADS_GROWTH_MIN 4
#define MS_DESCRIPTORS_GROWTH_MIN 8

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

enum ms_verdict {
    MS_VERDICT_UNKNOWN,
    MS_VERDICT_STEADY,
    MS_VERDICT_GROWING,
};

/* The growth of one process that is not its holders', in bytes. */
struct ms_free_space {
    double in_python;
    double in_malloc;
    double in_other_threads; /* held by threads that were not asked for */
};

/* The growth of the present processes that no line was seen to hold, in bytes. */
struct ms_growth_parts {
    double copied;
    double files;
    double free_in_python;
    double free_in_malloc;
    struct ms_tallies copiers;     /* who made the copies */
    struct ms_tallies freers;      /* who first touched what is now free space */
    struct ms_tallies touched;     /* who first touched the rest */
    struct ms_tallies touched_any; /* who first touched any of the growth, whoever has it now */
    ms_ids main_lines; /* by process: the frame behind most of its growth, or MS_NO_FRAME */
};

/* The growth of all buckets, where it is enough to judge. */
struct ms_use_growth {
    double bytes;
    double thirds[3]; /* the part in each third of the time */
};

/* A zeroed one is empty. */
struct ms_leak_estimate {
    const struct ms_profile *profile;
    enum ms_verdict verdict;
    enum ms_course course; /* of the account, or of the memory in use if that is worse */
    struct ms_account account;
    struct ms_peak peak;
    struct ms_growth_parts parts;
    MS_VEC(struct ms_free_space) free_spaces; /* by process */
    uint64_t young;                           /* blocks of less than this age are not judged */
    uint64_t held_by_holders;
    bool is_hidden; /* memory in use grew by far more than the account, as into free space */
    double divided; /* the bytes that the holders, the parts and the unexplained rest add up to */
    struct ms_tallies held; /* by the holders, with the parts that were touched and copied */
    struct ms_tallies allocated;
    MS_VEC(struct ms_held_slice) slices;
    MS_VEC(struct ms_holder) holders; /* largest first */
    bool allocated_is_low;            /* some calls came too fast to be counted */

    /* The members below cover the processes that are present at the end. */
    struct ms_trend trends[MS_LEVEL_COUNT];
    struct ms_use_growth in_use;
    struct ms_use_growth lasting_in_use; /* in the processes that ran throughout */
    double unclaimed[MS_BUCKET_COUNT];   /* the part of in_use that no sample stands for */
    double in_other_threads;             /* held by threads that were not asked for */
    unsigned blind_spots;
    bool is_musl;              /* the C library of any of them */
    const char *repeated_file; /* owned by the profile, or NULL */
    const char *other_malloc;  /* likewise */
};
