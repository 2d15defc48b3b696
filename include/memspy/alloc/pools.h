/*
 * Reads pymalloc, CPython's allocator for small blocks, in a running process, for memory/ and
 * heap/memory_plan.c. pymalloc cuts arenas into pools, each for one size of block. Its tables have
 * no symbols in a stripped interpreter, so they are found by their contents.
 */
#pragma once

#include "memspy/python/runtime.h"

#define MS_SIZE_CLASS_COUNT 32
#define MS_SIZE_CLASS_STEP 16
#define MS_POOL_SIZE_MAX 16384

static inline uint64_t ms_class_size(unsigned size_class)
{
    return ((uint64_t)size_class + 1) * MS_SIZE_CLASS_STEP;
}

struct ms_pools {
    uint64_t lists;  /* usedpools, the lists of pools with room; 0 if pymalloc is not in use */
    uint64_t arenas; /* the address of the pointer to the array of arena records */
    uint64_t pool_size;
    uint64_t arena_size;
};

/* Finds the main interpreter's tables. Can fail for a moment, while they change. */
bool ms_pools_find(struct ms_reader *reader, const struct ms_runtime *runtime,
                   struct ms_pools *ret);

/*
 * Returns the address of the word that each allocation in @size_class reads. A few other steps of
 * the allocator touch it too.
 */
uint64_t ms_pools_list_head(const struct ms_pools *pools, unsigned size_class);

/* CPython's struct pool_header. */
struct ms_pool_header {
    uint32_t used_blocks;
    uint32_t padding;
    uint64_t free_block;
    uint64_t next_pool;
    uint64_t previous_pool;
    uint32_t arena;
    uint32_t size_class;
    uint32_t next_offset; /* of the first block that has never been offered */
    uint32_t last_offset;
};

/* Returns the pool that @size_class's next block will come from, or 0 if it needs a new one. */
uint64_t ms_pools_current(struct ms_reader *reader, const struct ms_pools *pools,
                          unsigned size_class);

static inline uint64_t ms_pool_of(const struct ms_pools *pools, uint64_t block)
{
    return block & -pools->pool_size;
}

struct ms_pool_copy {
    uint64_t address;
    union {
        struct ms_pool_header header;
        uint64_t words[MS_POOL_SIZE_MAX / sizeof(uint64_t)];
    };
    bool is_free[MS_POOL_SIZE_MAX / MS_SIZE_CLASS_STEP]; /* by offset, in steps */
};

/* Copies @pool. Returns false unless it is a pool of @size_class with a block in use. */
bool ms_pool_read(struct ms_reader *reader, const struct ms_pools *pools, uint64_t pool,
                  unsigned size_class, struct ms_pool_copy *ret);
bool ms_pool_uses(const struct ms_pool_copy *pool, uint64_t block);

struct ms_pools_usage {
    uint64_t in_use[MS_SIZE_CLASS_COUNT]; /* bytes */
    uint64_t arena_bytes;
};

/*
 * Reads the header of every pool while the process runs. False if the result is not to be trusted.
 */
bool ms_pools_count(struct ms_reader *reader, const struct ms_pools *pools,
                    struct ms_pools_usage *ret);
