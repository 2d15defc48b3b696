/*
 * A copy of the pages that one sample needs. System calls are the cost of reading, not bytes, so a
 * snapshot starts with one vectored read of the pages that the thread's recent samples used. What
 * that missed is fetched on demand until the snapshot is sealed.
 */
#pragma once

#include "memspy/base/map.h"
#include "memspy/target/image.h"

struct ms_guide_page {
    uint64_t address;
    unsigned idle_samples;
};

/* The pages worth fetching for one thread, by address. */
typedef MS_VEC(struct ms_guide_page) ms_guide;

struct ms_snapshot_page {
    uint64_t address;
    bool used;
};

/* A zeroed one is ready. It keeps its buffers from sample to sample. */
struct ms_snapshot {
    struct ms_reader reader;
    struct ms_reader *source; /* NULL once sealed */
    MS_VEC(struct ms_snapshot_page) pages;
    MS_VEC(uint8_t) bytes;    /* of the pages, in the same order */
    struct ms_map by_address; /* to an index into pages */
    size_t recent;            /* the page read last */
    MS_VEC(struct ms_span) spans;
};

/* Starts again with the pages of @guide and all of @extra, which may be empty. */
void ms_snapshot_take(struct ms_snapshot *snapshot, struct ms_reader *source, const ms_guide *guide,
                      struct ms_range extra);
/* From now on a page that was not copied is unreadable: the thread is about to move on. */
void ms_snapshot_seal(struct ms_snapshot *snapshot);
/* Updates @guide with the pages read so far. */
void ms_snapshot_teach(const struct ms_snapshot *snapshot, ms_guide *guide);
void ms_snapshot_free(struct ms_snapshot *snapshot);
