#include "memspy/alloc/allocations.h"

#include "memspy/alloc/malloc_heap.h"

#define CACHE_LINE_WORDS 8
/* With fewer bytes that have no use, other allocators are not looked for. */
#define UNKNOWN_BYTES_MIN ((uint64_t)256 << 10)

void ms_allocations_add(struct ms_allocations *allocations, uint64_t start)
{
    size_t slot = ms_copy_slot(allocations->copy, start);
    if (slot < MS_PAGE_WORDS || ms_bit(allocations->starts, slot))
        return;
    ms_bit_set(allocations->starts, slot);
    allocations->count++;
}

bool ms_allocations_remove(struct ms_allocations *allocations, uint64_t start)
{
    size_t slot = ms_copy_slot(allocations->copy, start);
    if (start % sizeof(uint64_t) || !ms_bit(allocations->starts, slot))
        return false;
    ms_bit_clear(allocations->starts, slot);
    allocations->count--;
    return true;
}

void ms_allocations_mark_for(struct ms_allocations *allocations, struct ms_range range,
                             uint32_t use, enum ms_allocator allocator)
{
    const struct ms_copy *copy = allocations->copy;
    for (uint64_t page = range.start & -MS_PAGE_SIZE;
         (page = ms_copy_next_written(copy, page)) < range.end; page += MS_PAGE_SIZE) {
        size_t index = ms_copy_slot(copy, page) / MS_PAGE_WORDS;
        if (index && allocations->page_uses[index] == MS_USE_UNKNOWN) {
            allocations->page_uses[index] = use;
            allocations->page_allocators[index] = (uint8_t)allocator;
        }
    }
}

void ms_allocations_mark(struct ms_allocations *allocations, struct ms_range range, uint32_t use)
{
    ms_allocations_mark_for(allocations, range, use, MS_ALLOCATOR_GLIBC);
}

/* Adds the small blocks of @row, a word of the bitmap at a time. */
static void add_small_blocks(struct ms_allocations *allocations, const struct ms_block_row *row)
{
    const uint64_t covered = 64 * sizeof(uint64_t);
    uint64_t step = row->block_size;
    uint64_t end = row->first + row->count * step;
    for (uint64_t block = row->first; block < end;) {
        size_t slot = ms_copy_slot(allocations->copy, block);
        uint64_t bits = 0;
        for (uint64_t stop = MS_MIN(end - 1, block | (covered - 1)); block <= stop; block += step)
            bits |= UINT64_C(1) << block % covered / sizeof(uint64_t);
        if (slot < MS_PAGE_WORDS)
            continue;
        allocations->count += ms_count_bits(bits & ~allocations->starts[slot / 64]);
        allocations->starts[slot / 64] |= bits;
    }
}

/* Loads all of a row at once, since each step along a free list would wait for its own load. */
static void prefetch_row(const struct ms_copy *copy, struct ms_range range)
{
    for (struct ms_words words = {.rest = range}; ms_copy_next_words(copy, &words);) {
        for (size_t i = 0; i < words.count; i += CACHE_LINE_WORDS)
            ms_prefetch(&words.items[i]);
    }
}

void ms_allocations_add_row(struct ms_allocations *allocations, const struct ms_block_row *row)
{
    const struct ms_copy *copy = allocations->copy;
    size_t before = allocations->count;
    uint64_t unlisted = 0;
    ms_allocations_mark_for(allocations, row->range, (uint32_t)MS_MIN(row->block_size, UINT32_MAX),
                            row->allocator);
    bool are_small =
        !row->free_bits && row->block_size <= MS_PAGE_SIZE && ms_may_be_address(row->first);
    if (are_small)
        add_small_blocks(allocations, row);
    for (uint64_t i = 0; !are_small && i < row->count; i++) {
        struct ms_allocation block = {row->first + i * row->block_size, row->block_size,
                                      row->allocator};
        if (row->free_bits && ms_bit(row->free_bits, i))
            continue;
        ms_allocations_add(allocations, block.start);
        if (block.size <= MS_PAGE_SIZE ||
            (ms_copy_has(copy, block.start) && block.size < UINT32_MAX))
            continue;
        ms_vec_push(&allocations->odd, (struct ms_odd_allocation){block});
        unlisted += !ms_copy_has(copy, block.start);
    }
    if (row->has_many_free)
        prefetch_row(copy, row->range);
    for (size_t i = 0; i < MS_COUNT(row->free_lists); i++) {
        uint64_t block = row->free_lists[i];
        while (ms_range_holds(row->range, block) && ms_allocations_remove(allocations, block))
            block = ms_copy_word(copy, block);
        if (block && !ms_range_holds(row->range, block))
            allocations->torn_bytes += row->range.end - row->range.start;
    }
    struct ms_residence in_use = ms_copy_resident(copy, row->range);
    uint64_t size = (allocations->count - before + unlisted) * row->block_size;
    if (size < in_use.all)
        in_use = (struct ms_residence){
            .all = size,
            .shared = (uint64_t)((double)in_use.shared / (double)in_use.all * (double)size)};
    ms_residence_add(&allocations->sizes[row->allocator].in_use, in_use);
}

uint64_t ms_allocations_next_unknown(const struct ms_allocations *allocations, uint64_t address)
{
    const struct ms_copy *copy = allocations->copy;
    size_t next = ms_vec_count_up_to(&copy->runs, address);
    for (size_t i = next - (next > 0); i < copy->runs.count; i++) {
        const struct ms_page_run *run = &copy->runs.items[i];
        for (uint64_t page = MS_MAX(run->start, address); page < run->end; page += MS_PAGE_SIZE) {
            const struct ms_mapping *mapping =
                ms_page_use(allocations, page) ? NULL : ms_maps_find(&copy->maps, page);
            if (mapping && !mapping->inode)
                return page;
        }
    }
    return 0;
}

static uint64_t unknown_bytes(const struct ms_allocations *allocations)
{
    uint64_t pages = 0;
    for (size_t page = 1; page < allocations->copy->pages; page++)
        pages += allocations->page_uses[page] == MS_USE_UNKNOWN;
    return pages * MS_PAGE_SIZE;
}

void ms_allocations_find(const struct ms_copy *copy, const struct ms_space *space,
                         const struct ms_layout *layout, struct ms_allocations *ret)
{
    *ret = (struct ms_allocations){
        .copy = copy,
        .page_uses = ms_space_new(space, uint32_t, copy->pages),
        .page_allocators = ms_space_new(space, uint8_t, copy->pages),
        .starts = ms_bits_new(space, copy->pages * MS_PAGE_WORDS),
        .taken = ms_bits_new(space, copy->pages * MS_PAGE_WORDS),
    };
    if (!ms_allocations_add_musl(ret))
        ms_allocations_add_heaps(ret);
    uint64_t page = 0;
    ms_vec_each(run, &copy->runs) {
        for (page = MS_MAX(page, run->start); page < run->end;) {
            uint64_t size = ms_page_use(ret, page)
                                ? 0
                                : ms_allocations_add_pool(ret, page)
                                      ?: ms_allocations_add_mapped_chunk(ret, page)
                                      ?: ms_allocations_add_segment(ret, layout, page);
            page += size ?: MS_PAGE_SIZE;
        }
    }
    if (unknown_bytes(ret) >= UNKNOWN_BYTES_MIN) {
        ms_allocations_add_jemalloc(ret);
        ms_allocations_add_mimalloc(ret);
    }
    ms_vec_sort(&ret->odd, ms_compare_keys);
}

void ms_allocations_free(struct ms_allocations *allocations)
{
    ms_space_free(allocations->page_uses);
    ms_space_free(allocations->starts);
    ms_space_free(allocations->taken);
    ms_space_free(allocations->page_allocators);
    ms_vec_free(&allocations->odd);
    ms_vec_free(&allocations->arenas);
    ms_map_free(&allocations->python_arenas);
}

static struct ms_odd_allocation *odd_at(const struct ms_allocations *allocations, uint64_t start)
{
    size_t count = ms_vec_count_up_to(&allocations->odd, start);
    struct ms_odd_allocation *odd = count ? &allocations->odd.items[count - 1] : NULL;
    return odd && odd->block.start == start ? odd : NULL;
}

struct ms_allocation ms_allocation_describe_any(const struct ms_allocations *allocations,
                                                uint64_t start, size_t slot)
{
    uint32_t use = allocations->page_uses[slot / MS_PAGE_WORDS];
    const struct ms_odd_allocation *odd = use == UINT32_MAX ? odd_at(allocations, start) : NULL;
    if (odd)
        return odd->block;
    if (allocations->page_allocators[slot / MS_PAGE_WORDS] == MS_ALLOCATOR_MUSL)
        return ms_allocation_describe_musl(allocations->copy, start, &(struct ms_range){0});
    if (use != MS_USE_MALLOC)
        return (struct ms_allocation){.start = start,
                                      .size = use,
                                      .allocator =
                                          allocations->page_allocators[slot / MS_PAGE_WORDS]};
    /* A block may use the first word of the next chunk, unless its own ends with its mapping. */
    uint64_t word = ms_copy_word(allocations->copy, ms_chunk_size_word(start));
    uint64_t size = word & ~(uint64_t)MS_CHUNK_FLAGS;
    bool is_last = word & MS_CHUNK_IS_MAPPED && size % MS_PAGE_SIZE == 0;
    return (struct ms_allocation){.start = start,
                                  .size =
                                      size - (is_last ? MS_CHUNK_HEADER_SIZE : sizeof(uint64_t)),
                                  .allocator = MS_ALLOCATOR_GLIBC};
}

struct ms_allocation ms_allocation_at(const struct ms_allocations *allocations, uint64_t address)
{
    size_t slot = ms_copy_slot(allocations->copy, address);
    if (address % sizeof(uint64_t) == 0 && ms_bit(allocations->starts, slot))
        return ms_allocation_describe(allocations, address, slot);
    const struct ms_odd_allocation *odd =
        slot < MS_PAGE_WORDS && allocations->odd.count ? odd_at(allocations, address) : NULL;
    return odd ? odd->block : (struct ms_allocation){0};
}

struct ms_allocation ms_allocation_near_any(const struct ms_allocations *allocations,
                                            uint64_t address)
{
    for (uint64_t before = 0; before <= MS_BLOCK_HEADER_SIZE_MAX; before += sizeof(uint64_t)) {
        struct ms_allocation block = ms_allocation_at(allocations, address - before);
        if (block.start)
            return before < block.size ? block : (struct ms_allocation){0};
    }
    return (struct ms_allocation){0};
}

bool ms_allocation_take_odd(struct ms_allocations *allocations, uint64_t start)
{
    struct ms_odd_allocation *odd = odd_at(allocations, start);
    if (!odd || odd->is_taken)
        return false;
    odd->is_taken = true;
    return true;
}

struct ms_residence ms_allocation_resident(const struct ms_allocations *allocations,
                                           struct ms_allocation block)
{
    uint64_t header_size = block.allocator == MS_ALLOCATOR_GLIBC ? sizeof(uint64_t) : 0;
    struct ms_range range = {block.start - header_size, block.start + block.size};
    if (block.allocator == MS_ALLOCATOR_MUSL && ms_copy_has(allocations->copy, block.start))
        ms_allocation_describe_musl(allocations->copy, block.start, &range);
    return ms_copy_resident(allocations->copy, range);
}

size_t ms_allocations_split(const struct ms_allocations *allocations,
                            struct ms_allocation_cursor *cursor, size_t pages,
                            struct ms_allocation_cursor *ret)
{
    const struct ms_copy *copy = allocations->copy;
    size_t first = MS_MAX(cursor->slot, MS_PAGE_WORDS);
    size_t end = MS_MIN(first + pages * MS_PAGE_WORDS, copy->pages * MS_PAGE_WORDS);
    size_t count = 0;
    if (first < end)
        ms_allocation_cursor_seek(copy, cursor, first);
    *ret = *cursor;
    ret->slot = first;
    ret->end = cursor->slot = end;
    for (size_t i = first / 64; i < end / 64; i++)
        count += ms_count_bits(allocations->starts[i] & ~allocations->taken[i]);
    return count;
}
