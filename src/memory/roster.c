#include "memspy/memory/roster.h"

#include "memspy/alloc/malloc_heap.h"
#include "memspy/base/clock.h"
#include "memspy/python/object.h"

#define BLOCKS_MAX 20000
#define CHECKS_AT_ONCE 256

static void remove_at(struct ms_roster *roster, size_t index)
{
    ms_blocks *blocks = &roster->blocks;
    ms_map_put(&roster->by_address, ms_vec_last(blocks)->address)->number = index;
    ms_map_remove(&roster->by_address, blocks->items[index].address);
    ms_birth_release(blocks->items[index].birth);
    ms_vec_remove(blocks, index);
}

static void strike_off(struct ms_roster *roster, size_t index, struct ms_memory_news *news)
{
    const struct ms_block *block = &roster->blocks.items[index];
    struct ms_birth *birth = block->birth;
    if (!block->may_move || block->text_mark)
        ms_memory_news_add(
            news, birth,
            (struct ms_block_facts){.change = MS_BLOCK_FOUND_FREE, .age = ms_now() - birth->time});
    remove_at(roster, index);
}

void ms_roster_add(struct ms_roster *roster, struct ms_block block, struct ms_memory_news *news)
{
    const struct ms_map_entry *known = ms_map_find(&roster->by_address, block.address);
    if (known)
        strike_off(roster, known->number, news);
    if (!block.birth)
        return;
    if (roster->blocks.count >= BLOCKS_MAX)
        remove_at(roster, ms_hash_pair(block.address, 0) % roster->blocks.count);
    ms_map_put(&roster->by_address, block.address)->number = roster->blocks.count;
    ms_vec_push(&roster->blocks, block);
}

static bool is_in_pool(struct ms_books *books, const struct ms_block *block,
                       struct ms_pool_copy *pool)
{
    const struct ms_pools *pools = &books->survey.pools;
    if (!ms_pool_read(&books->process.gentle_reader, pools, ms_pool_of(pools, block->address),
                      block->birth->bucket - MS_BUCKET_FIRST_CLASS, pool) ||
        !ms_pool_uses(pool, block->address))
        return false;
    uint64_t offset = block->type_word - pool->address;
    return offset >= pools->pool_size || pool->words[offset / sizeof(uint64_t)] == block->type;
}

static bool may_be_held(struct ms_books *books, const struct ms_block *block,
                        struct ms_pool_copy *pool)
{
    struct ms_reader *reader = &books->process.reader;
    switch (ms_bucket_allocator(block->birth->bucket)) {
    case MS_ALLOCATOR_PYTHON:
        return is_in_pool(books, block, pool);
    case MS_ALLOCATOR_MALLOC:
        return ms_chunk_of(reader, block->address).size == block->size &&
               ms_chunk_is_in_use(reader, block->address, block->size);
    default:
        return ms_maps_find(&books->maps, block->address + block->size / 2);
    }
}

/* 0 if it is no str. */
static uint64_t text_mark_of(struct ms_books *books, const struct ms_block *block)
{
    const struct ms_layout *layout = &books->runtime.layout;
    struct ms_objects objects = {&books->process.reader, layout};
    struct ms_record record = {0};
    if (block->birth->bucket == MS_BUCKET_MAPPED ||
        !ms_peek(objects.reader, block->address, record.bytes, MS_MIN(block->size, sizeof(record))))
        return 0;
    uint64_t type = ms_record_u64(&record, layout->object_type);
    if (!ms_range_holds(books->runtime.data, type) || !ms_type_is_named(objects, type, "str"))
        return 0;
    bool is_ascii = ms_record_i32(&record, layout->str_state) >> layout->str_ascii_shift & 1;
    size_t start = (size_t)(is_ascii ? layout->str_ascii_data : layout->str_data);
    uint64_t length = ms_record_u64(&record, layout->str_length);
    return ms_hash_pair(length, ms_hash_bytes(record.bytes + start,
                                              MS_MIN(length, sizeof(record) - start))) |
           1;
}

/* Any other block may be written to by its owner, but a str that has changed is another one. */
static bool has_same_text(struct ms_books *books, struct ms_block *block)
{
    if (!block->was_looked_at)
        block->text_mark = text_mark_of(books, block);
    else if (block->text_mark)
        return text_mark_of(books, block) == block->text_mark;
    block->was_looked_at = true;
    return true;
}

void ms_roster_check(struct ms_roster *roster, struct ms_books *books, struct ms_memory_news *news)
{
    ms_autofree struct ms_pool_copy *pool = ms_alloc(sizeof(*pool));
    for (size_t left = MS_MIN(roster->blocks.count, CHECKS_AT_ONCE); left; left--) {
        roster->next %= roster->blocks.count;
        struct ms_block *block = &roster->blocks.items[roster->next];
        if (may_be_held(books, block, pool) && has_same_text(books, block))
            roster->next++;
        else if (ms_runtime_is_ending(&books->process.reader, &books->runtime))
            return;
        else
            strike_off(roster, roster->next, news);
    }
}

void ms_roster_free(struct ms_roster *roster)
{
    ms_vec_each(block, &roster->blocks)
        ms_birth_release(block->birth);
    ms_vec_free(&roster->blocks);
    ms_map_free(&roster->by_address);
}
