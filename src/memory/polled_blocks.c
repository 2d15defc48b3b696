#include "memspy/memory/polled_blocks.h"

#include "memspy/base/clock.h"
#include "memspy/python/object.h"

/*
 * Beyond this many blocks, a random one is forgotten. With more, each is checked less often. With
 * fewer, more frees go unseen.
 */
#define BLOCKS_MAX 20000
/* The blocks checked after each reading. More delay the next reading; fewer find frees later. */
#define CHECKS_AT_ONCE 256

static void remove_at(struct ms_polled_blocks *polled, size_t index)
{
    ms_blocks *blocks = &polled->blocks;
    ms_map_put(&polled->by_address, ms_vec_last(blocks)->address)->number = index;
    ms_map_remove(&polled->by_address, blocks->items[index].address);
    ms_alloc_record_release(blocks->items[index].record);
    ms_vec_remove(blocks, index);
}

static void report_free(struct ms_polled_blocks *polled, size_t index,
                        struct ms_memory_events *events)
{
    const struct ms_block *block = &polled->blocks.items[index];
    struct ms_alloc_record *record = block->record;
    if (!block->may_move || block->text_mark)
        ms_memory_events_add(
            events, record,
            (struct ms_block_facts){.change = MS_BLOCK_FOUND_FREE, .age = ms_now() - record->time});
    remove_at(polled, index);
}

void ms_polled_blocks_add(struct ms_polled_blocks *polled, struct ms_block block,
                          struct ms_memory_events *events)
{
    const struct ms_map_entry *known = ms_map_find(&polled->by_address, block.address);
    if (known)
        report_free(polled, known->number, events);
    if (!block.record)
        return;
    if (polled->blocks.count >= BLOCKS_MAX)
        remove_at(polled, ms_hash_pair(block.address, 0) % polled->blocks.count);
    ms_map_put(&polled->by_address, block.address)->number = polled->blocks.count;
    ms_vec_push(&polled->blocks, block);
}

static bool is_in_pool(struct ms_allocator_stats *stats, const struct ms_block *block,
                       struct ms_pool_copy *pool)
{
    const struct ms_pools *pools = &stats->allocators.pools;
    if (!ms_pool_read(&stats->process.bulk_reader, pools, ms_pool_of(pools, block->address),
                      block->record->bucket - MS_BUCKET_FIRST_CLASS, pool) ||
        !ms_pool_uses(pool, block->address))
        return false;
    uint64_t offset = block->type_word - pool->address;
    return offset >= pools->pool_size || pool->words[offset / sizeof(uint64_t)] == block->type;
}

static bool may_be_held(struct ms_allocator_stats *stats, const struct ms_block *block,
                        struct ms_pool_copy *pool)
{
    struct ms_reader *reader = &stats->process.reader;
    switch (ms_bucket_allocator(block->record->bucket)) {
    case MS_ALLOCATOR_PYTHON:
        return is_in_pool(stats, block, pool);
    case MS_ALLOCATOR_MALLOC:
        return ms_libc_holds(&stats->allocators.libc, reader, block->address, block->size);
    default:
        return ms_maps_find(&stats->maps, block->address + block->size / 2);
    }
}

/* Returns a hash of the length and the start of the str in @block, or 0 if it holds no str. */
static uint64_t text_mark_of(struct ms_allocator_stats *stats, const struct ms_block *block)
{
    const struct ms_layout *layout = &stats->runtime.layout;
    struct ms_objects objects = {.reader = &stats->process.reader, .layout = layout};
    struct ms_record record = {0};
    if (block->record->bucket == MS_BUCKET_MAPPED ||
        !ms_peek(objects.reader, block->address, record.bytes, MS_MIN(block->size, sizeof(record))))
        return 0;
    uint64_t type = ms_record_u64(&record, layout->object_type);
    if (!ms_range_holds(stats->runtime.data, type) || !ms_type_is_named(objects, type, "str"))
        return 0;
    bool is_ascii = ms_record_i32(&record, layout->str_state) >> layout->str_ascii_shift & 1;
    size_t start = (size_t)(is_ascii ? layout->str_ascii_data : layout->str_data);
    uint64_t length = ms_record_u64(&record, layout->str_length);
    return ms_hash_pair(length, ms_hash_bytes(record.bytes + start,
                                              MS_MIN(length, sizeof(record) - start))) |
           1;
}

/*
 * Returns false if the block held a str and its text has changed. Any other block may be written to
 * by its owner, but a str is immutable, so this is another one.
 */
static bool has_same_text(struct ms_allocator_stats *stats, struct ms_block *block)
{
    if (!block->was_looked_at)
        block->text_mark = text_mark_of(stats, block);
    else if (block->text_mark)
        return text_mark_of(stats, block) == block->text_mark;
    block->was_looked_at = true;
    return true;
}

void ms_polled_blocks_check(struct ms_polled_blocks *polled, struct ms_allocator_stats *stats,
                            struct ms_memory_events *events)
{
    ms_autofree struct ms_pool_copy *pool = ms_alloc(sizeof(*pool));
    for (size_t left = MS_MIN(polled->blocks.count, CHECKS_AT_ONCE); left; left--) {
        polled->next %= polled->blocks.count;
        struct ms_block *block = &polled->blocks.items[polled->next];
        if (may_be_held(stats, block, pool) && has_same_text(stats, block))
            polled->next++;
        else if (ms_runtime_is_ending(&stats->process.reader, &stats->runtime))
            return;
        else
            report_free(polled, polled->next, events);
    }
}

void ms_polled_blocks_free(struct ms_polled_blocks *polled)
{
    ms_vec_each(block, &polled->blocks)
        ms_alloc_record_release(block->record);
    ms_vec_free(&polled->blocks);
    ms_map_free(&polled->by_address);
}
