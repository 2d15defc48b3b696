/*
 * Lists the chunks of glibc's malloc that are in use in a copy, leaving out the free ones in its
 * tcaches and fast bins. allocations.c calls it.
 */
#include <string.h>

#include "memspy/alloc/allocations.h"
#include "memspy/alloc/malloc_heap.h"
#include "memspy/base/text.h"

/*
 * After a header that makes no sense, the walk resumes where this many sound chunks follow in a
 * row.
 */
#define CHUNKS_TO_TRUST 6
/* The offset of `top` in glibc's malloc_state. The fast bins come just before it. */
#define ARENA_TOP 96
#define FAST_BINS 10
/* A thread's tcache is a chunk of this size, with a 16-bit count and then a list for each bin. */
#define CACHE_CHUNK_SIZE 0x290
#define CACHE_BINS 64
#define LINK_SHIFT 12 /* of glibc's safe-linking */

static uint64_t size_word(const struct ms_copy *copy, uint64_t chunk)
{
    return ms_copy_word(copy, chunk + sizeof(uint64_t));
}

static uint64_t size_of(const struct ms_copy *copy, uint64_t chunk)
{
    return size_word(copy, chunk) & ~(uint64_t)MS_CHUNK_FLAGS;
}

static bool is_in_use(const struct ms_copy *copy, uint64_t chunk)
{
    return size_word(copy, chunk + size_of(copy, chunk)) & MS_CHUNK_PREVIOUS_IN_USE;
}

static bool is_sound(const struct ms_copy *copy, uint64_t chunk, uint64_t end)
{
    uint64_t size = size_of(copy, chunk);
    return size >= MS_CHUNK_SIZE_MIN && size % MS_CHUNK_HEADER_SIZE == 0 && size <= end - chunk &&
           !(size_word(copy, chunk) & MS_CHUNK_IS_MAPPED) &&
           (size == end - chunk || is_in_use(copy, chunk) || size_of(copy, chunk + size) == 0 ||
            ms_copy_word(copy, chunk + size) == size);
}

static uint64_t next_trusted(const struct ms_copy *copy, uint64_t chunk, uint64_t end)
{
    while ((chunk = ms_copy_next_written(copy, chunk + MS_CHUNK_HEADER_SIZE)) < end) {
        uint64_t at = chunk;
        int count = 0;
        for (; count < CHUNKS_TO_TRUST && at < end && is_sound(copy, at, end); count++)
            at += size_of(copy, at);
        if (count == CHUNKS_TO_TRUST || at == end)
            return chunk;
    }
    return end;
}

static uint64_t resident_size_of(const struct ms_copy *copy, uint64_t chunk)
{
    return ms_copy_resident(copy, (struct ms_range){chunk, chunk + size_of(copy, chunk)});
}

/* A list of free chunks of one size: a tcache bin or a fast bin. */
struct free_list {
    uint64_t first_link;
    uint64_t back; /* added to a link, gives the block's address */
    uint64_t size;
    bool is_scrambled; /* from glibc 2.32 a link is mixed with its own address */
};

static uint64_t link_in(const struct ms_copy *copy, struct free_list list, uint64_t block)
{
    return ms_copy_word(copy, block) ^ (list.is_scrambled ? block >> LINK_SHIFT : 0);
}

/*
 * Whether the list is sound up to its end. A link that is decoded the wrong way can be the address
 * of a live block, so only reaching the end proves that is_scrambled is right.
 */
static bool reaches_its_end(const struct ms_allocations *allocations, struct free_list list)
{
    uint64_t milestone = 0; /* Brent's cycle detection: meeting it again means a loop */
    for (uint64_t link = list.first_link, steps = 0; link; steps++) {
        uint64_t block = link + list.back;
        if (link == milestone || !ms_allocation_at(allocations, block).is_mallocs ||
            size_of(allocations->copy, block - MS_CHUNK_HEADER_SIZE) != list.size)
            return false;
        if (!(steps & (steps - 1)))
            milestone = link;
        link = link_in(allocations->copy, list, block);
    }
    return true;
}

static void drop_cached(struct ms_allocations *allocations, uint64_t link, uint64_t back,
                        uint64_t size)
{
    const struct ms_copy *copy = allocations->copy;
    struct free_list list = {.first_link = link, .back = back, .size = size, .is_scrambled = true};
    list.is_scrambled = reaches_its_end(allocations, list);
    if (!list.is_scrambled && !reaches_its_end(allocations, list))
        return;
    for (; link; link = link_in(copy, list, link + back)) {
        ms_allocations_remove(allocations, link + back);
        allocations->malloc.in_use -= resident_size_of(copy, link + back - MS_CHUNK_HEADER_SIZE);
    }
}

static uint64_t bin_size(uint64_t bin)
{
    return MS_CHUNK_SIZE_MIN + bin * MS_CHUNK_HEADER_SIZE;
}

static void drop_fast_bins(struct ms_allocations *allocations, uint64_t top_word)
{
    for (uint64_t bin = 0; bin < FAST_BINS; bin++)
        drop_cached(
            allocations,
            ms_copy_word(allocations->copy, top_word - (FAST_BINS - bin) * sizeof(uint64_t)),
            MS_CHUNK_HEADER_SIZE, bin_size(bin));
}

static void drop_thread_cache(struct ms_allocations *allocations, uint64_t cache)
{
    const struct ms_copy *copy = allocations->copy;
    uint64_t lists = cache + CACHE_BINS * sizeof(uint16_t);
    for (uint64_t bin = 0; bin < CACHE_BINS; bin++) {
        uint64_t first = ms_copy_word(copy, lists + bin * sizeof(uint64_t));
        bool has_count = (uint16_t)ms_copy_word(copy, cache + bin * sizeof(uint16_t));
        if (has_count != (first != 0) ||
            (first && size_of(copy, first - MS_CHUNK_HEADER_SIZE) != bin_size(bin)))
            return;
    }
    for (uint64_t bin = 0; bin < CACHE_BINS; bin++)
        drop_cached(allocations, ms_copy_word(copy, lists + bin * sizeof(uint64_t)), 0,
                    bin_size(bin));
}

/*
 * Returns the address of the main arena's `top`, or 0. That arena has no symbol in a stripped libc,
 * but only it points at the top chunk.
 */
static uint64_t find_top_word(const struct ms_copy *copy, uint64_t top)
{
    ms_vec_each(mapping, &copy->maps.mappings) {
        const char *name = ms_basename(mapping->path);
        if (!mapping->writable ||
            !(ms_starts_with(name, "libc.so") || ms_starts_with(name, "libc-")))
            continue;
        for (uint64_t word = mapping->start; word < mapping->end; word += sizeof(uint64_t)) {
            if (ms_copy_word(copy, word) == top)
                return word;
        }
    }
    return 0;
}

typedef MS_VEC(uint64_t) addresses;

/*
 * Adds the heap's chunks, and notes those that may be tcaches. Returns the top chunk, which is
 * free.
 */
static uint64_t walk_heap(struct ms_allocations *allocations, const struct ms_malloc_heap *heap,
                          addresses *caches)
{
    const struct ms_copy *copy = allocations->copy;
    uint64_t chunk = heap->first_chunk;
    uint64_t resident = ms_copy_resident(copy, heap->range);
    /* A heap that could not grow ends in glibc's fenceposts: chunks that are only a header. */
    while (chunk + 2 * MS_CHUNK_HEADER_SIZE < heap->end) {
        uint64_t size = size_of(copy, chunk);
        if (!is_sound(copy, chunk, heap->end)) {
            struct ms_range torn = {chunk, next_trusted(copy, chunk, heap->end)};
            allocations->torn_bytes += size == MS_CHUNK_HEADER_SIZE ? 0 : torn.end - torn.start;
            resident -= ms_copy_resident(copy, torn);
            chunk = torn.end;
            continue;
        }
        ms_allocations_mark(allocations, (struct ms_range){chunk, chunk + size}, MS_USE_MALLOC);
        if (chunk + size == heap->end)
            break;
        if (is_in_use(copy, chunk)) {
            ms_allocations_add(allocations, chunk + MS_CHUNK_HEADER_SIZE);
            allocations->malloc.in_use += resident_size_of(copy, chunk);
            if (size == CACHE_CHUNK_SIZE)
                ms_vec_push(caches, chunk + MS_CHUNK_HEADER_SIZE);
        }
        chunk += size;
    }
    ms_allocations_mark(allocations, (struct ms_range){heap->end, heap->range.end}, MS_USE_STALE);
    allocations->malloc.all += resident;
    return chunk;
}

void ms_allocations_add_heaps(struct ms_allocations *allocations)
{
    const struct ms_copy *copy = allocations->copy;
    ms_malloc_heaps heaps = {0};
    addresses caches = {0};
    addresses top_words = {0};
    ms_malloc_find_heaps((struct ms_reader *)&copy->reader, &copy->maps, &heaps);
    ms_vec_each(heap, &heaps) {
        /* Another allocator may have taken over brk. */
        if (heap->is_first && !is_sound(copy, heap->first_chunk, heap->end))
            continue;
        uint64_t top = walk_heap(allocations, heap, &caches);
        if (heap->is_first || heap->arena)
            ms_vec_push(&top_words,
                        heap->arena ? heap->arena + ARENA_TOP : find_top_word(copy, top));
    }
    ms_vec_each(word, &top_words)
        drop_fast_bins(allocations, *word);
    ms_vec_each(cache, &caches)
        drop_thread_cache(allocations, *cache);
    ms_vec_free(&heaps);
    ms_vec_free(&caches);
    ms_vec_free(&top_words);
}

uint64_t ms_allocations_add_mapped_chunk(struct ms_allocations *allocations, uint64_t page)
{
    const struct ms_copy *copy = allocations->copy;
    uint64_t size = ms_mapped_chunk_size(&copy->words[ms_copy_slot(copy, page)]);
    if (!ms_mapped_chunk_fits(&copy->maps, page, size))
        return 0;
    struct ms_range chunk = {page, page + size};
    uint64_t resident = ms_copy_resident(copy, chunk);
    ms_allocations_mark(allocations, chunk, MS_USE_MALLOC);
    ms_allocations_add(allocations, page + MS_CHUNK_HEADER_SIZE);
    allocations->malloc.all += resident;
    allocations->malloc.in_use += resident;
    return size;
}
