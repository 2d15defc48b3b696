/*
 * Polls the sampled blocks that no breakpoint watches any more. Polling can show that a block is
 * free, but never that it is held: another owner may have it by now. stats_thread.c calls it.
 */
#pragma once

#include "memspy/memory/allocator_stats.h"

struct ms_block {
    uint64_t address;
    uint64_t size;
    struct ms_alloc_record *record;
    uint64_t type_word; /* the address of its object's type, or 0 */
    uint64_t type;
    bool may_move; /* by realloc, which would look like a free */
    bool was_looked_at;
    uint64_t text_mark; /* a hash of its text, if it is a str */
};

typedef MS_VEC(struct ms_block) ms_blocks;

/* A zeroed one is empty. */
struct ms_polled_blocks {
    ms_blocks blocks;
    struct ms_map by_address; /* to an index into blocks */
    size_t next;              /* the index to check next */
};

/*
 * Takes over @block, and reports an earlier block at its address as free. A block without a record
 * only says that the address was given out again.
 */
void ms_polled_blocks_add(struct ms_polled_blocks *polled, struct ms_block block,
                          struct ms_memory_events *events);
/* Checks the next few blocks, and reports and removes those that are free. Neither function reports
 * one that realloc may have moved, unless it holds a str. */
void ms_polled_blocks_check(struct ms_polled_blocks *polled, struct ms_allocator_stats *stats,
                            struct ms_memory_events *events);
void ms_polled_blocks_free(struct ms_polled_blocks *polled);
