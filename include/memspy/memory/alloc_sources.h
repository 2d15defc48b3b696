/*
 * A stream is all the allocations that one breakpoint would show. There are far more streams than
 * breakpoints, so they are drawn by lot, and those whose buckets grow have the better chance.
 */
#pragma once

#include "memspy/memory/allocator_stats.h"
#include "memspy/target/perf_event.h"

enum ms_source_kind {
    MS_SOURCE_POOL,         /* of a size class */
    MS_SOURCE_RECYCLED,     /* objects of a size class that CPython reuses without freeing them */
    MS_SOURCE_LIBC,         /* calls of a function */
    MS_SOURCE_RANDOM_PROBE, /* whatever follows a random place in the code: see code_probes.h */
    MS_SOURCE_LINE_PROBE,   /* what one suspect line allocates */
};

#define MS_ALLOCATOR_SOURCE_COUNT (2 * MS_SIZE_CLASS_COUNT + MS_LIBC_ALLOCATOR_COUNT)
#define MS_LINE_PROBE_COUNT 6
#define MS_SOURCE_COUNT (MS_ALLOCATOR_SOURCE_COUNT + 1 + MS_LINE_PROBE_COUNT)

/* How to meet a site again. */
struct ms_site_locator {
    uint64_t site;
    uint64_t python_place; /* a hash of its Python frames */
    uint64_t instruction;  /* the address of the innermost one's, or 0 */
    struct ms_alloc_source *source;
    uint16_t call; /* which of the line's calls of a libc function it is, or 0 in a pool */
};

static inline bool ms_site_locators_match(const struct ms_site_locator *a,
                                          const struct ms_site_locator *b)
{
    return a->python_place == b->python_place && a->source == b->source && a->call == b->call;
}

struct ms_alloc_source {
    enum ms_source_kind kind;
    unsigned index;                 /* the size class or the function */
    struct ms_site_locator locator; /* these three for a pin */
    uint64_t set_at;
    unsigned samples;
    struct ms_breakpoint breakpoint;
    double chance;
    double interest; /* its share of the allocators' streams, by growth alone */
    /* Too fast for a breakpoint to stay on it, and so sampled in windows of a few hits. */
    bool is_high_rate;
    bool was_high_rate;
    unsigned windows; /* since it became so */
    double rate;      /* calls in a second of CPU time */
    double hits;      /* these two fade, and give the rate of one that is not crowded */
    double seconds;
    double yield; /* the share of recent windows that caught a call */
};

struct ms_alloc_sources {
    struct ms_alloc_source all[MS_SOURCE_COUNT];
    double high_rate_chance;
    double utilization; /* CPU time in a second */
};

void ms_sources_init(struct ms_alloc_sources *sources);
void ms_sources_review(struct ms_alloc_sources *sources,
                       const struct ms_allocator_info *allocators);
/* @random_value is from 0 to 1. NULL if there is no stream. */
struct ms_alloc_source *ms_sources_draw(struct ms_alloc_sources *sources, double random_value);
/* The same for a stream to follow a scout. */
struct ms_alloc_source *ms_sources_draw_growing(struct ms_alloc_sources *sources,
                                                double random_value);
struct ms_alloc_source *ms_sources_line_probes(struct ms_alloc_sources *sources);
/* mmap is rare and its blocks are large, so it has its own breakpoint. NULL if crowded. */
struct ms_alloc_source *ms_sources_mmap_source(struct ms_alloc_sources *sources);

/* @time is the thread's own, without what the hits cost. */
void ms_source_note_hits(struct ms_alloc_sources *sources, struct ms_alloc_source *source,
                         uint64_t hits, uint64_t time);
void ms_source_note_window(struct ms_alloc_sources *sources, struct ms_alloc_source *source,
                           double rate, bool caught);
