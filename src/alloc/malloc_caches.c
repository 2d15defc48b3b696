/*
 * Takes the free chunks in glibc's tcaches and fast bins off the list of blocks in use, where their
 * headers put them. malloc_chunks.c calls it.
 */
#include "memspy/alloc/allocations.h"
#include "memspy/alloc/malloc_heap.h"

#define LINK_SHIFT 12 /* of glibc's safe-linking */
/* The bins of a tcache that have one size each. Each further one has sizes that double. */
#define SMALL_BINS 64
/*
 * In bytes: how much larger than it needs a tcache's chunk can be. malloc hands out a remainder too
 * small to be a chunk, and 2.43 can add the padding twice.
 */
#define CACHE_SLACK_MAX 32
#define UNSOUND UINT64_MAX

/* A thread's tcache has a count for each bin, and then a list for each. */
struct cache_layout {
    uint64_t bins;
    uint64_t count_size;
    bool counts_room; /* a count is of the chunks that the bin can still take */
};

/* A block is taken for a tcache only if all its counts and lists agree in one of these. */
static const struct cache_layout cache_layouts[] = {
    {SMALL_BINS, sizeof(uint8_t), false},      /* from 2.26 */
    {SMALL_BINS, sizeof(uint16_t), false},     /* from 2.30, and in Red Hat's 2.28 */
    {SMALL_BINS + 12, sizeof(uint16_t), true}, /* from 2.42 */
};

/* A list of free chunks: a tcache bin or a fast bin. */
struct free_list {
    uint64_t first_link;
    uint64_t back; /* added to a link, gives the block's address */
    uint64_t bin;
    bool is_scrambled; /* from glibc 2.32 a link is mixed with its own address */
};

static uint64_t chunk_size_of(const struct ms_copy *copy, uint64_t block)
{
    return ms_copy_word(copy, ms_chunk_size_word(block)) & ~(uint64_t)MS_CHUNK_FLAGS;
}

static bool belongs_in(uint64_t bin, uint64_t size)
{
    if (bin < SMALL_BINS)
        return size == MS_CHUNK_SIZE_MIN + bin * MS_CHUNK_HEADER_SIZE;
    return size / (SMALL_BINS * MS_CHUNK_HEADER_SIZE) >> (bin - SMALL_BINS) == 1;
}

static uint64_t link_in(const struct ms_copy *copy, struct free_list list, uint64_t block)
{
    return ms_copy_word(copy, block) ^ (list.is_scrambled ? block >> LINK_SHIFT : 0);
}

/* Returns UNSOUND unless the list is sound up to its end. */
static uint64_t length_of(const struct ms_allocations *allocations, struct free_list list)
{
    uint64_t milestone = 0; /* Brent's cycle detection: meeting it again means a loop */
    uint64_t length = 0;
    for (uint64_t link = list.first_link; link; length++) {
        uint64_t block = link + list.back;
        if (link == milestone ||
            ms_allocation_at(allocations, block).allocator != MS_ALLOCATOR_GLIBC ||
            !belongs_in(list.bin, chunk_size_of(allocations->copy, block)))
            return UNSOUND;
        if (!(length & (length - 1)))
            milestone = link;
        link = link_in(allocations->copy, list, block);
    }
    return length;
}

/*
 * Finds out whether @list is scrambled, and returns its length. A link that is decoded the wrong
 * way can be the address of a live block, so only reaching the end proves which way is right.
 */
static uint64_t decode(const struct ms_allocations *allocations, struct free_list *list)
{
    list->is_scrambled = true;
    uint64_t length = length_of(allocations, *list);
    list->is_scrambled = length != UNSOUND;
    return list->is_scrambled ? length : length_of(allocations, *list);
}

static void drop_list(struct ms_allocations *allocations, struct free_list list)
{
    const struct ms_copy *copy = allocations->copy;
    if (decode(allocations, &list) == UNSOUND)
        return;
    for (uint64_t link = list.first_link; link; link = link_in(copy, list, link + list.back)) {
        uint64_t block = link + list.back;
        uint64_t chunk = block - MS_CHUNK_HEADER_SIZE;
        ms_allocations_remove(allocations, block);
        struct ms_residence size =
            ms_copy_resident(copy, (struct ms_range){chunk, chunk + chunk_size_of(copy, block)});
        ms_residence_take(&allocations->sizes[MS_ALLOCATOR_GLIBC].in_use, size);
        ms_allocations_arena_of(allocations, block)->in_use -= size.all;
    }
}

void ms_allocations_drop_fast_bins(struct ms_allocations *allocations, uint64_t bins)
{
    for (uint64_t bin = 0; bin < MS_FAST_BIN_COUNT; bin++) {
        uint64_t first = ms_copy_word(allocations->copy, bins + bin * sizeof(uint64_t));
        drop_list(allocations, (struct free_list){
                                   .first_link = first, .back = MS_CHUNK_HEADER_SIZE, .bin = bin});
    }
}

static bool fits(const struct cache_layout *layout, uint64_t chunk_size)
{
    uint64_t needed = ms_chunk_size_for(layout->bins * (layout->count_size + sizeof(uint64_t)));
    return chunk_size >= needed && chunk_size <= needed + CACHE_SLACK_MAX;
}

bool ms_may_be_thread_cache(uint64_t chunk_size)
{
    for (size_t i = 0; i < MS_COUNT(cache_layouts); i++) {
        if (fits(&cache_layouts[i], chunk_size))
            return true;
    }
    return false;
}

static struct free_list list_in(const struct ms_copy *copy, const struct cache_layout *layout,
                                uint64_t cache, uint64_t bin)
{
    uint64_t lists = cache + layout->bins * layout->count_size;
    return (struct free_list){.first_link = ms_copy_word(copy, lists + bin * sizeof(uint64_t)),
                              .bin = bin};
}

static bool is_cache(const struct ms_allocations *allocations, const struct cache_layout *layout,
                     uint64_t cache)
{
    const struct ms_copy *copy = allocations->copy;
    uint64_t capacity = 0; /* a tunable, but the same for every bin */
    for (uint64_t bin = 0; bin < layout->bins; bin++) {
        struct free_list list = list_in(copy, layout, cache, bin);
        uint64_t length = decode(allocations, &list);
        uint64_t count = ms_copy_word(copy, cache + bin * layout->count_size) &
                         ((UINT64_C(1) << 8 * layout->count_size) - 1);
        if (length == UNSOUND)
            return false;
        capacity = bin ? capacity : count + length;
        if (layout->counts_room ? count + length != capacity : count != length)
            return false;
    }
    return true;
}

void ms_allocations_drop_thread_cache(struct ms_allocations *allocations, uint64_t block)
{
    const struct ms_copy *copy = allocations->copy;
    for (size_t i = 0; i < MS_COUNT(cache_layouts); i++) {
        const struct cache_layout *layout = &cache_layouts[i];
        if (!fits(layout, chunk_size_of(copy, block)) || !is_cache(allocations, layout, block))
            continue;
        for (uint64_t bin = 0; bin < layout->bins; bin++)
            drop_list(allocations, list_in(copy, layout, block, bin));
    }
}
