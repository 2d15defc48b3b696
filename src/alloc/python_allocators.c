/*
 * Lists the blocks in a copy that belong to Python's own allocator: pymalloc's pools, or mimalloc's
 * segments in a free-threaded build. allocations.c calls it.
 */
#include <string.h>

#include "memspy/alloc/allocations.h"
#include "memspy/alloc/pools.h"

#define SEGMENT_ALIGNMENT ((uint64_t)32 << 20)
#define SLICE_SIZE ((uint64_t)64 << 10)
#define SLICES_MAX (SEGMENT_ALIGNMENT / SLICE_SIZE)
#define SLICE_BLOCK_SIZE_MAX (UINT32_C(1) << 31)
#define FREE_LINK_FLAGS 3

uint64_t ms_allocations_add_pool(struct ms_allocations *allocations, uint64_t page)
{
    struct ms_pool_header header;
    memcpy(&header, &allocations->copy->words[ms_copy_slot(allocations->copy, page)],
           sizeof(header));
    uint64_t block_size = ms_class_size(header.size_class);
    uint64_t size = header.last_offset + block_size;
    uint64_t offered = header.next_offset - sizeof(header);
    if (header.size_class >= MS_SIZE_CLASS_COUNT ||
        (size != MS_PAGE_SIZE && size != MS_POOL_SIZE_MAX) || page % size || offered > size ||
        offered % block_size || header.next_offset > size ||
        header.used_blocks > offered / block_size)
        return 0;

    struct ms_block_row row = {.allocator = MS_ALLOCATOR_PYTHON,
                               .range = {page, page + size},
                               .first = page + sizeof(header),
                               .block_size = block_size,
                               .count = header.used_blocks ? offered / block_size : 0,
                               .free_lists = {header.free_block}};
    row.has_many_free = header.used_blocks < row.count * 3 / 4;
    ms_allocations_add_row(allocations, &row);
    ms_residence_add(&allocations->sizes[MS_ALLOCATOR_PYTHON].all,
                     ms_copy_resident(allocations->copy, row.range));
    if (header.used_blocks)
        ms_map_put(&allocations->python_arenas, header.arena);
    return size;
}

static void add_slices(struct ms_allocations *allocations, const struct ms_layout *layout,
                       uint64_t record, struct ms_range range)
{
    const struct ms_copy *copy = allocations->copy;
    uint64_t size = range.end - range.start;
    uint64_t block_size = (uint32_t)ms_copy_word(copy, record + layout->slice_block_size);
    if (block_size < sizeof(uint64_t))
        return;
    /* mimalloc starts small blocks a little way in, to spread them over the CPU's cache. */
    uint64_t offset = block_size <= 64 ? 3 * block_size : block_size <= 512 ? block_size : 0;
    struct ms_block_row row = {
        .allocator = MS_ALLOCATOR_PYTHON,
        .range = range,
        .first = range.start + offset,
        .block_size = block_size < SLICE_BLOCK_SIZE_MAX ? block_size : size,
        .count = (uint16_t)ms_copy_word(copy, record + layout->slice_capacity),
        .free_lists = {ms_copy_word(copy, record + layout->slice_free),
                       ms_copy_word(copy, record + layout->slice_local_free),
                       ms_copy_word(copy, record + layout->slice_foreign_free) &
                           ~(uint64_t)FREE_LINK_FLAGS}};
    if (offset + row.count * row.block_size <= size)
        ms_allocations_add_row(allocations, &row);
    else
        allocations->torn_bytes += size;
}

uint64_t ms_allocations_add_segment(struct ms_allocations *allocations,
                                    const struct ms_layout *layout, uint64_t page)
{
    const struct ms_copy *copy = allocations->copy;
    if (page % SEGMENT_ALIGNMENT || !ms_has(layout->segment_size))
        return 0;
    uint64_t size = ms_copy_word(copy, page + layout->segment_size);
    uint64_t own_slices = ms_copy_word(copy, page + layout->segment_own_slices);
    uint64_t records = ms_copy_word(copy, page + layout->segment_record_count);
    if (!size || size % SLICE_SIZE || size >> MS_ADDRESS_BITS ||
        size / SLICE_SIZE != ms_copy_word(copy, page + layout->segment_slices) || !own_slices ||
        records <= own_slices || records != MS_MIN(size / SLICE_SIZE, SLICES_MAX))
        return 0;

    /* The record of each mimalloc page starts with the number of its slices. */
    struct ms_range segment = {page, page + size};
    for (uint64_t slice = own_slices; slice < records;) {
        uint64_t record = page + layout->segment_records + slice * layout->slice_record_size;
        uint64_t start = page + slice * SLICE_SIZE;
        uint64_t count = (uint32_t)ms_copy_word(copy, record);
        if (!count || count * SLICE_SIZE > segment.end - start) {
            allocations->torn_bytes +=
                ms_copy_resident(copy, (struct ms_range){start, segment.end}).all;
            segment.end = start;
            break;
        }
        add_slices(allocations, layout, record,
                   (struct ms_range){start, start + count * SLICE_SIZE});
        slice += count;
    }
    ms_allocations_mark(allocations, segment, MS_USE_STALE);
    ms_residence_add(&allocations->sizes[MS_ALLOCATOR_PYTHON].all, ms_copy_resident(copy, segment));
    ms_map_put(&allocations->python_arenas, page);
    return segment.end - page;
}
