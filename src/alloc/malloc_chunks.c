/*
 * Lists the chunks of glibc's malloc that are in use in a copy, leaving out the free ones in its
 * tcaches and fast bins. allocations.c calls it.
 */
#include "memspy/alloc/allocations.h"
#include "memspy/alloc/malloc_heap.h"

/*
 * After a header that makes no sense, the walk resumes where this many sound chunks follow in a
 * row.
 */
#define CHUNKS_TO_TRUST 6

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

static struct ms_residence resident_size_of(const struct ms_copy *copy, uint64_t chunk)
{
    return ms_copy_resident(copy, (struct ms_range){chunk, chunk + size_of(copy, chunk)});
}

typedef MS_VEC(uint64_t) addresses;

static struct ms_arena_size *arena_at(struct ms_allocations *allocations, uint64_t address)
{
    ms_vec_each(arena, &allocations->arenas) {
        if (arena->address == address)
            return arena;
    }
    ms_vec_push(&allocations->arenas, (struct ms_arena_size){.address = address});
    return ms_vec_last(&allocations->arenas);
}

struct ms_arena_size *ms_allocations_arena_of(struct ms_allocations *allocations, uint64_t block)
{
    const struct ms_copy *copy = allocations->copy;
    bool is_main = !(ms_copy_word(copy, ms_chunk_size_word(block)) & MS_CHUNK_IS_IN_THREAD_HEAP);
    return arena_at(allocations, is_main ? 0 : ms_copy_word(copy, block & -MS_THREAD_HEAP_SIZE));
}

/* Adds the heap's chunks, and notes those that may be tcaches. */
static void walk_heap(struct ms_allocations *allocations, const struct ms_malloc_heap *heap,
                      addresses *caches)
{
    const struct ms_copy *copy = allocations->copy;
    uint64_t chunk = heap->first_chunk;
    struct ms_residence resident = ms_copy_resident(copy, heap->range);
    struct ms_residence in_use = {0};
    /* A heap that could not grow ends in glibc's fenceposts: chunks that are only a header. */
    while (chunk + 2 * MS_CHUNK_HEADER_SIZE < heap->end) {
        uint64_t size = size_of(copy, chunk);
        if (!is_sound(copy, chunk, heap->end)) {
            struct ms_range torn = {chunk, next_trusted(copy, chunk, heap->end)};
            allocations->torn_bytes += size == MS_CHUNK_HEADER_SIZE ? 0 : torn.end - torn.start;
            ms_residence_take(&resident, ms_copy_resident(copy, torn));
            chunk = torn.end;
            continue;
        }
        ms_allocations_mark(allocations, (struct ms_range){chunk, chunk + size}, MS_USE_MALLOC);
        if (chunk + size == heap->end)
            break;
        if (is_in_use(copy, chunk)) {
            ms_allocations_add(allocations, chunk + MS_CHUNK_HEADER_SIZE);
            ms_residence_add(&in_use, resident_size_of(copy, chunk));
            if (ms_may_be_thread_cache(size))
                ms_vec_push(caches, chunk + MS_CHUNK_HEADER_SIZE);
        }
        chunk += size;
    }
    ms_allocations_mark(allocations, (struct ms_range){heap->end, heap->range.end}, MS_USE_STALE);
    ms_residence_add(&allocations->sizes[MS_ALLOCATOR_GLIBC].all, resident);
    ms_residence_add(&allocations->sizes[MS_ALLOCATOR_GLIBC].in_use, in_use);
    struct ms_arena_size *arena = arena_at(allocations, heap->arena);
    arena->all += resident.all;
    arena->in_use += in_use.all;
}

void ms_allocations_add_heaps(struct ms_allocations *allocations)
{
    const struct ms_copy *copy = allocations->copy;
    ms_malloc_heaps heaps = {0};
    addresses caches = {0};
    allocations->unread_bytes =
        ms_malloc_find_heaps((struct ms_reader *)&copy->reader, &copy->maps, &heaps);
    ms_vec_each(heap, &heaps) {
        /* Another allocator may have taken over brk. */
        if (!heap->is_first || is_sound(copy, heap->first_chunk, heap->end))
            walk_heap(allocations, heap, &caches);
    }
    ms_vec_each(heap, &heaps) {
        if (heap->fast_bins)
            ms_allocations_drop_fast_bins(allocations, heap->fast_bins);
    }
    ms_vec_each(cache, &caches)
        ms_allocations_drop_thread_cache(allocations, *cache);
    ms_vec_free(&heaps);
    ms_vec_free(&caches);
}

uint64_t ms_allocations_add_mapped_chunk(struct ms_allocations *allocations, uint64_t page)
{
    const struct ms_copy *copy = allocations->copy;
    uint64_t size = ms_mapped_chunk_size(&copy->words[ms_copy_slot(copy, page)]);
    if (!ms_mapped_chunk_fits(&copy->maps, page, size))
        return 0;
    struct ms_range chunk = {page, page + size};
    struct ms_residence resident = ms_copy_resident(copy, chunk);
    ms_allocations_mark(allocations, chunk, MS_USE_MALLOC);
    ms_allocations_add(allocations, page + MS_CHUNK_HEADER_SIZE);
    ms_residence_add(&allocations->sizes[MS_ALLOCATOR_GLIBC].all, resident);
    ms_residence_add(&allocations->sizes[MS_ALLOCATOR_GLIBC].in_use, resident);
    return size;
}
