/*
 * Lists the blocks of jemalloc 5 in a copy, for allocations.c. jemalloc keeps a record for each
 * extent, a run of pages that is one large block or a slab of equal small ones. Its radix tree has
 * a word for each extent, with the record's address and the size class. No symbol leads to the
 * tree, so those words are found by agreeing with the records that they point at.
 *
 * Blocks in a thread's cache count as in use, as they do for jemalloc's own slabs.
 */
#include "memspy/alloc/allocations.h"

/* A word of the tree: the size class above the address, and flags in its alignment. */
#define CLASS_SHIFT 48
#define RECORD_MASK ((UINT64_C(1) << CLASS_SHIFT) - 64)
#define WORD_IS_SLAB 1
/* The class of an extent that is free. */
#define NO_CLASS 232

/* Byte offsets in a record, an edata_t. It starts with a word of bit fields. */
#define RECORD_ADDRESS 8
#define RECORD_SIZE 16
#define RECORD_FREE_BITS 64
#define RECORD_IS_SLAB (UINT64_C(1) << 12)
#define SLAB_BLOCKS_MAX 512

/* Where the size class starts among a record's bits. The state lies just below it. */
static const struct bit_layout {
    unsigned class_shift;
    unsigned state_bits;
} bit_layouts[] = {
    {.class_shift = 20, .state_bits = 3}, /* from 5.3 */
    {.class_shift = 18, .state_bits = 2}, /* from 5.1 */
};

enum state {
    ACTIVE,
    DIRTY,
    MUZZY,
};

/* After 8, 16, 32, 48 and 64 bytes there are four classes for each doubling. */
static uint64_t class_size(unsigned size_class)
{
    if (size_class <= 4)
        return size_class ? 16 * (uint64_t)size_class : 8;
    uint64_t base = UINT64_C(64) << (size_class - 5) / 4;
    return base + base / 4 * ((size_class - 5) % 4 + 1);
}

/*
 * Whether a large block's extent is of its class. It may have a spare page, so that the block can
 * start anywhere in the first, and from 5.3.1 it is not rounded up to the class.
 */
static bool fits_class(uint64_t extent_size, unsigned size_class)
{
    return size_class && extent_size > class_size(size_class - 1) &&
           extent_size <= class_size(size_class) + MS_PAGE_SIZE;
}

/* Returns false unless the count of free blocks in @bits agrees with the slab's bitmap. */
static bool read_slab(const struct ms_copy *copy, uint64_t record, unsigned size_class,
                      uint64_t free_count, struct ms_block_row *row, uint64_t *free_bits)
{
    uint64_t size = row->range.end - row->range.start;
    row->block_size = class_size(size_class);
    row->count = size / row->block_size;
    if (size % row->block_size || row->count > SLAB_BLOCKS_MAX || row->first != row->range.start)
        return false;
    for (uint64_t word = 0; word * 64 < row->count; word++) {
        free_bits[word] = ms_copy_word(copy, record + RECORD_FREE_BITS + word * sizeof(uint64_t));
        free_count -= (uint64_t)__builtin_popcountll(free_bits[word]);
    }
    row->free_bits = free_bits;
    return !free_count;
}

/* Adds the extent that @word of the tree describes. Returns false if it describes none. */
static bool add_extent(struct ms_allocations *allocations, uint64_t word, struct bit_layout layout)
{
    const struct ms_copy *copy = allocations->copy;
    uint64_t record = word & RECORD_MASK;
    uint64_t bits = ms_copy_word(copy, record);
    unsigned size_class = (unsigned)(word >> CLASS_SHIFT);
    uint64_t state =
        bits >> (layout.class_shift - layout.state_bits) & ((1U << layout.state_bits) - 1);
    uint64_t address = ms_copy_word(copy, record + RECORD_ADDRESS);
    uint64_t start = address & -MS_PAGE_SIZE;
    uint64_t size = ms_copy_word(copy, record + RECORD_SIZE) & -MS_PAGE_SIZE;
    bool is_free = size_class == NO_CLASS;
    if (is_free ? state != DIRTY && state != MUZZY
                : state != ACTIVE || (uint8_t)(bits >> layout.class_shift) != size_class ||
                      !(bits & RECORD_IS_SLAB) != !(word & WORD_IS_SLAB))
        return false;
    if (!size || address % 64 || !ms_maps_cover(&copy->maps, start, size) ||
        ms_page_use(allocations, start) || (is_free && address != start))
        return false;

    uint64_t free_bits[SLAB_BLOCKS_MAX / 64];
    uint64_t free_count = bits >> (layout.class_shift + 8) & (2 * SLAB_BLOCKS_MAX - 1);
    struct ms_block_row row = {.allocator = MS_ALLOCATOR_JEMALLOC,
                               .range = {start, start + size},
                               .first = address,
                               .block_size = start + size - address,
                               .count = 1};
    if (is_free)
        ms_allocations_mark(allocations, row.range, MS_USE_STALE);
    else if (bits & RECORD_IS_SLAB
                 ? read_slab(copy, record, size_class, free_count, &row, free_bits)
                 : fits_class(size, size_class))
        ms_allocations_add_row(allocations, &row);
    else
        return false;
    ms_residence_add(&allocations->sizes[MS_ALLOCATOR_JEMALLOC].all,
                     ms_copy_resident(copy, row.range));
    return true;
}

static void search_page(struct ms_allocations *allocations, uint64_t page, struct ms_map *records)
{
    const struct ms_copy *copy = allocations->copy;
    const uint64_t *words = &copy->words[ms_copy_slot(copy, page)];
    for (size_t i = 0; i < MS_PAGE_WORDS; i++) {
        uint64_t record = words[i] & RECORD_MASK;
        /* The class of 8 bytes is 0, and only its flag tells its words from plain pointers. */
        if (words[i] >> CLASS_SHIFT > NO_CLASS ||
            !(words[i] >> CLASS_SHIFT || words[i] & WORD_IS_SLAB) || !ms_copy_has(copy, record) ||
            ms_page_use(allocations, record) || ms_map_find(records, record))
            continue;
        for (size_t layout = 0; layout < MS_COUNT(bit_layouts); layout++) {
            if (add_extent(allocations, words[i], bit_layouts[layout])) {
                ms_map_put(records, record);
                break;
            }
        }
    }
}

void ms_allocations_add_jemalloc(struct ms_allocations *allocations)
{
    struct ms_map records = {0};
    for (uint64_t page = 0; (page = ms_allocations_next_unknown(allocations, page));
         page += MS_PAGE_SIZE)
        search_page(allocations, page, &records);
    /* A record points at its extent's first block, and does not hold it. */
    ms_map_each(entry, &records)
        ms_allocations_mark(allocations, (struct ms_range){entry->key, entry->key + 1},
                            MS_USE_STALE);
    ms_map_free(&records);
}
