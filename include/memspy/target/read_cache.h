/*
 * Caches the target memory that one sample needs, for sample/, dump/, memory/ and native/. System
 * calls and cold bytes are both costly, so the cache starts with one vectored read of just what the
 * thread's recent samples used, which a *guide* lists. What that missed is fetched on demand until
 * the cache is sealed.
 */
#pragma once

#include "memspy/base/map.h"
#include "memspy/target/image.h"

/* A range of offsets within a page. It is empty if @end is 0. */
struct ms_page_part {
    uint16_t start;
    uint16_t end;
};

struct ms_guide_page {
    uint64_t address;
    struct ms_page_part part;
    unsigned idle_samples;
};

/* The pages worth fetching for one thread. */
typedef MS_VEC(struct ms_guide_page) ms_prefetch_list;

struct ms_read_cache_page {
    uint64_t address;
    struct ms_page_part wanted;
    struct ms_page_part copied;
    struct ms_page_part used;
};

/* A zeroed ms_read_cache is ready. It keeps its buffers from sample to sample. */
struct ms_read_cache {
    struct ms_reader reader;
    struct ms_reader *source; /* NULL once sealed */
    MS_VEC(struct ms_read_cache_page) pages;
    uint8_t *bytes;           /* of the pages, in the same order */
    size_t room;              /* in pages */
    struct ms_map by_address; /* to an index into pages */
    size_t recent;            /* the page read last */
    MS_VEC(struct ms_span) spans;
    size_t window;              /* unless 0, the cache starts afresh once it has this many pages */
    MS_VEC(uint64_t) forgotten; /* the pages that it dropped for that, with repeats */
};

/* Empties the cache, and prefetches the pages of @prefetch and all of @extra, which may be empty.
 */
void ms_read_cache_take(struct ms_read_cache *cache, struct ms_reader *source,
                        const ms_prefetch_list *prefetch, struct ms_range extra);
/* Empties the cache and returns its reader, which makes reads of neighbouring objects cheap. */
struct ms_reader *ms_read_cache_begin(struct ms_read_cache *cache, struct ms_reader *source);
/*
 * Makes whatever was not copied unreadable. Call it before the thread resumes and changes memory.
 */
void ms_read_cache_seal(struct ms_read_cache *cache);
/* Updates @prefetch with the pages read so far. */
void ms_read_cache_update_prefetch(struct ms_read_cache *cache, ms_prefetch_list *prefetch);
/* Replaces the contents of @prefetch with the whole of each page that the cache has or forgot. */
void ms_read_cache_update_prefetch_all(const struct ms_read_cache *cache,
                                       ms_prefetch_list *prefetch);
/* Makes room for @pages, so that a later copy need not move what it has. */
void ms_read_cache_reserve(struct ms_read_cache *cache, size_t pages);
void ms_read_cache_free(struct ms_read_cache *cache);
