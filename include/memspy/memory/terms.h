/*
 * The vocabulary of --memory, for profile/, analysis/ and the reports, which must know nothing of
 * how it is sampled. Captures store the values of these enums, so they must not change.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/*
 * A level is a quantity of a process that is read periodically. The first levels are buckets: the
 * bytes in use in blocks of one allocator and size.
 */
enum ms_level {
    MS_BUCKET_FIRST_CLASS = 0, /* of Python's own allocator: 16 bytes, 32, and so on to 512 */
    MS_BUCKET_FIRST_BIN = 32,  /* of malloc's heaps: up to 32 bytes, 64, ... 128 KiB */
    MS_BUCKET_LARGE = 45,      /* larger blocks in those heaps */
    MS_BUCKET_MAPPED = 46,     /* mappings, malloc's largest blocks among them */
    MS_BUCKET_COUNT,
    MS_LEVEL_RESIDENT = MS_BUCKET_COUNT,
    MS_LEVEL_MAPPINGS,
    MS_LEVEL_THREADS,
    MS_LEVEL_DESCRIPTORS,
    MS_LEVEL_REPEATS,        /* mappings of the file that has the most */
    MS_LEVEL_FREE_IN_PYTHON, /* bytes of its arenas that are not in use */
    MS_LEVEL_FREE_IN_MALLOC, /* likewise, of its heaps */
    MS_LEVEL_COUNT,
};

#define MS_UNKNOWN_LEVEL UINT64_MAX

struct ms_levels {
    uint64_t of[MS_LEVEL_COUNT];
};

enum ms_allocator {
    MS_ALLOCATOR_PYTHON,
    MS_ALLOCATOR_MALLOC,
    MS_ALLOCATOR_MMAP,
    MS_ALLOCATOR_COUNT,
};

static inline enum ms_allocator ms_bucket_allocator(unsigned bucket)
{
    return bucket < MS_BUCKET_FIRST_BIN ? MS_ALLOCATOR_PYTHON
           : bucket < MS_BUCKET_MAPPED  ? MS_ALLOCATOR_MALLOC
                                        : MS_ALLOCATOR_MMAP;
}

/* Returns the size of a bucket's largest block. Not for the last two, which have no limit. */
static inline uint64_t ms_bucket_limit(unsigned bucket)
{
    return bucket < MS_BUCKET_FIRST_BIN ? UINT64_C(16) * (bucket + 1)
                                        : UINT64_C(32) << (bucket - MS_BUCKET_FIRST_BIN);
}

/* What a recording could not see, as bits. docs/memory-methods.md describes them. */
enum ms_blind_spot {
    MS_BLIND_FREE_THREADED = 1,
    MS_BLIND_OTHER_MALLOC = 2,
    MS_BLIND_NO_POOLS = 4,
    MS_BLIND_UNREAD_HEAP = 8,
    MS_BLIND_NO_SIGNAL = 16,
    MS_BLIND_BUSY_BREAKPOINTS = 32,
    MS_BLIND_FRAGILE_WAIT = 64,
    MS_BLIND_MANY_THREADS = 128,
    MS_BLIND_SUBINTERPRETERS = 256,
    MS_BLIND_BURSTS = 512,
    MS_BLIND_NO_BREAKPOINTS = 1024, /* on this machine, or for this process */
    MS_BLIND_NO_FAULTS = 2048,
};

enum ms_block_change {
    MS_BLOCK_ALLOCATED,
    MS_BLOCK_OUTLIVED,   /* it reached the end of an age band while watched */
    MS_BLOCK_FREED,      /* while watched */
    MS_BLOCK_FOUND_FREE, /* by polling, and so perhaps much later than it was freed */
};

enum ms_block_flag {
    MS_BLOCK_WATCHED = 1,
    MS_BLOCK_HIGH_RATE = 2, /* calls came too fast to count, so it may stand for far more */
    MS_BLOCK_BY_LINE = 4,   /* from a line probe: a second count of its line, not to be added */
};

/* Ages go in bands: under a millisecond, under 2, under 4, and so on. */
#define MS_BAND_COUNT 20

static inline uint64_t ms_band_end(unsigned band)
{
    return UINT64_C(1000000) << band;
}

/*
 * No stack is blamed until a block like its own has been watched to this age, 256 ms. If lower,
 * temporaries are blamed. If higher, fewer sites are proven, and a burst (duty.c) is too short for
 * it.
 */
#define MS_PROVEN_AGE ms_band_end(8)

static inline unsigned ms_band_of(uint64_t age)
{
    unsigned band = 0;
    while (band + 1 < MS_BAND_COUNT && age >= ms_band_end(band))
        band++;
    return band;
}

/* What became of one sampled block. */
struct ms_block_facts {
    uint8_t change; /* of enum ms_block_change */
    uint8_t flags;  /* of enum ms_block_flag */
    uint8_t bucket;
    uint16_t variant; /* a hash of the allocating address and the C stack's depth */
    uint64_t age;     /* in nanoseconds; for MS_BLOCK_OUTLIVED, the end of the band */
    /* The members below are 0 except for MS_BLOCK_ALLOCATED. */
    uint64_t size;
    uint64_t bytes; /* of all the allocations that it stands for; 0 if that is unknown */
    uint64_t gain;  /* @bytes, less the old size of each resized or replaced block */
};
