#include "memspy/native/malloc_heap.h"

#include <string.h>

#include "memspy/target/arch.h"

#define PREVIOUS_IN_USE 1
#define IS_MAPPED 2
#define FLAG_BITS 7
#define CHUNK_SIZE_MIN 32
/* The heaps of other threads than the first start at a multiple of this, and are no larger. */
#define THREAD_HEAP_SIZE ((uint64_t)64 << 20)
#define HEAP_RECORD_SIZE_MAX 64
/* The first heap of an arena has the arena's own record before its chunks. */
#define ARENA_RECORD_SIZE 2200
#define WINDOW_SIZE ((size_t)64 << 10)
#define CHECKPOINTS 16
#define RETRIES_MAX 12

struct header {
    uint64_t previous_size; /* if that chunk is free */
    uint64_t size_and_flags;
};

static uint64_t size_in(struct header header)
{
    return header.size_and_flags & ~(uint64_t)FLAG_BITS;
}

static uint64_t aligned(uint64_t address)
{
    return (address + MS_CHUNK_HEADER_SIZE - 1) & -(uint64_t)MS_CHUNK_HEADER_SIZE;
}

unsigned ms_chunk_bin(uint64_t chunk_size)
{
    unsigned bin = 0;
    while (bin + 1 < MS_CHUNK_BIN_COUNT && chunk_size > (uint64_t)CHUNK_SIZE_MIN << bin)
        bin++;
    return bin;
}

uint64_t ms_chunk_size_for(uint64_t size)
{
    return MS_MAX(aligned(size + sizeof(uint64_t)), CHUNK_SIZE_MIN);
}

struct ms_chunk ms_chunk_of(struct ms_reader *reader, uint64_t block)
{
    struct header header = {0};
    ms_peek(reader, block - sizeof(header), &header, sizeof(header));
    return (struct ms_chunk){size_in(header), header.size_and_flags & IS_MAPPED};
}

bool ms_chunk_is_in_use(struct ms_reader *reader, uint64_t block, uint64_t chunk_size)
{
    struct header next;
    return ms_peek(reader, block + chunk_size - sizeof(next), &next, sizeof(next)) &&
           next.size_and_flags & PREVIOUS_IN_USE;
}

struct place {
    uint64_t chunk;
    uint64_t in_use[MS_CHUNK_BIN_COUNT]; /* before it */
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

/* The last chunk is free space, and reaches the end of the heap, wherever that is by now. */
static enum step end_if_last(const struct walk *walk, uint64_t next)
{
    return next % MS_PAGE_SIZE == 0 && next <= walk->heap.end + THREAD_HEAP_SIZE ? ENDS : TORN;
}

static enum step walk_window(struct walk *walk)
{
    struct place *place = &walk->place;
    uint64_t start = place->chunk;
    struct ms_span span = {start, walk->window_size, walk->window};
    size_t got = walk->reader->gather(walk->reader, &span, 1);
    if (got < sizeof(struct header))
        return TORN;
    while (place->chunk - start + sizeof(struct header) <= got) {
        struct header header;
        struct header next = {0};
        memcpy(&header, walk->window + (place->chunk - start), sizeof(header));
        uint64_t size = size_in(header);
        uint64_t end = place->chunk + size;
        /* A heap that could not grow ends in a fence post. */
        if (size == sizeof(header))
            return ENDS;
        if (!size || size % sizeof(header) || header.size_and_flags & IS_MAPPED ||
            end < place->chunk)
            return TORN;

        if (end - start <= got - sizeof(next))
            memcpy(&next, walk->window + (end - start), sizeof(next));
        else if (end % THREAD_HEAP_SIZE || end < walk->heap.end)
            ms_peek(walk->reader, end, &next, sizeof(next));
        if (!size_in(next))
            return end_if_last(walk, next.size_and_flags ? end + sizeof(next) : end);
        if (next.size_and_flags & PREVIOUS_IN_USE)
            place->in_use[ms_chunk_bin(size)] += size;
        else if (next.previous_size != size)
            return TORN;
        place->chunk = end;
        walk->window_size = size > 2 * MS_PAGE_SIZE ? 4 * sizeof(header) : WINDOW_SIZE;
    }
    return GOES_ON;
}

/* Chunks are split and merged under the walk, which then goes back further each time. */
static bool walk_heap(struct walk *walk, uint64_t first_chunk, struct ms_malloc_census *census)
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
        census->in_use[bin] += walk->place.in_use[bin];
    return true;
}

/* Returns its first chunk and sets its extent, or returns 0. */
static uint64_t find_thread_heap(struct ms_reader *reader, uint64_t start, struct ms_range *ret)
{
    struct {
        uint64_t arena, previous, size, accessible_size;
    } record;
    if (!ms_peek(reader, start, &record, sizeof(record)))
        return 0;
    uint64_t record_size = record.arena % THREAD_HEAP_SIZE;
    bool has_arena = record.arena == start + record_size;
    if (record_size < sizeof(record) || record_size > HEAP_RECORD_SIZE_MAX ||
        has_arena == (record.previous != 0) || record.previous % THREAD_HEAP_SIZE || !record.size ||
        record.size > record.accessible_size || record.accessible_size > THREAD_HEAP_SIZE)
        return 0;
    *ret = (struct ms_range){start, start + record.accessible_size};
    return aligned(start + record_size + (has_arena ? ARENA_RECORD_SIZE : 0));
}

bool ms_malloc_count(struct ms_reader *reader, const struct ms_maps *maps,
                     struct ms_malloc_census *ret)
{
    ms_autofree uint8_t *window = ms_alloc(WINDOW_SIZE);
    struct walk walk = {.reader = reader, .window = window};
    struct ms_range first_heap = {0};
    bool whole = true;
    *ret = (struct ms_malloc_census){0};
    ms_vec_each(mapping, &maps->mappings) {
        if (strcmp(mapping->path, "[heap]") == 0) {
            first_heap = (struct ms_range){first_heap.start ?: mapping->start, mapping->end};
            ret->mapped_bytes += mapping->end - mapping->start;
            continue;
        }
        for (uint64_t start = (mapping->start + THREAD_HEAP_SIZE - 1) & -THREAD_HEAP_SIZE;
             !mapping->inode && mapping->writable && start >= mapping->start &&
             start < mapping->end;
             start += THREAD_HEAP_SIZE) {
            uint64_t first_chunk = find_thread_heap(reader, start, &walk.heap);
            if (!first_chunk)
                continue;
            ret->mapped_bytes += walk.heap.end - start;
            whole &= walk_heap(&walk, first_chunk, ret);
        }
    }
    walk.heap = first_heap;
    return (!first_heap.start || walk_heap(&walk, first_heap.start, ret)) && whole;
}
