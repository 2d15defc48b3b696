/*
 * The native blocks in a heap copy: those in use that are neither objects nor their storage. They
 * are numbered, and can be found by any address inside them. For native_owners.c and its callers.
 */
#pragma once

#include "memspy/heap/object_table.h"

#define MS_NO_BLOCK UINT32_MAX

enum ms_block_kind {
    MS_BLOCK_PLAIN,
    MS_BLOCK_CHUNK,  /* glibc's; its last word is also the start of the next chunk */
    MS_BLOCK_SLOT,   /* musl's; it takes up a slot that is larger than its range */
    MS_BLOCK_REGION, /* in no known allocator, so its end is a guess */
};

struct ms_native_blocks {
    const struct ms_object_table *table;
    uint32_t count;
    struct ms_range *ranges; /* in address order */
    uint8_t *kinds;
    uint32_t *by_page; /* for each page of the copy, the first block that ends after its start */
    MS_VEC(uint32_t) large; /* the blocks that can have pages outside the copy */
};

/* Call it after ms_roots_find_outside, when no further block will be taken. */
void ms_native_blocks_list(struct ms_native_blocks *blocks, const struct ms_object_table *table);
void ms_native_blocks_free(struct ms_native_blocks *blocks);

/* Returns the block that @address points into, or MS_NO_BLOCK. */
uint32_t ms_native_block_at(const struct ms_native_blocks *blocks, uint64_t address);
/* Whether @address is where a pointer to the whole of @block would point. */
bool ms_native_block_starts_at(const struct ms_native_blocks *blocks, uint32_t block,
                               uint64_t address);
uint64_t ms_native_block_resident(const struct ms_native_blocks *blocks, uint32_t block);
