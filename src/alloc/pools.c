#include "memspy/alloc/pools.h"

#include <stddef.h>
#include <string.h>

#include "memspy/target/arch.h"

/* The most bytes of the interpreter's data that are searched for the tables. */
#define DATA_SIZE_MAX ((uint64_t)64 << 20)
/*
 * The bytes that are searched from the start of the runtime. In 3.12 the tables are inside it, and
 * a program can have its own copy of it.
 */
#define RUNTIME_SIZE_MAX ((uint64_t)512 << 10)
#define POOLS_PER_ARENA_MAX 128
/* A bound on the walk of the arena records, in case they are corrupt. */
#define ARENAS_MAX (1U << 20)
#define ARENA_BATCH 256 /* records that are read at once */
/* The number of arena records cannot be found reliably, so this many unused ones end the walk. */
#define UNUSED_ARENAS_MAX 8192
#define LIST_WORDS ((size_t)MS_SIZE_CLASS_COUNT * 2)

struct arena {
    uint64_t address; /* 0 if the record is unused */
    uint64_t carved_end;
    uint32_t free_pools;
    uint32_t pools;
    uint64_t links[3];
};

struct area {
    uint64_t start;
    size_t count;
    uint64_t *words;
};

uint64_t ms_pools_list_head(const struct ms_pools *pools, unsigned size_class)
{
    return pools->lists + (uint64_t)size_class * 2 * sizeof(uint64_t);
}

/*
 * Returns the value that marks an empty list. pymalloc treats each list's two words as the links of
 * a pool header that starts just before them.
 */
static uint64_t sentinel_of(uint64_t head)
{
    return head - offsetof(struct ms_pool_header, next_pool);
}

static bool looks_like_lists(const uint64_t *words, uint64_t address)
{
    for (size_t i = 0; i < LIST_WORDS; i++) {
        uint64_t sentinel = sentinel_of(address + i / 2 * 2 * sizeof(uint64_t));
        if (words[i] != sentinel && (!words[i] || words[i] % MS_PAGE_SIZE))
            return false;
    }
    return true;
}

/* Returns a pool that points back at one of the lists, which proves that they are real; or 0. */
static uint64_t linked_pool(struct ms_reader *reader, const struct ms_pools *pools,
                            struct ms_pool_header *ret)
{
    for (unsigned size_class = 0; size_class < MS_SIZE_CLASS_COUNT; size_class++) {
        uint64_t pool = ms_pools_current(reader, pools, size_class);
        if (pool && ms_peek(reader, pool, ret, sizeof(*ret)) && ret->size_class == size_class &&
            ret->previous_pool == sentinel_of(ms_pools_list_head(pools, size_class)))
            return pool;
    }
    return 0;
}

static bool is_sound(const struct arena *arena, uint64_t pool_size)
{
    return arena->pools && arena->pools <= POOLS_PER_ARENA_MAX &&
           arena->free_pools <= arena->pools &&
           arena->carved_end - arena->address <= (arena->pools + 1) * pool_size;
}

static bool try_arenas(struct ms_reader *reader, uint64_t records, uint64_t pool, uint32_t index,
                       struct ms_pools *pools)
{
    struct arena arena;
    if (records < MS_PAGE_SIZE || records % sizeof(uint64_t) ||
        !ms_peek(reader, records + index * sizeof(arena), &arena, sizeof(arena)) ||
        !is_sound(&arena, pools->pool_size) || pool < arena.address || pool >= arena.carved_end)
        return false;
    /* An arena that is not aligned loses one pool. */
    pools->arena_size = (arena.pools + arena.pools % 2) * pools->pool_size;
    return true;
}

static bool search(struct ms_reader *reader, const struct ms_runtime *runtime, struct area area,
                   struct ms_pools *ret)
{
    struct ms_pool_header header;
    uint64_t pool = 0;
    size_t at = 0;
    for (; !pool && at + LIST_WORDS <= area.count; at++) {
        ret->lists = area.start + at * sizeof(uint64_t);
        if (looks_like_lists(area.words + at, ret->lists))
            pool = linked_pool(reader, ret, &header);
    }
    if (!pool)
        return false;
    ret->pool_size = header.last_offset + ms_class_size(header.size_class);
    if (ret->pool_size != MS_PAGE_SIZE && ret->pool_size != MS_POOL_SIZE_MAX)
        return false;

    /* Search for the pointer to the arenas, first just after the lists, where it is from 3.12. */
    for (size_t step = 0; step < area.count; step++) {
        size_t i = (at - 1 + LIST_WORDS + step) % area.count;
        ret->arenas = area.start + i * sizeof(uint64_t);
        if (!ms_range_holds(runtime->code, area.words[i]) &&
            try_arenas(reader, area.words[i], pool, header.arena, ret))
            return true;
    }
    return false;
}

bool ms_pools_find(struct ms_reader *reader, const struct ms_runtime *runtime, struct ms_pools *ret)
{
    const struct ms_range ranges[] = {runtime->data,
                                      {runtime->address, runtime->address + RUNTIME_SIZE_MAX}};
    for (size_t i = 0; i < MS_COUNT(ranges) && !runtime->version.free_threaded; i++) {
        uint64_t start = ranges[i].start & -sizeof(uint64_t);
        size_t size = MS_MIN(ranges[i].end - start, DATA_SIZE_MAX);
        ms_autofree uint64_t *words = ms_alloc(size);
        ms_copy_readable(reader, start, words, size);
        if (search(reader, runtime,
                   (struct area){.start = start, .count = size / sizeof(uint64_t), .words = words},
                   ret))
            return true;
    }
    *ret = (struct ms_pools){0};
    return false;
}

uint64_t ms_pools_current(struct ms_reader *reader, const struct ms_pools *pools,
                          unsigned size_class)
{
    uint64_t head = ms_pools_list_head(pools, size_class);
    uint64_t pool = 0;
    return ms_peek(reader, head, &pool, sizeof(pool)) && pool != sentinel_of(head) ? pool : 0;
}

bool ms_pool_read(struct ms_reader *reader, const struct ms_pools *pools, uint64_t pool,
                  unsigned size_class, struct ms_pool_copy *ret)
{
    ret->address = pool;
    if (!ms_peek(reader, pool, ret->words, pools->pool_size) || !ret->header.used_blocks ||
        ret->header.size_class != size_class || ret->header.next_offset > pools->pool_size)
        return false;
    memset(ret->is_free, 0, sizeof(ret->is_free));
    for (uint64_t offset = ret->header.free_block - pool;
         offset < pools->pool_size && !ret->is_free[offset / MS_SIZE_CLASS_STEP];
         offset = ret->words[offset / sizeof(uint64_t)] - pool)
        ret->is_free[offset / MS_SIZE_CLASS_STEP] = true;
    return true;
}

bool ms_pool_uses(const struct ms_pool_copy *pool, uint64_t block)
{
    uint64_t offset = block - pool->address;
    return offset < pool->header.next_offset && !pool->is_free[offset / MS_SIZE_CLASS_STEP];
}

/* Adds one arena's pools to @usage. Returns false if the record is not that of arena @index. */
static bool count_arena(struct ms_reader *reader, const struct ms_pools *pools,
                        const struct arena *arena, uint32_t index, struct ms_pools_usage *usage)
{
    struct ms_pool_header headers[POOLS_PER_ARENA_MAX] = {0};
    struct ms_span spans[POOLS_PER_ARENA_MAX];
    size_t count = 0;
    if (!is_sound(arena, pools->pool_size))
        return false;
    for (uint64_t pool = ms_pool_of(pools, arena->address + pools->pool_size - 1);
         pool < arena->carved_end && count < arena->pools; pool += pools->pool_size, count++)
        spans[count] =
            (struct ms_span){.address = pool, .size = sizeof(*headers), .into = &headers[count]};
    count = reader->gather(reader, spans, count) / sizeof(*headers);
    if (count > 1 && headers[0].arena != index)
        return false;

    usage->arena_bytes += pools->arena_size;
    for (const struct ms_pool_header *header = headers; header < headers + count; header++) {
        uint64_t bytes = header->used_blocks * ms_class_size(header->size_class);
        if (header->size_class < MS_SIZE_CLASS_COUNT && bytes < pools->pool_size)
            usage->in_use[header->size_class] += bytes;
    }
    return true;
}

static void count_arenas(struct ms_reader *reader, const struct ms_pools *pools, uint64_t records,
                         struct ms_pools_usage *usage)
{
    struct arena batch[ARENA_BATCH];
    size_t count = 0;
    for (uint32_t index = 0, unused = 0; index < ARENAS_MAX && unused < UNUSED_ARENAS_MAX;
         index++) {
        if (index % ARENA_BATCH == 0) {
            struct ms_span span = {
                .address = records + index * sizeof(*batch), .size = sizeof(batch), .into = batch};
            count = reader->gather(reader, &span, 1) / sizeof(*batch);
        }
        const struct arena *arena = &batch[index % ARENA_BATCH];
        if (arena >= batch + count ||
            (arena->address && !count_arena(reader, pools, arena, index, usage)))
            return;
        unused = arena->address ? 0 : unused + 1;
    }
}

bool ms_pools_count(struct ms_reader *reader, const struct ms_pools *pools,
                    struct ms_pools_usage *ret)
{
    uint64_t before;
    uint64_t after;
    *ret = (struct ms_pools_usage){0};
    if (!ms_peek(reader, pools->arenas, &before, sizeof(before)))
        return false;
    count_arenas(reader, pools, before, ret);
    /* The array of records moves when it grows, which spoils the count. */
    return ms_peek(reader, pools->arenas, &after, sizeof(after)) && after == before &&
           ret->arena_bytes;
}
