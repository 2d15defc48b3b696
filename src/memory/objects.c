#include "memspy/memory/objects.h"

#include "memspy/python/object.h"

#define WORD sizeof(uint64_t)
/*
 * The largest word that is taken for a new object's reference count. If larger, other data passes
 * for an object. If smaller, a much shared object is missed.
 */
#define REFCOUNT_PLAUSIBLE (1U << 20)
#define FLOAT_BLOCK_SIZE 32 /* in bytes */
/*
 * Only the smallest tables of dict keys have a free list. Their blocks have at least this many
 * bytes, and they state their 8 slots, or from 3.11 the logarithm of that.
 */
#define KEYS_BLOCK_SIZE_MIN 128
#define KEYS_SIZE 8
#define KEYS_LOG2_SIZE 3

bool ms_is_gc_type(const struct ms_tracked_process *tracked, uint64_t address)
{
    struct ms_objects objects = {.reader = ms_tracked_reader(tracked),
                                 .layout = &tracked->sampled->python.runtime.layout};
    return address >= MS_PAGE_SIZE && ms_object_is(objects, address, MS_TYPE_IS_TYPE) &&
           ms_object_word(objects, address + objects.layout->type_flags) & MS_TYPE_HAS_GC;
}

bool ms_is_built_in_type(const struct ms_tracked_process *tracked, uint64_t address)
{
    return ms_range_holds(tracked->sampled->python.runtime.data, address);
}

uint64_t ms_find_gc_object(const struct ms_tracked_process *tracked, struct ms_block block,
                           uint64_t *type)
{
    uint64_t words[MS_MANAGED_OFFSET / WORD + 2] = {0};
    ms_peek(ms_tracked_reader(tracked), block.address, words, MS_MIN(block.size, sizeof(words)));
    for (size_t offset = MS_GC_OBJECT_OFFSET; offset <= MS_MANAGED_OFFSET; offset *= 2) {
        *type = words[(offset + MS_TYPE_OFFSET) / WORD];
        if (words[offset / WORD] - 1 < REFCOUNT_PLAUSIBLE && ms_is_gc_type(tracked, *type))
            return block.address + offset;
    }
    return 0;
}

/* Returns the offset of a dead object's reference count in a block's @words, or -1 for none. */
static int dead_object_in(const struct ms_tracked_process *tracked, const uint64_t *words,
                          uint64_t size)
{
    if (size > MS_GC_OBJECT_OFFSET + MS_TYPE_OFFSET && !words[0] && ms_refcount_is_dead(words[2]) &&
        ms_is_built_in_type(tracked, words[3]))
        return MS_GC_OBJECT_OFFSET;
    /* Up to 3.13 a dead float has a link in place of its type. */
    bool is_float = size == FLOAT_BLOCK_SIZE && !words[0] && ms_refcount_is_dead(words[1]);
    bool is_keys = size >= KEYS_BLOCK_SIZE_MIN &&
                   (words[1] == KEYS_SIZE || (uint16_t)words[1] == KEYS_LOG2_SIZE * 0x101);
    return ms_refcount_is_dead(words[0]) &&
                   (is_float || is_keys || ms_is_built_in_type(tracked, words[1]))
               ? 0
               : -1;
}

static void search_pool(struct ms_tracked_process *tracked, uint64_t address, unsigned size_class,
                        struct ms_dead_object *choice)
{
    struct ms_pool_copy pool;
    uint64_t size = ms_class_size(size_class);
    if (!address || !ms_pool_read(ms_tracked_reader(tracked), &tracked->allocators.pools, address,
                                  size_class, &pool))
        return;
    for (uint64_t offset = sizeof(pool.header); offset + size <= pool.header.next_offset;
         offset += size) {
        int refcount = ms_pool_uses(&pool, address + offset)
                           ? dead_object_in(tracked, pool.words + offset / WORD, size)
                           : -1;
        if (refcount >= 0 && ms_tracker_random(tracked->shared) * ++choice->choices < 1) {
            choice->block = address + offset;
            choice->refcount = choice->block + (uint64_t)refcount;
        }
    }
}

struct ms_dead_object ms_pick_dead_object(struct ms_tracked_process *tracked, unsigned size_class,
                                          uint64_t *last)
{
    struct ms_dead_object choice = {0};
    uint64_t current =
        ms_pools_current(ms_tracked_reader(tracked), &tracked->allocators.pools, size_class);
    search_pool(tracked, current, size_class, &choice);
    if (choice.choices)
        *last = current;
    else if (*last != current)
        search_pool(tracked, *last, size_class, &choice);
    return choice;
}
