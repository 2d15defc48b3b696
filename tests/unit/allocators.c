#include "memory.h"
#include "memspy/alloc/malloc_heap.h"
#include "memspy/alloc/pools.h"
#include "suites.h"

#define PREVIOUS_IN_USE 1
#define DATA MEMORY_START
#define LISTS (DATA + 0x400)
#define RECORDS (DATA + 0x1000)
#define ARENA (MEMORY_START + 0x4000)
#define POOL_SIZE UINT64_C(0x4000)

/* Chunks of these sizes and then the top. A negative one is free. */
static bool count_heap(const int64_t *sizes, size_t count, struct ms_malloc_usage *ret)
{
    struct memory *memory = fresh_memory();
    uint64_t chunk = MEMORY_START;
    uint64_t flag = PREVIOUS_IN_USE;
    for (size_t i = 0; i < count; i++) {
        uint64_t size = (uint64_t)llabs(sizes[i]);
        poke(memory, chunk + 8, size | flag);
        chunk += size;
        flag = sizes[i] > 0;
        poke(memory, chunk, flag ? 0 : size);
    }
    poke(memory, chunk + 8, (MEMORY_START + MEMORY_SIZE - chunk) | flag);
    struct ms_maps maps = {0};
    ms_maps_parse(&maps, ms_strdup("100000-110000 rw-p 00000000 00:00 0 [heap]\n"));
    bool is_whole = ms_malloc_count(&memory->reader, &maps, ret);
    ms_maps_free(&maps);
    return is_whole;
}

START_TEST(heap_counts_only_chunks_in_use)
{
    const int64_t sizes[] = {32, 48, -4096, 64, 20000, -48, 32};
    struct ms_malloc_usage usage;
    ck_assert(count_heap(sizes, MS_COUNT(sizes), &usage));
    ck_assert_uint_eq(usage.in_use[ms_chunk_bin(32)], 64);
    ck_assert_uint_eq(usage.in_use[ms_chunk_bin(64)], 112);
    ck_assert_uint_eq(usage.in_use[ms_chunk_bin(4096)], 0);
    ck_assert_uint_eq(usage.in_use[ms_chunk_bin(20000)], 20000);
    ck_assert_uint_eq(usage.mapped_bytes, MEMORY_SIZE);
}
END_TEST

START_TEST(heap_that_leads_backwards_is_torn)
{
    struct memory *memory = fresh_memory();
    struct ms_maps maps = {0};
    struct ms_malloc_usage usage;
    poke(memory, MEMORY_START + 8, 32 | PREVIOUS_IN_USE);
    poke(memory, MEMORY_START + 40, (uint64_t)-32 | PREVIOUS_IN_USE);
    ms_maps_parse(&maps, ms_strdup("100000-110000 rw-p 00000000 00:00 0 [heap]\n"));
    ck_assert(!ms_malloc_count(&memory->reader, &maps, &usage));
    ms_maps_free(&maps);
}
END_TEST

/* One arena with one pool, of 64-byte blocks: three were handed out, and the second is free. */
static struct memory *memory_with_a_pool(void)
{
    struct memory *memory = fresh_memory();
    for (uint64_t head = LISTS; head < LISTS + MS_SIZE_CLASS_COUNT * 16; head += 16) {
        poke(memory, head, head == LISTS + 3 * 16 ? ARENA : head - 16);
        poke(memory, head + 8, head == LISTS + 3 * 16 ? ARENA : head - 16);
    }
    struct ms_pool_header header = {.used_blocks = 2,
                                    .free_block = ARENA + sizeof(header) + 64,
                                    .previous_pool = LISTS + 2 * 16,
                                    .size_class = 3,
                                    .next_offset = sizeof(header) + 3 * 64,
                                    .last_offset = POOL_SIZE - 64};
    poke_bytes(memory, ARENA, &header, sizeof(header));
    poke(memory, DATA + 8, RECORDS);
    poke_bytes(memory, RECORDS, (uint64_t[]){ARENA, ARENA + POOL_SIZE, UINT64_C(64) << 32 | 63},
               24);
    return memory;
}

START_TEST(pools_are_found_by_their_links)
{
    struct memory *memory = memory_with_a_pool();
    struct ms_runtime runtime = {.data = {DATA, RECORDS}};
    struct ms_pools pools;
    struct ms_pools_usage usage;
    ck_assert(ms_pools_find(&memory->reader, &runtime, &pools));
    ck_assert_uint_eq(pools.lists, LISTS);
    ck_assert(ms_pools_count(&memory->reader, &pools, &usage));
    ck_assert_uint_eq(usage.in_use[3], 128);
    ck_assert_uint_eq(usage.arena_bytes, 1 << 20);
    ck_assert_uint_eq(ms_pools_current(&memory->reader, &pools, 4), 0);

    static struct ms_pool_copy pool;
    uint64_t first = ARENA + sizeof(pool.header);
    poke(memory, first + 64, first + 64);
    ck_assert(ms_pool_read(&memory->reader, &pools, ARENA, 3, &pool));
    for (uint64_t block = 0; block < 4; block++)
        ck_assert(ms_pool_uses(&pool, first + block * 64) == (block == 0 || block == 2));
}
END_TEST

Suite *allocators_suite(void)
{
    return SUITE_OF("allocators", heap_counts_only_chunks_in_use, heap_that_leads_backwards_is_torn,
                    pools_are_found_by_their_links);
}
