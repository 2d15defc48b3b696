/*
 * A stream is all the allocations that one breakpoint would show. There are far more streams than
 * breakpoints, so they are drawn by lot, and those whose buckets grow have the better chance.
 */
#pragma once

#include "memspy/memory/books.h"
#include "memspy/target/perf_event.h"

enum ms_stream_kind {
    MS_STREAM_POOL,     /* of a size class */
    MS_STREAM_RECYCLED, /* objects of a size class that CPython reuses without freeing them */
    MS_STREAM_LIBC,     /* calls of a function */
    MS_STREAM_SCOUT,    /* whatever follows a random place in the code: see gates.h */
    MS_STREAM_PIN,      /* what one suspect line allocates */
};

#define MS_ALLOCATOR_STREAM_COUNT (2 * MS_SIZE_CLASS_COUNT + MS_LIBC_ALLOCATOR_COUNT)
#define MS_PIN_COUNT 6
#define MS_STREAM_COUNT (MS_ALLOCATOR_STREAM_COUNT + 1 + MS_PIN_COUNT)

/* How to meet a site again. */
struct ms_lead {
    uint64_t site;
    uint64_t python_place; /* a hash of its Python frames */
    uint64_t instruction;  /* the address of the innermost one's, or 0 */
    struct ms_stream *stream;
    uint16_t call; /* which of the line's calls of a libc function it is, or 0 in a pool */
};

static inline bool ms_leads_match(const struct ms_lead *a, const struct ms_lead *b)
{
    return a->python_place == b->python_place && a->stream == b->stream && a->call == b->call;
}

struct ms_stream {
    enum ms_stream_kind kind;
    unsigned index;      /* the size class or the function */
    struct ms_lead lead; /* these three for a pin */
    uint64_t pinned_at;
    unsigned catches;
    struct ms_breakpoint breakpoint;
    double chance;
    double interest; /* its share of the allocators' streams, by growth alone */
    /* Too fast for a breakpoint to stay on it, and so sampled in windows of a few hits. */
    bool is_crowded;
    bool was_crowded;
    unsigned windows; /* since it became so */
    double rate;      /* calls in a second of CPU time */
    double hits;      /* these two fade, and give the rate of one that is not crowded */
    double seconds;
    double yield; /* the share of recent windows that caught a call */
};

struct ms_streams {
    struct ms_stream all[MS_STREAM_COUNT];
    double crowded_chance;
    double utilization; /* CPU time in a second */
};

void ms_streams_init(struct ms_streams *streams);
void ms_streams_review(struct ms_streams *streams, const struct ms_survey *survey);
/* @lot is from 0 to 1. NULL if there is no stream. */
struct ms_stream *ms_streams_draw(struct ms_streams *streams, double lot);
/* The same for a stream to follow a scout. */
struct ms_stream *ms_streams_draw_growing(struct ms_streams *streams, double lot);
struct ms_stream *ms_streams_pins(struct ms_streams *streams);
/* mmap is rare and its blocks are large, so it has its own breakpoint. NULL if crowded. */
struct ms_stream *ms_streams_lookout(struct ms_streams *streams);

/* @time is the thread's own, without what the hits cost. */
void ms_stream_note_hits(struct ms_streams *streams, struct ms_stream *stream, uint64_t hits,
                         uint64_t time);
void ms_stream_note_window(struct ms_streams *streams, struct ms_stream *stream, double rate,
                           bool caught);
