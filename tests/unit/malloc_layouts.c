/* The layouts of glibc's malloc from 2.17 to 2.43, including those that no installed glibc has. */
#include <string.h>

#include "memory.h"
#include "memspy/alloc/allocations.h"
#include "memspy/alloc/malloc_heap.h"
#include "suites.h"

#define PREVIOUS_IN_USE 1
#define BINS 127
#define THREAD_HEAP (UINT64_C(64) << 20)
#define LIBC_MAPPING "108000-10a000 rw-p 00000000 08:01 7 /lib/libc.so.6\n"
#define MAIN_ARENA (MEMORY_START + 0x8aa0)
#define FIRST_HEAP_SIZE 0x4000

/* In bytes. */
static const struct layout {
    uint64_t heap_info, top, size;
} layouts[] = {
    {32, 88, 2176}, /* 2.17 without PER_THREAD */
    {32, 88, 2184}, /* 2.17 */
    {32, 88, 2192}, /* 2.23 */
    {32, 96, 2200}, /* 2.27 */
    {48, 96, 2200}, /* 2.35 */
    {48, 8, 2112},  /* 2.43 */
};

/* Writes an arena at @place that is for @address, where the target has it. */
static void put_arena(struct memory *memory, uint64_t place, uint64_t address,
                      const struct layout *layout, uint64_t top, uint64_t size)
{
    uint64_t offset = layout->top + 16;
    poke(memory, place + layout->top, top);
    for (int bin = 0; bin < BINS; bin++, offset += 16)
        poke_bytes(memory, place + offset,
                   (uint64_t[]){address + offset - 16, address + offset - 16}, 16);
    poke(memory, place + offset + 16, address);
    /* This many attached threads look like the header of a chunk. */
    if (layout->size - offset == 56)
        poke(memory, place + layout->size - 24, 32 | PREVIOUS_IN_USE);
    poke_bytes(memory, place + layout->size - 16, (uint64_t[]){size, size}, 16);
}

/* Shows the test's memory at an address that a thread's heap can have. */
struct moved {
    struct ms_reader reader; /* first */
    struct ms_reader *inner;
};

static size_t gather_moved(struct ms_reader *reader, const struct ms_span *spans, size_t count)
{
    struct ms_reader *inner = ((struct moved *)reader)->inner;
    struct ms_span span = {spans->address - THREAD_HEAP + MEMORY_START, spans->size, spans->into};
    ck_assert_uint_eq(count, 1);
    return inner->gather(inner, &span, 1);
}

static bool count(struct ms_reader *reader, const char *maps_text, struct ms_malloc_usage *ret)
{
    struct ms_maps maps = {0};
    ms_maps_parse(&maps, ms_strdup(maps_text));
    bool is_whole = ms_malloc_count(reader, &maps, ret);
    ms_maps_free(&maps);
    return is_whole;
}

static bool count_thread_heap(struct memory *memory, struct ms_malloc_usage *ret)
{
    struct moved moved = {{.gather = gather_moved}, &memory->reader};
    return count(&moved.reader, "4000000-4010000 rw-p 00000000 00:00 0\n", ret);
}

/* It has one chunk of 64 bytes in use. */
static struct memory *thread_heap(const struct layout *layout)
{
    struct memory *memory = fresh_memory();
    uint64_t arena = THREAD_HEAP + layout->heap_info;
    uint64_t first = (layout->heap_info + layout->size + 15) / 16 * 16;
    poke_bytes(memory, MEMORY_START, (uint64_t[]){arena, 0, MEMORY_SIZE, MEMORY_SIZE}, 32);
    put_arena(memory, MEMORY_START + layout->heap_info, arena, layout, THREAD_HEAP + first + 64,
              MEMORY_SIZE);
    poke(memory, MEMORY_START + first + 8, 64 | PREVIOUS_IN_USE);
    poke(memory, MEMORY_START + first + 72, (MEMORY_SIZE - first - 64) | PREVIOUS_IN_USE);
    return memory;
}

START_TEST(a_threads_heap_is_read_in_every_layout)
{
    for (size_t i = 0; i < MS_COUNT(layouts); i++) {
        struct ms_malloc_usage usage;
        ck_assert(count_thread_heap(thread_heap(&layouts[i]), &usage));
        ck_assert_uint_eq(usage.in_use[ms_chunk_bin(32)], 0);
        ck_assert_uint_eq(usage.in_use[ms_chunk_bin(64)], 64);
    }
}
END_TEST

START_TEST(a_heap_with_an_unknown_arena_is_not_read)
{
    struct ms_malloc_usage usage;
    ck_assert(!count_thread_heap(thread_heap(&(struct layout){48, 400, 2504}), &usage));
    ck_assert_uint_eq(usage.mapped_bytes, MEMORY_SIZE);

    /* This one has members after its sizes. */
    struct memory *memory = thread_heap(&layouts[4]);
    poke(memory, MEMORY_START + 2256 + 8, 0);
    ck_assert(!count_thread_heap(memory, &usage));
}
END_TEST

START_TEST(the_main_arena_tells_where_its_heap_is_or_that_it_has_others)
{
    const char *unnamed = "100000-104000 rw-p 00000000 00:00 0\n" LIBC_MAPPING;
    for (size_t i = 0; i < MS_COUNT(layouts); i++) {
        struct memory *memory = fresh_memory();
        struct ms_malloc_usage usage;
        put_arena(memory, MAIN_ARENA, MAIN_ARENA, &layouts[i], MEMORY_START + 64, FIRST_HEAP_SIZE);
        poke(memory, MEMORY_START + 8, 64 | PREVIOUS_IN_USE);
        poke(memory, MEMORY_START + 72, (FIRST_HEAP_SIZE - 64) | PREVIOUS_IN_USE);
        ck_assert(count(&memory->reader, unnamed, &usage));
        ck_assert_uint_eq(usage.in_use[ms_chunk_bin(64)], 64);

        poke(memory, MAIN_ARENA, UINT64_C(2) << 32);
        ck_assert(!count(&memory->reader, unnamed, &usage));
        ck_assert_uint_eq(usage.mapped_bytes, FIRST_HEAP_SIZE);
    }
}
END_TEST

START_TEST(a_mapped_chunk_has_the_size_of_its_mapping)
{
    ck_assert_uint_eq(ms_mapped_chunk_size((uint64_t[]){0, 0x21002}), 0x21000);
    ck_assert_uint_eq(ms_mapped_chunk_size((uint64_t[]){0, 0x20ff2}), 0x21000);
    ck_assert_uint_eq(ms_mapped_chunk_size((uint64_t[]){1, 0x1ffff2}), 0x200000);
    ck_assert_uint_eq(ms_mapped_chunk_size((uint64_t[]){0, 0x20fe2}), 0);
    ck_assert_uint_eq(ms_mapped_chunk_size((uint64_t[]){0, 0x21003}), 0);
    ck_assert_uint_eq(ms_mapped_chunk_size((uint64_t[]){48, 0x20fd2}), 0);

    /* memalign puts the header further in. */
    struct memory *memory = fresh_memory();
    for (uint64_t short_by = 0; short_by <= 16; short_by += 16) {
        poke_bytes(memory, MEMORY_START + 48, (uint64_t[]){48, 0x20fd2 - short_by}, 16);
        ck_assert_uint_eq(ms_chunk_of(&memory->reader, MEMORY_START + 64).size, 0x21000);
    }
}
END_TEST

/* Returns the bytes in use that `heap` finds, with all of @memory as the main heap. */
static uint64_t in_use_in_copy(const struct memory *memory)
{
    static uint64_t words[MS_PAGE_WORDS + MEMORY_SIZE / sizeof(uint64_t)];
    struct ms_page_run run = {MEMORY_START, MEMORY_START + MEMORY_SIZE, MS_PAGE_OWN};
    struct ms_copy copy = {.words = words, .pages = sizeof(words) / MS_PAGE_SIZE};
    struct ms_allocations allocations;
    memcpy(words + MS_PAGE_WORDS, memory->bytes, MEMORY_SIZE);
    ms_maps_parse(&copy.maps, ms_strdup("100000-110000 rw-p 00000000 00:00 0 [heap]\n"));
    ms_vec_push(&copy.written, run);
    ms_vec_push(&copy.runs, run);
    ms_copy_seal(&copy, NULL);
    ms_allocations_find(&copy, &(struct ms_space){0}, NULL, &allocations);
    ms_allocations_free(&allocations);
    copy.words = NULL;
    ms_copy_free(&copy);
    return allocations.sizes[MS_ALLOCATOR_GLIBC].in_use.all;
}

START_TEST(a_tcache_is_known_in_every_layout_but_only_if_its_counts_agree)
{
    static const struct {
        uint64_t chunk_size, bins, count_size, room;
        bool scrambles;
    } caches[] = {
        {0x250, 64, 1, 0, false}, /* 2.26 */
        {0x290, 64, 2, 0, false}, /* 2.30 */
        {0x2a0, 64, 2, 0, true},  /* 2.32, in a chunk with a remainder */
        {0x300, 76, 2, 7, true},  /* 2.42 */
        {0x310, 76, 2, 16, true}, /* 2.43 */
    };
    for (size_t i = 0; i < MS_COUNT(caches); i++) {
        struct memory *memory = fresh_memory();
        uint64_t size = caches[i].chunk_size;
        uint64_t width = caches[i].count_size;
        uint64_t cache = MEMORY_START + 16;
        uint64_t first = cache + size;
        uint64_t second = first + 48;
        poke(memory, cache - 8, size | PREVIOUS_IN_USE);
        poke(memory, first - 8, 48 | PREVIOUS_IN_USE);
        poke(memory, second - 8, 48 | PREVIOUS_IN_USE);
        poke(memory, second + 40, (MEMORY_SIZE - size - 96) | PREVIOUS_IN_USE);
        poke(memory, first, second ^ (caches[i].scrambles ? first >> 12 : 0));
        poke(memory, second, caches[i].scrambles ? second >> 12 : 0);
        for (uint64_t bin = 0; bin < caches[i].bins; bin++)
            poke_bytes(memory, cache + bin * width, &caches[i].room, width);
        poke(memory, cache + caches[i].bins * width + 8, first);

        poke_bytes(memory, cache + width, &(uint64_t){caches[i].room ? caches[i].room - 2 : 2},
                   width);
        ck_assert_uint_eq(in_use_in_copy(memory), size);
        poke_bytes(memory, cache + width, &(uint64_t){3}, width);
        ck_assert_uint_eq(in_use_in_copy(memory), size + 96);
    }
}
END_TEST

Suite *malloc_layouts_suite(void)
{
    return SUITE_OF("malloc_layouts", a_threads_heap_is_read_in_every_layout,
                    a_heap_with_an_unknown_arena_is_not_read,
                    the_main_arena_tells_where_its_heap_is_or_that_it_has_others,
                    a_mapped_chunk_has_the_size_of_its_mapping,
                    a_tcache_is_known_in_every_layout_but_only_if_its_counts_agree);
}
