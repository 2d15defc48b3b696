/*
 * Lists the blocks of a preloaded or bundled mimalloc in a copy, for allocations.c. A mimalloc
 * "page" is a row of equal blocks, with a record. Where the records lie changes from release to
 * release, so they are found by their contents: the counts, the sizes and the free lists must all
 * agree.
 */
#include "memspy/alloc/allocations.h"

#define SLICE_SIZE ((uint64_t)64 << 10)
#define SEGMENT_SIZE ((uint64_t)32 << 20)
#define FREE_LINK_FLAGS 3
/* In bytes: the most that lies before a page's first block, for its record or for alignment. */
#define PAGE_HEADER_SIZE_MAX MS_PAGE_SIZE

/* Byte offsets in a mi_page_t. */
struct record_layout {
    uint8_t capacity; /* 16 bits, followed by those of `reserved` */
    uint8_t used;     /* 16 bits */
    uint8_t free_lists[3];
    uint8_t block_size;
    uint8_t start;
};

/* From 2.1.4 to 2.4, and from 3.0. Both give the address of the first block. */
static const struct record_layout layouts[] = {
    {.capacity = 10, .used = 32, .free_lists = {16, 24, 56}, .block_size = 40, .start = 48},
    {.capacity = 18, .used = 16, .free_lists = {8, 24, 32}, .block_size = 40, .start = 48},
};

/* Up to 2.1.2 a page's address follows from its record's place in the header of a segment. */
static const struct record_layout slice_layout = {
    .capacity = 10, .used = 24, .free_lists = {16, 32, 40}, .block_size = 28};
#define SLICE_RECORD_SIZE 80
#define SEGMENT_HEADER_SIZE_MAX 512
#define SLICE_BLOCK_SIZE_MAX (UINT32_C(1) << 31)
/* The rules by which those releases start small blocks a little way in; see first_offset. */
#define OFFSET_RULES 4

struct page {
    struct ms_block_row row;
    uint64_t record;
    uint64_t reserved; /* the blocks that it has room for */
    uint64_t used;
};

typedef MS_VEC(struct page) pages;

/* Returns false unless the counts in @record are those of a page with a block in use. */
static bool read_counts(const struct ms_copy *copy, const struct record_layout *layout,
                        uint64_t record, struct page *ret)
{
    uint64_t counts = ms_copy_word(copy, record + layout->capacity);
    *ret = (struct page){.row = {.allocator = MS_ALLOCATOR_MIMALLOC, .count = (uint16_t)counts},
                         .record = record,
                         .reserved = (uint16_t)(counts >> 16),
                         .used = (uint16_t)ms_copy_word(copy, record + layout->used)};
    for (size_t i = 0; i < MS_COUNT(layout->free_lists); i++)
        ret->row.free_lists[i] =
            ms_copy_word(copy, record + layout->free_lists[i]) & ~(uint64_t)FREE_LINK_FLAGS;
    return ret->used && ret->used <= ret->row.count && ret->row.count <= ret->reserved;
}

/*
 * Whether each free list starts at one of the blocks, and there is one if any block is free. Blocks
 * that other threads have freed still count as used.
 */
static bool have_lists_blocks(const struct page *page, uint64_t first)
{
    const struct ms_block_row *row = &page->row;
    for (size_t i = 0; i < MS_COUNT(row->free_lists); i++) {
        uint64_t offset = row->free_lists[i] - first;
        if (row->free_lists[i] &&
            (offset % row->block_size || offset / row->block_size >= row->count))
            return false;
    }
    return (page->used < row->count) == (row->free_lists[0] || row->free_lists[1]);
}

static bool read_page(const struct ms_copy *copy, const struct record_layout *layout,
                      uint64_t record, struct page *ret)
{
    if (!read_counts(copy, layout, record, ret))
        return false;
    struct ms_block_row *row = &ret->row;
    row->block_size = ms_copy_word(copy, record + layout->block_size);
    row->first = ms_copy_word(copy, record + layout->start);
    /* From 3.4 the start is in 32 bits, as a distance in words. */
    if (!ms_maps_find(&copy->maps, row->first) || row->first <= record)
        row->first = record + (uint32_t)row->first * sizeof(uint64_t);
    uint64_t end = row->first + ret->reserved * row->block_size;
    row->range = (struct ms_range){row->first & -SLICE_SIZE, (end + SLICE_SIZE - 1) & -SLICE_SIZE};
    /* The blocks fill the slices, unless there is just one. */
    return row->first != record && row->first % sizeof(uint64_t) == 0 &&
           row->first - row->range.start <= PAGE_HEADER_SIZE_MAX &&
           (ret->reserved == 1 ? row->block_size >= SLICE_SIZE / 2
                               : row->range.end - end < row->block_size) &&
           have_lists_blocks(ret, row->first) &&
           ms_maps_cover(&copy->maps, row->range.start, end - row->range.start);
}

static void add_page(struct ms_allocations *allocations, const struct page *page,
                     struct ms_map *mappings)
{
    const struct ms_copy *copy = allocations->copy;
    ms_allocations_add_row(allocations, &page->row);
    ms_residence_add(&allocations->sizes[MS_ALLOCATOR_MIMALLOC].all,
                     ms_copy_resident(copy, page->row.range));
    ms_map_put(mappings, (uintptr_t)ms_maps_find(&copy->maps, page->row.first));
}

static void search_memory(struct ms_allocations *allocations, uint64_t start,
                          struct ms_map *mappings)
{
    const struct ms_copy *copy = allocations->copy;
    const uint64_t *words = &copy->words[ms_copy_slot(copy, start)];
    for (size_t i = 0; i < MS_PAGE_WORDS; i++) {
        /* Test for a block size first, which rules out nearly every word. */
        if (words[i] % sizeof(uint64_t) || !words[i] || words[i] >> 40)
            continue;
        for (const struct record_layout *layout = layouts; layout < layouts + MS_COUNT(layouts);
             layout++) {
            struct page page;
            if (read_page(copy, layout, start + i * sizeof(uint64_t) - layout->block_size, &page) &&
                !ms_page_use(allocations, page.row.first))
                add_page(allocations, &page, mappings);
        }
    }
}

/* Appends the pages of @segment if its records start at @records. Returns whether they do. */
static bool read_slices(const struct ms_copy *copy, uint64_t segment, uint64_t records, pages *ret)
{
    size_t before = ret->count;
    for (uint64_t slice = 0, count; slice < SEGMENT_SIZE / SLICE_SIZE; slice += count) {
        uint64_t record = records + slice * SLICE_RECORD_SIZE;
        uint64_t start = segment + slice * SLICE_SIZE;
        uint64_t size = (uint32_t)ms_copy_word(copy, record + slice_layout.block_size);
        struct page page;
        /* The word also has the distance to the span's first record, which is 0 in that one. */
        count = ms_copy_word(copy, record);
        if (!count || count >> 32)
            break;
        if (!slice || !size || !read_counts(copy, &slice_layout, record, &page))
            continue;
        page.row.range = (struct ms_range){start, start + count * SLICE_SIZE};
        page.row.block_size = size < SLICE_BLOCK_SIZE_MAX ? size : count * SLICE_SIZE;
        uint64_t spare = count * SLICE_SIZE - page.reserved * page.row.block_size;
        if (spare >= page.row.block_size + PAGE_HEADER_SIZE_MAX ||
            !ms_maps_cover(&copy->maps, start, count * SLICE_SIZE)) {
            ret->count = before;
            break;
        }
        ms_vec_push(ret, page);
    }
    return ret->count > before;
}

static uint64_t first_offset(int rule, uint64_t block_size)
{
    static const uint64_t fixed[] = {384, 128, 0};
    if (rule < (int)MS_COUNT(fixed))
        return block_size <= 1024 ? fixed[rule] : 0;
    return block_size <= 64 ? 3 * block_size : block_size <= 512 ? block_size : 0;
}

/* Adds pages that do not say where their blocks start, by the rule that most free lists fit. */
static void add_slices(struct ms_allocations *allocations, pages *slices, struct ms_map *mappings)
{
    size_t fits[OFFSET_RULES] = {0};
    int best = 0;
    for (int rule = 0; rule < OFFSET_RULES; rule++) {
        ms_vec_each(page, slices)
            fits[rule] += have_lists_blocks(page, page->row.range.start +
                                                      first_offset(rule, page->row.block_size));
        best = fits[rule] > fits[best] ? rule : best;
    }
    ms_vec_each(page, slices) {
        page->row.first = page->row.range.start + first_offset(best, page->row.block_size);
        add_page(allocations, page, mappings);
    }
}

/* The rest of a mapping that has mimalloc's pages is its records, and what it keeps for reuse. */
static void add_rest(struct ms_allocations *allocations, const struct ms_mapping *mapping)
{
    for (uint64_t page = mapping->start;
         (page = ms_allocations_next_unknown(allocations, page)) && page < mapping->end;
         page += MS_PAGE_SIZE) {
        struct ms_range range = {page, page + MS_PAGE_SIZE};
        ms_allocations_mark(allocations, range, MS_USE_STALE);
        ms_residence_add(&allocations->sizes[MS_ALLOCATOR_MIMALLOC].all,
                         ms_copy_resident(allocations->copy, range));
    }
}

void ms_allocations_add_mimalloc(struct ms_allocations *allocations)
{
    const struct ms_copy *copy = allocations->copy;
    struct ms_map mappings = {0};
    pages slices = {0};
    for (uint64_t page = 0; (page = ms_allocations_next_unknown(allocations, page));
         page += MS_PAGE_SIZE)
        search_memory(allocations, page, &mappings);
    for (uint64_t page = 0; (page = ms_allocations_next_unknown(allocations, page));
         page = (page & -SEGMENT_SIZE) + SEGMENT_SIZE) {
        for (uint64_t offset = 0; page % SEGMENT_SIZE == 0 && offset < SEGMENT_HEADER_SIZE_MAX &&
                                  !read_slices(copy, page, page + offset, &slices);)
            offset += sizeof(uint64_t);
    }
    add_slices(allocations, &slices, &mappings);
    ms_vec_each(mapping, &copy->maps.mappings) {
        if (ms_map_find(&mappings, (uintptr_t)mapping) &&
            mapping->end - mapping->start >= SEGMENT_SIZE)
            add_rest(allocations, mapping);
    }
    ms_vec_free(&slices);
    ms_map_free(&mappings);
}
