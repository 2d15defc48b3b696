/*
 * An allocation source is the set of allocations that one breakpoint would show. There are far more
 * sources than breakpoints, so they are drawn at random, and those whose buckets grow have the
 * better chance. breakpoint_engine.c has the chances updated; alloc_probes.c draws sources and
 * reports their call rates.
 */
#pragma once

#include "memspy/memory/allocator_stats.h"
#include "memspy/target/perf_event.h"

enum ms_source_kind {
    MS_SOURCE_POOL,         /* blocks of one pymalloc size class */
    MS_SOURCE_RECYCLED,     /* objects of one size class that CPython reuses from free lists */
    MS_SOURCE_LIBC,         /* calls of one libc function */
    MS_SOURCE_RANDOM_PROBE, /* whatever follows a random place in the code: see code_probes.h */
    MS_SOURCE_LINE_PROBE,   /* what one suspect line allocates */
};

#define MS_ALLOCATOR_SOURCE_COUNT (2 * MS_SIZE_CLASS_COUNT + MS_LIBC_ALLOCATOR_COUNT)
/*
 * The most lines that have a line probe. With more, each gets fewer samples. With fewer, suspect
 * lines displace each other.
 */
#define MS_LINE_PROBE_COUNT 6
#define MS_SOURCE_COUNT (MS_ALLOCATOR_SOURCE_COUNT + 1 + MS_LINE_PROBE_COUNT)

/* What is needed to find a site's allocations again. */
struct ms_site_locator {
    uint64_t site;
    uint64_t python_place; /* a hash of its Python frames */
    uint64_t instruction;  /* the address of the innermost frame's bytecode instruction, or 0 */
    struct ms_alloc_source *source;
    uint16_t call; /* which of the line's libc calls it is (the record's variant); 0 for pymalloc */
};

static inline bool ms_site_locators_match(const struct ms_site_locator *a,
                                          const struct ms_site_locator *b)
{
    return a->python_place == b->python_place && a->source == b->source && a->call == b->call;
}

struct ms_alloc_source {
    enum ms_source_kind kind;
    unsigned index; /* the size class or the function */
    /* For a line probe: its site, and when it was set. */
    struct ms_site_locator locator;
    uint64_t set_at;
    struct ms_breakpoint breakpoint;
    double chance; /* of being drawn */
    /* The part of its weight in the draw that comes from its bucket's growth. */
    double growth_weight;
    /* Too fast for a breakpoint to stay on it, and so sampled in windows of a few hits. */
    bool is_high_rate;
    bool was_high_rate; /* at any time so far */
    unsigned windows;   /* since it last became high-rate */
    double rate;        /* calls in a second of CPU time */
    /* Decaying sums of hits and CPU time, which give the rate of a source that is not high-rate. */
    double hits;
    double seconds;
    double yield; /* the share of recent windows that sampled a call */
};

struct ms_alloc_sources {
    struct ms_alloc_source all[MS_SOURCE_COUNT]; /* pools, recycled, libc, random, lines */
    double high_rate_chance;                     /* that a draw gives a high-rate source */
    double utilization;                          /* the process's CPU seconds per second */
};

void ms_sources_init(struct ms_alloc_sources *sources);
/* Recomputes each source's breakpoint and chance from where the allocators are and what grows. */
void ms_sources_review(struct ms_alloc_sources *sources,
                       const struct ms_allocator_info *allocators);
/* Returns a source by its chance, or NULL if there is none. @random_value is from 0 to 1. */
struct ms_alloc_source *ms_sources_draw(struct ms_alloc_sources *sources, double random_value);
/*
 * Draws the source to sample after a random probe has fired: one that grows, and is too busy for
 * all its calls to be sampled. NULL if there is none.
 */
struct ms_alloc_source *ms_sources_draw_growing(struct ms_alloc_sources *sources,
                                                double random_value);
/* Returns the first of the MS_LINE_PROBE_COUNT line probes. */
struct ms_alloc_source *ms_sources_line_probes(struct ms_alloc_sources *sources);
/*
 * Returns the source for the mmap probe: mmap is rare and its blocks are large, so it has its own
 * breakpoint. NULL if mmap was not found, or is high-rate and so left to the rotating probe.
 */
struct ms_alloc_source *ms_sources_mmap_source(struct ms_alloc_sources *sources);

/*
 * Updates the rate of a continuously probed source, which may become high-rate. @time is the
 * thread's CPU time in nanoseconds, without what the hits cost.
 */
void ms_source_note_hits(struct ms_alloc_sources *sources, struct ms_alloc_source *source,
                         uint64_t hits, uint64_t time);
/* Updates the rate of a source from one window. It may cease to be high-rate. */
void ms_source_note_window(struct ms_alloc_sources *sources, struct ms_alloc_source *source,
                           double rate, bool caught);
