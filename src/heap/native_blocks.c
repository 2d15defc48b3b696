#include "memspy/heap/native_blocks.h"

#include "memspy/base/alloc.h"

/* In resident bytes: less at the end of a pointer into unknown memory is not taken for a block. */
#define REGION_SIZE_MIN ((uint64_t)256 << 10)
/* In bytes: a header before what a block was allocated for, as of std::make_shared or SQLite. */
#define HEADER_SIZE_MAX 16
#define ALIGNMENT_MIN 32
/* Below 4 GiB, an address with a larger alignment is likelier a round number. */
#define LOW_ALIGNMENT_MAX 64

struct extra {
    struct ms_range range; /* first, for sorting */
    enum ms_block_kind kind;
};

typedef MS_VEC(struct extra) extras;

/* A region ends with its mapping, at the next that is pointed at, or at a page that has a use. */
static struct ms_range region_at(const struct ms_object_table *table, uint64_t start)
{
    const struct ms_copy *copy = table->copy;
    const struct ms_mapping *mapping = ms_maps_find(&copy->maps, start);
    uint64_t end = start;
    if (!mapping || ms_maps_find_library_data(&copy->maps, start))
        return (struct ms_range){0};
    for (uint64_t page = start;
         page < mapping->end && ms_page_use(&table->allocations, page) == MS_USE_UNKNOWN &&
         (page == start || !ms_map_find(&table->region_starts, page));
         page = ms_copy_next_written(copy, end))
        end = page + MS_PAGE_SIZE;
    return (struct ms_range){start, end};
}

/* Lists the blocks that ms_allocations_next does not give. */
static void list_extras(const struct ms_object_table *table, extras *ret)
{
    ms_vec_each(odd, &table->allocations.odd) {
        struct ms_range range = {odd->block.start, odd->block.start + odd->block.size};
        if (!odd->is_taken && !ms_copy_has(table->copy, range.start))
            ms_vec_push(ret, (struct extra){range, MS_BLOCK_PLAIN});
    }
    ms_map_each(entry, &table->region_starts) {
        struct ms_range range = region_at(table, entry->key);
        /* In an unknown malloc, a region would be the blocks of many owners. */
        if (!ms_has_unknown_allocator(table) &&
            ms_copy_resident(table->copy, range).all >= REGION_SIZE_MIN)
            ms_vec_push(ret, (struct extra){range, MS_BLOCK_REGION});
    }
    ms_vec_sort(ret, ms_compare_keys);
}

/* Skips a block that overlaps the last, as it can in a corrupt heap. */
static void add(struct ms_native_blocks *blocks, struct ms_range range, enum ms_block_kind kind)
{
    if (blocks->count && range.start < blocks->ranges[blocks->count - 1].end)
        return;
    if (range.end - range.start > MS_PAGE_SIZE)
        ms_vec_push(&blocks->large, blocks->count);
    blocks->ranges[blocks->count] = range;
    blocks->kinds[blocks->count++] = (uint8_t)kind;
}

static size_t count_untaken(const struct ms_allocations *allocations)
{
    size_t count = 0;
    for (size_t i = 0; i < allocations->copy->pages * MS_PAGE_WORDS / 64; i++)
        count += ms_count_bits(allocations->starts[i] & ~allocations->taken[i]);
    return count;
}

static void index_pages(struct ms_native_blocks *blocks)
{
    size_t index = 1;
    uint32_t block = 0;
    ms_vec_each(run, &blocks->table->copy->runs) {
        for (uint64_t page = run->start; page < run->end; page += MS_PAGE_SIZE) {
            while (block < blocks->count && blocks->ranges[block].end <= page)
                block++;
            blocks->by_page[index++] = block;
        }
    }
    blocks->by_page[index] = blocks->count;
}

void ms_native_blocks_list(struct ms_native_blocks *blocks, const struct ms_object_table *table)
{
    const struct ms_space *space = &table->input->space;
    extras extra = {0};
    list_extras(table, &extra);
    size_t room = count_untaken(&table->allocations) + extra.count;
    if (room >= MS_NO_BLOCK)
        ms_out_of_memory();
    *blocks =
        (struct ms_native_blocks){.table = table,
                                  .ranges = ms_space_new(space, struct ms_range, room),
                                  .kinds = ms_space_new(space, uint8_t, room),
                                  .by_page = ms_space_new(space, uint32_t, table->copy->pages + 1)};
    struct ms_allocation_cursor cursor = {0};
    size_t next = 0;
    for (struct ms_allocation block; ms_allocations_next(&table->allocations, &cursor, &block);) {
        for (; next < extra.count && extra.items[next].range.start < block.start; next++)
            add(blocks, extra.items[next].range, extra.items[next].kind);
        add(blocks, (struct ms_range){block.start, block.start + block.size},
            block.allocator == MS_ALLOCATOR_GLIBC  ? MS_BLOCK_CHUNK
            : block.allocator == MS_ALLOCATOR_MUSL ? MS_BLOCK_SLOT
                                                   : MS_BLOCK_PLAIN);
    }
    for (; next < extra.count; next++)
        add(blocks, extra.items[next].range, extra.items[next].kind);
    ms_vec_free(&extra);
    index_pages(blocks);
}

void ms_native_blocks_free(struct ms_native_blocks *blocks)
{
    ms_space_free(blocks->ranges);
    ms_space_free(blocks->kinds);
    ms_space_free(blocks->by_page);
    ms_vec_free(&blocks->large);
}

/* Returns the last large block that starts at or before @address. */
static uint32_t large_block_before(const struct ms_native_blocks *blocks, uint64_t address)
{
    size_t low = 0;
    for (size_t high = blocks->large.count; low < high;) {
        size_t middle = (low + high) / 2;
        if (blocks->ranges[blocks->large.items[middle]].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? blocks->large.items[low - 1] : MS_NO_BLOCK;
}

uint32_t ms_native_block_at(const struct ms_native_blocks *blocks, uint64_t address)
{
    size_t page = ms_copy_slot(blocks->table->copy, address) / MS_PAGE_WORDS;
    uint32_t block;
    if (page) {
        uint32_t first = blocks->by_page[page];
        uint32_t end = MS_MIN(blocks->by_page[page + 1] + 1, blocks->count);
        size_t count =
            ms_count_up_to(blocks->ranges + first, end - first, sizeof(*blocks->ranges), address);
        block = count ? first + (uint32_t)count - 1 : MS_NO_BLOCK;
    } else {
        block = large_block_before(blocks, address);
    }
    if (block == MS_NO_BLOCK)
        return MS_NO_BLOCK;
    /* glibc's links point at the start of a free chunk, which is not a pointer to the one before.
     */
    uint64_t end =
        blocks->ranges[block].end - (blocks->kinds[block] == MS_BLOCK_CHUNK ? sizeof(uint64_t) : 0);
    return address < end ? block : MS_NO_BLOCK;
}

bool ms_native_block_starts_at(const struct ms_native_blocks *blocks, uint32_t block,
                               uint64_t address)
{
    uint64_t offset = address - blocks->ranges[block].start;
    uint64_t size = blocks->ranges[block].end - blocks->ranges[block].start;
    /* A large block may be padded at its start, by no more than it is aligned to. */
    uint64_t alignment =
        MS_MIN(address & -address, address > UINT32_MAX ? MS_PAGE_SIZE : LOW_ALIGNMENT_MAX);
    return offset <= HEADER_SIZE_MAX || (size > MS_PAGE_SIZE && alignment >= ALIGNMENT_MIN &&
                                         offset <= alignment + HEADER_SIZE_MAX);
}

uint64_t ms_native_block_resident(const struct ms_native_blocks *blocks, uint32_t block)
{
    struct ms_range range = blocks->ranges[block];
    if (blocks->kinds[block] == MS_BLOCK_SLOT)
        ms_allocation_describe_musl(blocks->table->copy, range.start, &range);
    range.start -= blocks->kinds[block] == MS_BLOCK_CHUNK ? sizeof(uint64_t) : 0;
    return range.end - range.start <= MS_PAGE_SIZE
               ? range.end - range.start
               : ms_copy_resident(blocks->table->copy, range).all;
}
