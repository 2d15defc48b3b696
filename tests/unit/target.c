#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "memory.h"
#include "memspy/target/access.h"
#include "memspy/target/arch.h"
#include "memspy/target/process.h"
#include "memspy/target/read_cache.h"
#include "suites.h"

static uint64_t word_at(struct ms_read_cache *cache, uint64_t address)
{
    uint64_t word = 0;
    return ms_peek(&cache->reader, address, &word, sizeof(word)) ? word : UINT64_MAX;
}

START_TEST(second_cache_takes_one_read)
{
    struct memory *memory = fresh_memory();
    struct ms_read_cache cache = {0};
    ms_prefetch_list prefetch = {0};
    for (uint64_t round = 1; round <= 2; round++) {
        poke(memory, PAGE(2) - 4, round << 32 | round);
        poke(memory, PAGE(9), round);
        memory->reads = 0;
        ms_read_cache_take(&cache, &memory->reader, &prefetch, (struct ms_range){0});
        ck_assert_uint_eq(word_at(&cache, PAGE(2) - 4), round << 32 | round);
        ck_assert_uint_eq(word_at(&cache, PAGE(9)), round);
        ck_assert_uint_eq(memory->reads, round == 1 ? 2 : 1);
        ms_read_cache_update_prefetch(&cache, &prefetch);
    }
    ms_read_cache_free(&cache);
    ms_vec_free(&prefetch);
}
END_TEST

START_TEST(a_cache_with_a_window_lists_each_page_that_it_dropped_once)
{
    struct memory *memory = fresh_memory();
    struct ms_read_cache cache = {.window = 3};
    ms_prefetch_list prefetch = {0};
    ms_read_cache_begin(&cache, &memory->reader);
    for (uint64_t step = 0; step < 10; step++)
        poke(memory, PAGE(step + 1) - 4, step);
    for (uint64_t step = 0; step < 25; step++) {
        ck_assert_uint_eq(word_at(&cache, PAGE(step % 10 + 1) - 4), step % 10);
        ck_assert_uint_le(cache.pages.count, 4);
    }
    ms_read_cache_update_prefetch_all(&cache, &prefetch);
    ck_assert_uint_eq(prefetch.count, 11);
    ms_read_cache_free(&cache);
    ms_vec_free(&prefetch);
}
END_TEST

START_TEST(sealed_cache_keeps_the_past_and_skips_holes)
{
    struct memory *memory = fresh_memory();
    struct ms_read_cache cache = {0};
    struct ms_guide_page pages[] = {{MS_PAGE_SIZE, {0, 8}, 0}, {PAGE(3), {0, 8}, 0}};
    poke(memory, PAGE(3), 7);
    poke(memory, PAGE(15), 8);
    ms_read_cache_take(&cache, &memory->reader, &(ms_prefetch_list){pages, 2, 2},
                       (struct ms_range){PAGE(15), PAGE(18)});
    ms_read_cache_seal(&cache);
    poke(memory, PAGE(3), 0);

    ck_assert_uint_eq(word_at(&cache, PAGE(3)), 7);
    ck_assert_uint_eq(word_at(&cache, PAGE(15)), 8);
    ck_assert_uint_eq(word_at(&cache, PAGE(16)), UINT64_MAX);
    ck_assert_uint_eq(word_at(&cache, PAGE(3) + 4), UINT64_MAX);
    ck_assert_uint_eq(word_at(&cache, PAGE(4)), UINT64_MAX);
    ms_read_cache_free(&cache);
}
END_TEST

START_TEST(a_cache_reads_what_its_source_would)
{
    struct memory *memory = fresh_memory();
    for (uint64_t at = 0; at < MEMORY_SIZE; at += 8)
        poke(memory, MEMORY_START + at, ms_hash_pair(at, 1));
    struct ms_read_cache cache = {0};
    ms_prefetch_list prefetch = {0};
    for (uint64_t step = 0; step < 20000; step++) {
        uint64_t random = ms_hash_pair(step, 2);
        if (step % 6 == 0) {
            ms_read_cache_update_prefetch(&cache, &prefetch);
            uint64_t start = PAGE(0) + random % MEMORY_SIZE;
            ms_read_cache_take(&cache, &memory->reader, &prefetch,
                               (struct ms_range){start, start + (random >> 51)});
        }
        uint8_t bytes[2][3][512] = {0};
        struct ms_span spans[2][3];
        for (size_t i = 0; i < 3; i++, random = ms_hash_pair(random, 3)) {
            for (size_t side = 0; side < 2; side++)
                spans[side][i] = (struct ms_span){PAGE(0) + random % (MEMORY_SIZE + 999),
                                                  random >> 55, bytes[side][i]};
        }
        size_t count = 1 + step % 3;
        ck_assert_uint_eq(cache.reader.gather(&cache.reader, spans[0], count),
                          memory->reader.gather(&memory->reader, spans[1], count));
        ck_assert_mem_eq(bytes[0], bytes[1], sizeof(bytes[0]));
    }
    ms_read_cache_free(&cache);
    ms_vec_free(&prefetch);
}
END_TEST

START_TEST(maps_are_parsed)
{
    struct ms_maps maps = {0};
    ms_maps_parse(&maps, ms_strdup("1000-3000 r-xp 00002000 fe:01 42       /a b/lib.so (deleted)\n"
                                   "nonsense\n"
                                   "5000-6000 rw-p 00000000 00:00 0 \n"));
    const struct ms_mapping *code = ms_maps_find(&maps, 0x2fff);
    ck_assert_str_eq(code->path, "/a b/lib.so");
    ck_assert(code->executable && code->offset == 0x2000 && code->inode == 42);
    ck_assert_ptr_null(ms_maps_find(&maps, 0x3000));
    ck_assert_str_eq(ms_maps_find(&maps, 0x5000)->path, "");
    ms_maps_free(&maps);
}
END_TEST

START_TEST(a_refusal_gets_its_real_cause)
{
    static const struct {
        struct ms_privileges privileges;
        struct ms_exposure target;
        const char *cause;
    } cases[] = {
        {{.uid = 7, .yama_scope = 1}, {.uid = 7, .dumpable = true}, "Yama"},
        {{.uid = 7, .yama_scope = 1}, {.uid = 8, .dumpable = true}, "another user"},
        {{.uid = 7, .yama_scope = 1}, {.uid = 7}, "not to be inspected"},
        {{.uid = 7}, {.uid = 7, .dumpable = true, .capabilities = 1}, "capabilities"},
        {{.uid = 0, .yama_scope = 2}, {.uid = 0, .dumpable = true}, "--cap-add SYS_PTRACE"},
        {{.may_trace_anyone = true, .yama_scope = 3}, {.uid = 8}, "root too"},
        {{.uid = 7, .yama_scope = 1, .barred_call = "ptrace"}, {.uid = 8}, "seccomp"},
        {{.may_trace_anyone = true, .yama_scope = 2}, {.uid = 8}, "unknown"},
    };
    for (size_t i = 0; i < MS_COUNT(cases); i++) {
        struct ms_error err;
        ms_diagnose_refusal(&cases[i].privileges, &cases[i].target, &err);
        ck_assert_msg(strstr(err.text, cases[i].cause), "case %zu: %s", i, err.text);
    }
}
END_TEST

START_TEST(a_process_without_its_folder_is_not_taken_for_a_later_one)
{
    struct rlimit limit;
    ck_assert_int_eq(getrlimit(RLIMIT_NOFILE, &limit), 0);
    ck_assert_int_eq(setrlimit(RLIMIT_NOFILE, &(struct rlimit){12, limit.rlim_max}), 0);
    struct ms_process process;
    struct ms_error err;
    int result = ms_process_open(&process, getpid(), &err);
    setrlimit(RLIMIT_NOFILE, &limit);
    ck_assert_int_eq(result, 0);
    ck_assert_int_eq(process.tasks, AT_FDCWD);
    ck_assert_int_eq(ms_process_follow_exec(&process, &err), 0);
    ck_assert_uint_gt(ms_process_thread_count(&process), 0);

    process.start_time--;
    ck_assert_int_eq(ms_process_follow_exec(&process, &err), -1);
    ck_assert_int_eq(err.kind, MS_ERR_GONE);
    ck_assert_uint_eq(ms_process_thread_count(&process), 0);
    ms_process_close(&process);
}
END_TEST

Suite *target_suite(void)
{
    return SUITE_OF("target", second_cache_takes_one_read,
                    a_cache_with_a_window_lists_each_page_that_it_dropped_once,
                    sealed_cache_keeps_the_past_and_skips_holes,
                    a_cache_reads_what_its_source_would, a_refusal_gets_its_real_cause,
                    a_process_without_its_folder_is_not_taken_for_a_later_one, maps_are_parsed);
}
