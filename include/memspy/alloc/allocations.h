/*
 * Lists the blocks that are in use in a copy of a process, from all of its allocators, for heap/.
 * They are found by the headers of pools, segments and chunks, so no symbol is needed, and every
 * interpreter's are found.
 */
#pragma once
#include "memspy/base/map.h"
#include "memspy/base/space.h"
#include "memspy/python/layout.h"
#include "memspy/target/copy.h"

/*
 * The most bytes in a block before the address that its owner points at. Debug hooks, a
 * free-threaded list's length and the order of a dict's values each put a header there.
 */
#define MS_BLOCK_HEADER_SIZE_MAX 64

/* What a page is used for. A greater value is the size of the equal blocks that fill the page. */
enum {
    MS_USE_UNKNOWN,
    MS_USE_MALLOC, /* blocks that have a header each: glibc's or musl's */
    MS_USE_STALE,  /* nothing in it is a reference */
    MS_USE_STACK,
    MS_USE_STORAGE, /* an object or its storage, in no known allocator */
};

enum ms_allocator {
    MS_ALLOCATOR_PYTHON, /* pymalloc, or a free-threaded build's own mimalloc */
    MS_ALLOCATOR_GLIBC,
    MS_ALLOCATOR_MUSL,
    MS_ALLOCATOR_JEMALLOC,
    MS_ALLOCATOR_MIMALLOC,
    MS_ALLOCATOR_COUNT,
};

struct ms_allocator_size {
    struct ms_residence all;
    struct ms_residence in_use;
};

/* One of glibc's arenas, in resident bytes. */
struct ms_arena_size {
    uint64_t address; /* 0 for the main arena */
    uint64_t all;
    uint64_t in_use;
};

struct ms_allocation {
    uint64_t start; /* first, for searching. 0 if there is none */
    uint64_t size;
    enum ms_allocator allocator;
};

/* A block that the bitmaps cannot describe: it has 4 GiB, or its first page was never written. */
struct ms_odd_allocation {
    struct ms_allocation block; /* first, for searching */
    bool is_taken;              /* only where it has no slot */
};

struct ms_allocations {
    const struct ms_copy *copy;
    uint32_t *page_uses;      /* by the page's place in the copy */
    uint8_t *page_allocators; /* likewise */
    uint64_t *starts; /* a bit for each slot (word) of the copy: a block in use starts there */
    uint64_t *taken;  /* likewise: the block is an object, or is known to belong to one */
    MS_VEC(struct ms_odd_allocation) odd;
    size_t count;
    struct ms_allocator_size sizes[MS_ALLOCATOR_COUNT];
    MS_VEC(struct ms_arena_size) arenas;
    struct ms_map python_arenas; /* the set of those with a block in use */
    uint64_t torn_bytes;         /* where the allocator's records make no sense */
    uint64_t unread_bytes;       /* in heaps of malloc's that cannot be found, or not walked */
};

void ms_allocations_find(const struct ms_copy *copy, const struct ms_space *space,
                         const struct ms_layout *layout, struct ms_allocations *ret);
void ms_allocations_free(struct ms_allocations *allocations);

static inline uint32_t ms_page_use(const struct ms_allocations *allocations, uint64_t address)
{
    return allocations->page_uses[ms_copy_slot(allocations->copy, address) / MS_PAGE_WORDS];
}

/* Whether @address is in a page of a known allocator's blocks, be they in use or free. */
static inline bool ms_is_in_allocator(const struct ms_allocations *allocations, uint64_t address)
{
    uint32_t use = ms_page_use(allocations, address);
    return use == MS_USE_MALLOC || use > MS_USE_STORAGE;
}

/* Returns the first anonymous page of the copy from @address on that has no use, or 0. */
uint64_t ms_allocations_next_unknown(const struct ms_allocations *allocations, uint64_t address);
/* Sets the use of the pages in @range that have none yet. */
void ms_allocations_mark(struct ms_allocations *allocations, struct ms_range range, uint32_t use);

/* Returns the block in use that starts at @address, if there is one. */
struct ms_allocation ms_allocation_at(const struct ms_allocations *allocations, uint64_t address);

/* The general cases of the next three functions, which are inline for blocks in rows. */
struct ms_allocation ms_allocation_describe_any(const struct ms_allocations *allocations,
                                                uint64_t start, size_t slot);
struct ms_allocation ms_allocation_near_any(const struct ms_allocations *allocations,
                                            uint64_t address);
bool ms_allocation_take_odd(struct ms_allocations *allocations, uint64_t start);

/* Returns the block that is known to start at @start, which has @slot in the copy. */
static inline struct ms_allocation ms_allocation_describe(const struct ms_allocations *allocations,
                                                          uint64_t start, size_t slot)
{
    uint32_t use = allocations->page_uses[slot / MS_PAGE_WORDS];
    if (use <= MS_USE_MALLOC || use == UINT32_MAX) {
        struct ms_allocation block = ms_allocation_describe_any(allocations, start, slot);
        return (struct ms_allocation){block.start, block.size, block.allocator};
    }
    return (struct ms_allocation){start, use, allocations->page_allocators[slot / MS_PAGE_WORDS]};
}

/* Like ms_allocation_at, but the block may start with a short header before @address. */
static inline struct ms_allocation ms_allocation_near(const struct ms_allocations *allocations,
                                                      uint64_t address)
{
    size_t slot = ms_copy_slot(allocations->copy, address);
    uint64_t up_to_slot = allocations->starts[slot / 64] << (63 - slot % 64);
    uint64_t before = (uint64_t)__builtin_clzll(up_to_slot | 1) * sizeof(uint64_t);
    if (before > MS_BLOCK_HEADER_SIZE_MAX || address % sizeof(uint64_t))
        return ms_allocation_near_any(allocations, address);
    struct ms_allocation block = ms_allocation_describe(allocations, address - before, slot);
    return before < block.size ? block : (struct ms_allocation){0};
}

/* Marks @block as taken. Returns false if it was already, or if it is no block. */
static inline bool ms_allocation_take(struct ms_allocations *allocations,
                                      struct ms_allocation block)
{
    size_t slot = ms_copy_slot(allocations->copy, block.start);
    if (!block.start || ms_bit(allocations->taken, slot))
        return false;
    if (slot < MS_PAGE_WORDS)
        return ms_allocation_take_odd(allocations, block.start);
    ms_bit_set(allocations->taken, slot);
    return true;
}

/* Returns the resident part of @block, with its header. */
struct ms_residence ms_allocation_resident(const struct ms_allocations *allocations,
                                           struct ms_allocation block);

/* A zeroed one is before the first block. */
struct ms_allocation_cursor {
    size_t run;
    size_t run_slot; /* the slots of the runs before that */
    size_t slot;     /* the first that has not been looked at */
    size_t end;      /* the slot to stop at, or 0 for the end of the copy */
};

/* Moves @cursor forward to the run that has @slot, and returns the address of that slot. */
static inline uint64_t ms_allocation_cursor_seek(const struct ms_copy *copy,
                                                 struct ms_allocation_cursor *cursor, size_t slot)
{
    for (;; cursor->run++) {
        const struct ms_page_run *run = &copy->runs.items[cursor->run];
        uint64_t offset = (slot - MS_PAGE_WORDS - cursor->run_slot) * sizeof(uint64_t);
        if (offset < run->end - run->start)
            return run->start + offset;
        cursor->run_slot += (run->end - run->start) / sizeof(uint64_t);
    }
}

/*
 * Finds the next block, by address, that starts in the copy and has not been taken. Returns false
 * at the end.
 */
static inline bool ms_allocations_next(const struct ms_allocations *allocations,
                                       struct ms_allocation_cursor *cursor,
                                       struct ms_allocation *ret)
{
    const struct ms_copy *copy = allocations->copy;
    size_t end = cursor->end ?: copy->pages * MS_PAGE_WORDS;
    for (size_t slot = cursor->slot; slot < end; slot = (slot | 63) + 1) {
        uint64_t bits =
            (allocations->starts[slot / 64] & ~allocations->taken[slot / 64]) >> slot % 64;
        if (!bits)
            continue;
        slot += (size_t)__builtin_ctzll(bits);
        cursor->slot = slot + 1;
        *ret = ms_allocation_describe(allocations, ms_allocation_cursor_seek(copy, cursor, slot),
                                      slot);
        return true;
    }
    return false;
}

/*
 * Moves @cursor, which is at the start of a page, past @pages pages, and gets a cursor over just
 * those. Returns how many blocks that will give.
 */
size_t ms_allocations_split(const struct ms_allocations *allocations,
                            struct ms_allocation_cursor *cursor, size_t pages,
                            struct ms_allocation_cursor *ret);

/* The rest is for the files that walk each allocator. */
void ms_allocations_mark_for(struct ms_allocations *allocations, struct ms_range range,
                             uint32_t use, enum ms_allocator allocator);
void ms_allocations_add(struct ms_allocations *allocations, uint64_t start);
/* Returns false if no block in use starts at @start. */
bool ms_allocations_remove(struct ms_allocations *allocations, uint64_t start);

/* Equal blocks side by side, of which some are on lists of free ones. */
struct ms_block_row {
    enum ms_allocator allocator;
    struct ms_range range;
    uint64_t first;
    uint64_t block_size;
    uint64_t count;
    uint64_t free_lists[3];
    const uint64_t *free_bits; /* instead of the lists, a bit for each block; may be NULL */
    bool has_many_free;        /* a hint that the lists are long */
};

/* Adds the blocks in use of @row. The caller adds to the allocator's whole size. */
void ms_allocations_add_row(struct ms_allocations *allocations, const struct ms_block_row *row);
/*
 * Each of the next three adds the blocks of the pool, mimalloc segment or mapped chunk that starts
 * at @page. It returns the size of that, or 0 if none starts there.
 */
uint64_t ms_allocations_add_pool(struct ms_allocations *allocations, uint64_t page);
uint64_t ms_allocations_add_segment(struct ms_allocations *allocations,
                                    const struct ms_layout *layout, uint64_t page);
uint64_t ms_allocations_add_mapped_chunk(struct ms_allocations *allocations, uint64_t page);
/* Adds the chunks that are in use in all of glibc's heaps. */
void ms_allocations_add_heaps(struct ms_allocations *allocations);
/* Adds the blocks of musl's malloc. Returns false if the process has none. */
bool ms_allocations_add_musl(struct ms_allocations *allocations);
/* Describes one of those, and gets its @slot, which has its header and its spare bytes too. */
struct ms_allocation ms_allocation_describe_musl(const struct ms_copy *copy, uint64_t start,
                                                 struct ms_range *slot);
/*
 * These two search the pages that have no use yet for the records of an allocator, which may be
 * preloaded or linked into any number of libraries.
 */
void ms_allocations_add_jemalloc(struct ms_allocations *allocations);
void ms_allocations_add_mimalloc(struct ms_allocations *allocations);
/* Returns the totals of the arena that has @block, a chunk in one of glibc's heaps. */
struct ms_arena_size *ms_allocations_arena_of(struct ms_allocations *allocations, uint64_t block);
/* These two remove the free chunks in an arena's fast bins, and in @block if it is a tcache. */
void ms_allocations_drop_fast_bins(struct ms_allocations *allocations, uint64_t bins);
void ms_allocations_drop_thread_cache(struct ms_allocations *allocations, uint64_t block);
bool ms_may_be_thread_cache(uint64_t chunk_size);
