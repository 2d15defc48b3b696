#include "memspy/alloc/malloc_heap.h"

#include <string.h>

#include "memspy/target/arch.h"

#define HEAP_RECORD_SIZE_MAX 64 /* in bytes, of glibc's heap_info */
/* In a mapped chunk's first word, from glibc 2.43. The rest is its offset in its mapping. */
#define HAS_HUGE_PAGES 1
/* The bytes of a heap that are read at once. */
#define WINDOW_SIZE ((size_t)64 << 10)
/*
 * How many earlier windows a walk can go back to, and how often it may before the heap counts as
 * torn.
 */
#define CHECKPOINTS 16
#define RETRIES_MAX 12

struct header {
    uint64_t previous_size; /* if that chunk is free */
    uint64_t size_and_flags;
};

static uint64_t size_in(struct header header)
{
    return header.size_and_flags & ~(uint64_t)MS_CHUNK_FLAGS;
}

static uint64_t aligned(uint64_t address)
{
    return (address + MS_CHUNK_HEADER_SIZE - 1) & -(uint64_t)MS_CHUNK_HEADER_SIZE;
}

unsigned ms_chunk_bin(uint64_t chunk_size)
{
    unsigned bin = 0;
    while (bin + 1 < MS_CHUNK_BIN_COUNT && chunk_size > (uint64_t)MS_CHUNK_SIZE_MIN << bin)
        bin++;
    return bin;
}

uint64_t ms_chunk_size_for(uint64_t size)
{
    return MS_MAX(aligned(size + sizeof(uint64_t)), MS_CHUNK_SIZE_MIN);
}

/*
 * A mapped chunk reaches the end of its mapping, or from glibc 2.43 stops a header short of it.
 * Returns 0 if @header is of neither kind.
 */
static uint64_t mapping_size_in(struct header header)
{
    uint64_t size = (header.previous_size & ~(uint64_t)HAS_HUGE_PAGES) + size_in(header);
    uint64_t rest = -size % MS_PAGE_SIZE;
    bool is_mapped = (header.size_and_flags & MS_CHUNK_FLAGS) == MS_CHUNK_IS_MAPPED;
    return is_mapped && (!rest || rest == MS_CHUNK_HEADER_SIZE) ? size + rest : 0;
}

struct ms_chunk ms_chunk_of(struct ms_reader *reader, uint64_t block)
{
    struct header header = {0};
    ms_peek(reader, block - sizeof(header), &header, sizeof(header));
    bool is_mapped = header.size_and_flags & MS_CHUNK_IS_MAPPED;
    return (struct ms_chunk){.size = is_mapped ? mapping_size_in(header) : size_in(header),
                             .is_mapped = is_mapped};
}

bool ms_chunk_is_in_use(struct ms_reader *reader, uint64_t block, uint64_t chunk_size)
{
    struct header next;
    return ms_peek(reader, block + chunk_size - sizeof(next), &next, sizeof(next)) &&
           next.size_and_flags & MS_CHUNK_PREVIOUS_IN_USE;
}

struct place {
    uint64_t chunk;
    uint64_t in_use[MS_CHUNK_BIN_COUNT]; /* in the chunks before that one */
};

struct walk {
    struct ms_reader *reader;
    struct ms_range heap; /* as it was a moment ago */
    uint8_t *window;
    size_t window_size; /* small after a large chunk, whose contents are of no use */
    struct place place;
};

enum step {
    GOES_ON,
    ENDS,
    TORN,
};

/*
 * Ends the walk if @next can be the heap's end. The top chunk is free space, and reaches that end,
 * wherever it is by now.
 */
static enum step end_if_last(const struct walk *walk, uint64_t next)
{
    return next % MS_PAGE_SIZE == 0 && next <= walk->heap.end + MS_THREAD_HEAP_SIZE ? ENDS : TORN;
}

static enum step walk_window(struct walk *walk)
{
    struct place *place = &walk->place;
    uint64_t start = place->chunk;
    struct ms_span span = {.address = start, .size = walk->window_size, .into = walk->window};
    size_t got = walk->reader->gather(walk->reader, &span, 1);
    if (got < sizeof(struct header))
        return TORN;
    while (place->chunk - start + sizeof(struct header) <= got) {
        struct header header;
        struct header next = {0};
        memcpy(&header, walk->window + (place->chunk - start), sizeof(header));
        uint64_t size = size_in(header);
        uint64_t end = place->chunk + size;
        /* A heap that could not grow ends in glibc's fencepost: a chunk that is only a header. */
        if (size == sizeof(header))
            return ENDS;
        if (!size || size % sizeof(header) || header.size_and_flags & MS_CHUNK_IS_MAPPED ||
            end < place->chunk)
            return TORN;

        if (end - start <= got - sizeof(next))
            memcpy(&next, walk->window + (end - start), sizeof(next));
        else if (end % MS_THREAD_HEAP_SIZE || end < walk->heap.end)
            ms_peek(walk->reader, end, &next, sizeof(next));
        if (!size_in(next))
            return end_if_last(walk, next.size_and_flags ? end + sizeof(next) : end);
        if (next.size_and_flags & MS_CHUNK_PREVIOUS_IN_USE)
            place->in_use[ms_chunk_bin(size)] += size;
        else if (next.previous_size != size)
            return TORN;
        place->chunk = end;
        walk->window_size = size > 2 * MS_PAGE_SIZE ? 4 * sizeof(header) : WINDOW_SIZE;
    }
    return GOES_ON;
}

/*
 * Adds one heap to @usage. Chunks are split and merged during the walk, so at a header that makes
 * no sense it goes back to a checkpoint, further each time.
 */
static bool walk_heap(struct walk *walk, uint64_t first_chunk, struct ms_malloc_usage *usage)
{
    struct place checkpoints[CHECKPOINTS];
    size_t count = 0;
    size_t oldest = 0;
    walk->place = (struct place){.chunk = first_chunk};
    walk->window_size = WINDOW_SIZE;
    for (size_t retries = 0;;) {
        checkpoints[count++ % CHECKPOINTS] = walk->place;
        oldest = MS_MAX(oldest, count - MS_MIN(count, CHECKPOINTS));
        enum step step = walk_window(walk);
        if (step == ENDS)
            break;
        if (step == TORN && ++retries > RETRIES_MAX)
            return false;
        if (step == TORN) {
            count -= MS_MIN(count - oldest, 2 * retries);
            walk->place = checkpoints[count % CHECKPOINTS];
        }
    }
    for (size_t bin = 0; bin < MS_CHUNK_BIN_COUNT; bin++)
        usage->in_use[bin] += walk->place.in_use[bin];
    return true;
}

/*
 * Finds the first chunk of a heap that begins with an arena, which must end just before a sound
 * header. Nothing comes before that chunk, so its header never says that a free one does.
 */
static bool skip_arena(struct ms_reader *reader, uint64_t address, struct ms_malloc_heap *heap)
{
    struct ms_malloc_arena arena;
    struct header first;
    if (!ms_malloc_arena_read(reader, address, &arena) || !arena.end ||
        !ms_peek(reader, aligned(arena.end), &first, sizeof(first)))
        return false;
    heap->first_chunk = aligned(arena.end);
    heap->fast_bins = arena.fast_bins;
    return first.size_and_flags & MS_CHUNK_PREVIOUS_IN_USE && size_in(first) >= sizeof(first) &&
           size_in(first) % sizeof(first) == 0 && size_in(first) < MS_THREAD_HEAP_SIZE;
}

/* Adds the heap at @start, if there is one. Returns its size if it is one that cannot be walked. */
static uint64_t add_thread_heap(struct ms_reader *reader, uint64_t start, ms_malloc_heaps *heaps)
{
    struct {
        uint64_t arena, previous, size, accessible_size;
    } record;
    if (!ms_peek(reader, start, &record, sizeof(record)))
        return 0;
    /* An arena comes straight after the heap_info of its first heap, which gives that one's size.
     */
    uint64_t record_size = record.arena % MS_THREAD_HEAP_SIZE;
    bool has_arena = record.arena == start + record_size;
    if (record_size < sizeof(record) || record_size > HEAP_RECORD_SIZE_MAX ||
        has_arena == (record.previous != 0) || record.previous % MS_THREAD_HEAP_SIZE ||
        !record.size || record.size > record.accessible_size ||
        record.accessible_size > MS_THREAD_HEAP_SIZE)
        return 0;
    struct ms_malloc_heap heap = {.range = {start, start + record.accessible_size},
                                  .first_chunk = aligned(start + record_size),
                                  .end = start + record.size,
                                  .arena = record.arena};
    if (has_arena && !skip_arena(reader, record.arena, &heap))
        return record.accessible_size;
    ms_vec_push(heaps, heap);
    return 0;
}

/*
 * Returns the heap that brk grows: @named, unless the arena's top chunk is elsewhere. A core does
 * not name that heap, and it does not follow the program if that was run through the loader.
 */
static struct ms_range first_heap_of(struct ms_reader *reader, const struct ms_maps *maps,
                                     const struct ms_malloc_arena *arena, struct ms_range named)
{
    const struct ms_mapping *mapping = ms_maps_find(maps, arena->top);
    if (!arena->is_contiguous || !arena->size || !mapping || ms_is_first_heap(mapping))
        return named;
    uint64_t end = arena->top + ms_chunk_of(reader, arena->top + MS_CHUNK_HEADER_SIZE).size;
    bool is_sound = end % MS_PAGE_SIZE == 0 && end > arena->size &&
                    ms_maps_cover(maps, end - arena->size, arena->size);
    return is_sound ? (struct ms_range){end - arena->size, end} : named;
}

/*
 * Returns the bytes that the arenas have beyond @heaps. If brk fails, or glibc.malloc.hugetlb asks
 * for reserved huge pages, the main arena takes mappings of which it keeps no list.
 */
static uint64_t unfound_bytes(struct ms_reader *reader, const struct ms_malloc_arena *main_arena,
                              const ms_malloc_heaps *heaps)
{
    uint64_t left = ms_malloc_arenas_size(reader, *main_arena);
    ms_vec_each(heap, heaps)
        left -= MS_MIN(left, heap->end - heap->range.start);
    return MS_MAX(left, MS_PAGE_SIZE);
}

uint64_t ms_malloc_find_heaps(struct ms_reader *reader, const struct ms_maps *maps,
                              ms_malloc_heaps *ret)
{
    struct ms_range first = {0};
    uint64_t unread = 0;
    ret->count = 0;
    ms_vec_each(mapping, &maps->mappings) {
        if (ms_is_first_heap(mapping)) {
            first = (struct ms_range){first.start ?: mapping->start, mapping->end};
            continue;
        }
        for (uint64_t start = (mapping->start + MS_THREAD_HEAP_SIZE - 1) & -MS_THREAD_HEAP_SIZE;
             !mapping->inode && mapping->writable && start >= mapping->start &&
             start < mapping->end;
             start += MS_THREAD_HEAP_SIZE)
            unread += add_thread_heap(reader, start, ret);
    }
    struct ms_malloc_arena main_arena = {0};
    bool has_main = ms_malloc_arena_find_main(reader, maps, &main_arena);
    if (has_main)
        first = first_heap_of(reader, maps, &main_arena, first);
    if (first.start)
        ms_vec_push(ret, (struct ms_malloc_heap){first, first.start, first.end,
                                                 main_arena.fast_bins, .is_first = true});
    return has_main && !main_arena.is_contiguous ? unfound_bytes(reader, &main_arena, ret) : unread;
}

bool ms_malloc_count(struct ms_reader *reader, const struct ms_maps *maps,
                     struct ms_malloc_usage *ret)
{
    ms_autofree uint8_t *window = ms_alloc(WINDOW_SIZE);
    struct walk walk = {.reader = reader, .window = window};
    ms_malloc_heaps heaps = {0};
    uint64_t unread = ms_malloc_find_heaps(reader, maps, &heaps);
    bool whole = !unread;
    *ret = (struct ms_malloc_usage){.mapped_bytes = unread};
    ms_vec_each(heap, &heaps) {
        walk.heap = heap->range;
        ret->mapped_bytes += heap->range.end - heap->range.start;
        whole &= walk_heap(&walk, heap->first_chunk, ret);
    }
    ms_vec_free(&heaps);
    return whole;
}

uint64_t ms_mapped_chunk_size(const uint64_t header[2])
{
    return header[0] & ~(uint64_t)HAS_HUGE_PAGES
               ? 0
               : mapping_size_in((struct header){header[0], header[1]});
}

/*
 * The chunk may span several mappings: madvise on a part of it, as numpy calls, splits its mapping.
 */
bool ms_mapped_chunk_fits(const struct ms_maps *maps, uint64_t page, uint64_t size)
{
    return size && ms_maps_cover(maps, page, size) && !ms_maps_find(maps, page)->inode;
}
