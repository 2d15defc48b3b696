/* musl's records, written out by hand, and frames that are derived from machine code. */
#include <errno.h>
#include <linux/futex.h>

#include "memory.h"
#include "memspy/alloc/musl_heap.h"
#include "memspy/base/alloc.h"
#include "memspy/native/frame_table.h"
#include "memspy/native/futex.h"
#include "memspy/target/libc_file.h"
#include "memspy/target/musl_threads.h"
#include "suites.h"

#define AREA (MEMORY_START + 0x1000)
#define GROUP (MEMORY_START + 0x4000)
#define LARGE (MEMORY_START + 0x8000)
#define MAPS "101000-102000 rw-p 00000000 00:00 0 [heap]\n104000-110000 rw-p 00000000 00:00 0\n"
/* The class of slots of 1,008 bytes. */
#define CLASS_1008 19

START_TEST(each_distribution_has_its_name_for_libc)
{
    ck_assert(ms_is_libc_file("/lib/ld-musl-aarch64.so.1"));
    ck_assert(ms_is_libc_file("/usr/lib/x86_64-linux-musl/libc.so"));
    ck_assert(ms_is_libc_file("/lib64/libc-2.17.so"));
    ck_assert(!ms_is_libc_file("/lib/libcrypto.so.3"));
    ck_assert(!ms_is_libc_file("/lib/select.cpython-313-x86_64-linux-musl.so"));
}
END_TEST

static void put_group(struct memory *memory, unsigned number, uint64_t address, uint64_t count,
                      uint64_t size_class, uint64_t pages, uint64_t free_bits)
{
    uint64_t record = AREA + 24 + 40 * (uint64_t)number;
    poke(memory, address, record);
    poke(memory, record + 16, address);
    poke(memory, record + 24, free_bits << 32);
    poke(memory, record + 32, (count - 1) | 1 << 5 | size_class << 6 | pages << 12);
}

static void put_header(struct memory *memory, uint64_t block, unsigned index, unsigned spare,
                       unsigned units)
{
    uint32_t header = (index | spare << 5) << 8 | units << 16;
    poke_bytes(memory, block - sizeof(header), &header, sizeof(header));
}

/* Four slots: a block, a free one, a block that starts further in, and a group of small slots. */
static struct memory *musl_heap(void)
{
    struct memory *memory = fresh_memory();
    poke(memory, AREA, 0x5ec2e7);
    poke(memory, AREA + 16, 101);
    put_group(memory, 0, GROUP, 4, CLASS_1008, 1, 2);
    put_header(memory, GROUP + 16, 0, 3, 0);
    put_header(memory, GROUP + 16 + 1008, 31, 7, 0);
    put_header(memory, GROUP + 16 + 2016, 0, 7, 2);
    put_header(memory, GROUP + 16 + 2048, 2, 5, 128);
    poke_bytes(memory, GROUP + 16 + 3024 - 8, &(uint32_t){72}, sizeof(uint32_t));
    put_header(memory, GROUP + 16 + 3024, 3, 6, 189);
    put_group(memory, 1, GROUP + 16 + 3024, 30, 1, 0, ~UINT64_C(7));
    put_group(memory, 2, LARGE, 1, 63, 8, 0);
    return memory;
}

static bool count(struct memory *memory, struct ms_malloc_usage *ret)
{
    struct ms_maps maps = {0};
    ms_maps_parse(&maps, ms_strdup(MAPS));
    bool is_found = ms_musl_count(&memory->reader, &maps, ret);
    ms_maps_free(&maps);
    return is_found;
}

START_TEST(slots_in_use_are_counted_once)
{
    struct ms_malloc_usage usage;
    ck_assert(count(musl_heap(), &usage));
    ck_assert_uint_eq(usage.in_use[ms_chunk_bin(1008)], 2016);
    ck_assert_uint_eq(usage.in_use[ms_chunk_bin(32)], 96);
    ck_assert_uint_eq(usage.mapped_bytes, 4096);
    ck_assert(!count(fresh_memory(), &usage));
}
END_TEST

START_TEST(a_block_has_the_size_that_was_asked_for)
{
    struct ms_reader *reader = &musl_heap()->reader;
    struct ms_musl_group group;
    ck_assert(ms_musl_group_at(reader, GROUP, &group));
    ck_assert_uint_eq(ms_musl_block_at(reader, ms_musl_block_in(reader, &group, 0)).size, 1001);
    ck_assert_uint_eq(ms_musl_block_in(reader, &group, 2), GROUP + 16 + 2048);
    ck_assert_uint_eq(ms_musl_block_at(reader, GROUP + 16 + 2048).size, 900);
    ck_assert_uint_eq(ms_musl_block_in(reader, &group, 3), 0);
    ck_assert_uint_eq(ms_musl_block_at(reader, GROUP + 16 + 1008).slot.end, 0);
    ck_assert_uint_eq(ms_musl_mapping_of(reader, LARGE + 16).end, LARGE + 0x8000);
    ck_assert_uint_eq(ms_musl_mapping_of(reader, LARGE).start, LARGE);
    ck_assert_uint_eq(ms_musl_mapping_of(reader, GROUP + 16).start, 0);
    ck_assert_uint_eq(ms_musl_slot_size_for(1004), 1008);
    ck_assert_uint_eq(ms_musl_slot_size_for(1005), 1152);
}
END_TEST

START_TEST(a_record_that_makes_no_sense_is_no_group)
{
    struct memory *memory = musl_heap();
    struct ms_musl_group group;
    put_group(memory, 0, GROUP, 5, CLASS_1008, 1, 0);
    ck_assert(!ms_musl_group_at(&memory->reader, GROUP, &group));
    put_group(memory, 0, GROUP, 4, 50, 1, 0);
    ck_assert(!ms_musl_group_at(&memory->reader, GROUP, &group));
    put_group(memory, 0, GROUP, 1, 63, UINT64_MAX, 0);
    ck_assert(!ms_musl_group_at(&memory->reader, GROUP, &group));
}
END_TEST

static uint64_t pthread_at(uint64_t number)
{
    return MEMORY_START + 0x1000 * (number % 3 + 1);
}

START_TEST(threads_are_found_in_their_ring)
{
    /* The word numbers of the links and of the id, on x86-64 and on aarch64. */
    static const uint64_t layouts[][2] = {{2, 6}, {1, 4}};
    for (size_t i = 0; i < MS_COUNT(layouts); i++) {
        struct memory *memory = fresh_memory();
        struct ms_reader *reader = &memory->reader;
        struct ms_map seen = {0};
        for (uint64_t number = 0; number < 3; number++) {
            uint64_t pthread = pthread_at(number);
            poke(memory, pthread, pthread);
            poke(memory, pthread + 8 * layouts[i][0], pthread_at(number + 2));
            poke(memory, pthread + 8 * layouts[i][0] + 8, pthread_at(number + 1));
            poke(memory, pthread + 8 * layouts[i][1], 70 + number);
            poke(memory, pthread + 8 * layouts[i][1] + 8, 2);
        }
        ck_assert_uint_eq(ms_musl_thread_find(reader, pthread_at(0), 72, &seen), pthread_at(2));
        ck_assert_uint_eq(ms_musl_thread_find(reader, pthread_at(0), 73, &seen), 0);
        ck_assert_int_eq(ms_musl_joined_thread(reader, pthread_at(1) + 8 * layouts[i][1] + 8), 71);
        ck_assert_int_eq(ms_musl_joined_thread(reader, pthread_at(1) + 8 * layouts[i][1]), 0);
        /* A new thread has taken the place of one that was seen. */
        poke(memory, pthread_at(1) + 8 * layouts[i][1], 80);
        ck_assert_uint_eq(ms_musl_thread_find(reader, pthread_at(0), 71, &seen), 0);
        ms_map_free(&seen);
    }
}
END_TEST

START_TEST(a_waiter_leads_to_its_condition_variable)
{
    struct memory *memory = fresh_memory();
    const struct ms_range variable = {MEMORY_START, MEMORY_START + 48};
    const uint64_t first = MEMORY_START + 0x1000;
    const uint64_t second = MEMORY_START + 0x2000;
    const struct ms_syscall call = {.arguments = {second + 20, FUTEX_WAIT_PRIVATE, 2}};
    poke(memory, first + 16, UINT64_C(2) << 32);
    poke(memory, second + 16, UINT64_C(2) << 32);
    poke(memory, second, first);
    ck_assert(!ms_musl_awaits_condition(&memory->reader, &call, variable));
    poke(memory, variable.start + 8, first);
    ck_assert(ms_musl_awaits_condition(&memory->reader, &call, variable));
    poke(memory, first, second);
    ck_assert(!ms_musl_awaits_condition(&memory->reader, &call, variable));
}
END_TEST

static struct ms_mutex mutex_of(uint32_t type, uint32_t holder, uint64_t link)
{
    struct memory *memory = fresh_memory();
    uint32_t word = holder | FUTEX_WAITERS;
    poke_bytes(memory, MEMORY_START, (uint32_t[]){type, word, 1}, 3 * sizeof(uint32_t));
    poke_bytes(memory, MEMORY_START + 24, (uint64_t[]){link, link}, 2 * sizeof(link));
    return ms_mutex_read(&memory->reader,
                         (struct ms_futex_wait){.address = MEMORY_START + 4, .expected = word});
}

START_TEST(only_some_kinds_of_mutex_have_an_owner)
{
    ck_assert_uint_eq(mutex_of(0, EBUSY, 0).address, MEMORY_START);
    ck_assert_int_eq(mutex_of(0, EBUSY, 0).owner, 0);
    ck_assert_int_eq(mutex_of(1, EBUSY, MEMORY_START).owner, EBUSY);
    ck_assert(mutex_of(2 | 128, 70, MEMORY_START).is_shared);
    ck_assert(mutex_of(1, FUTEX_OWNER_DIED, MEMORY_START).has_owner_ended);
    ck_assert_uint_eq(mutex_of(0, 70, 0).address, 0);
    ck_assert_uint_eq(mutex_of(1, 70, 0).address, 0);
    ck_assert_uint_eq(mutex_of(64, 70, MEMORY_START).address, 0);
}
END_TEST

/* Each of these frames has 48 bytes, with the frame pointer and the return address in it. */
#ifdef __aarch64__
#define ENTER "stp x29, x30, [sp, -48]!\n mov x29, sp\n"
#define LEAVE "ldp x29, x30, [sp], 48\n ret\n"
#define CALL "bl "
#define JUMP "b "
#define BRANCH "cbz x0, "
#define JUMP_THROUGH_TABLE "br x0\n"
#define PUSH "sub sp, sp, 16\n"
#define ALLOCA "sub sp, sp, x0\n"
#define END_ALLOCA "mov sp, x29\n"
#define LOSE_FRAME_POINTER "add x29, sp, 16\n"
#else
#define ENTER "push %rbp\n mov %rsp, %rbp\n sub $32, %rsp\n"
#define LEAVE "add $32, %rsp\n pop %rbp\n ret\n"
#define CALL "call "
#define JUMP "jmp "
#define BRANCH "jz "
#define JUMP_THROUGH_TABLE "jmp *%rax\n"
#define PUSH "push %rax\n"
#define ALLOCA "sub %rax, %rsp\n"
#define END_ALLOCA "lea -32(%rbp), %rsp\n"
#define LOSE_FRAME_POINTER "mov %rsp, %rbp\n"
#endif

/* clang-format off */
__asm__(".section .rodata\n .balign 4\n"
        "code:\n" ENTER "in_body:\n" BRANCH "1f\n" LEAVE "1:\nbefore_exit:\n" CALL "never_returns\n"
        "after_exit:\n" ENTER "in_pointed_at:\n" CALL "switches\n" CALL "varies\n" CALL "disagrees\n" LEAVE
        "never_returns:\n" JUMP "never_returns\n"
        "switches:\n" ENTER JUMP_THROUGH_TABLE "in_case:\n" CALL "code\n" LEAVE
        "varies:\n" ENTER ALLOCA "after_alloca:\n" CALL "code\n" END_ALLOCA LEAVE
        "disagrees:\n" ENTER LOSE_FRAME_POINTER BRANCH "2f\n" PUSH "2:\nafter_join:\n" LEAVE
        "code_end:\n .text\n");
/* clang-format on */
/* On aarch64, local labels that were reached through the GOT would all get the same address. */
__attribute__((visibility("hidden"))) extern const uint8_t code[], in_body[], before_exit[],
    after_exit[], in_pointed_at[], in_case[], after_alloca[], after_join[], code_end[];

static uint64_t offset_of(const uint8_t *label)
{
    return (uintptr_t)label - (uintptr_t)code;
}

START_TEST(frames_are_derived_from_code_unless_its_paths_disagree)
{
    ms_frame_table table;
    ms_frame_table_build(
        &(struct ms_machine_code){.bytes = code,
                                  .size = offset_of(code_end),
                                  .functions = {.items = &(uint64_t){0}, .count = 1}},
        &table);
    const uint8_t *const in_frames[] = {in_body, before_exit, in_pointed_at, in_case};
    for (size_t i = 0; i < MS_COUNT(in_frames); i++) {
        const struct ms_frame_shape *shape = ms_frame_table_find(&table, offset_of(in_frames[i]));
        ck_assert_msg(shape && shape->size == 48, "at label %zu", i);
        ck_assert_int_eq(shape->saved_at[MS_SAVED_RETURN_ADDRESS], shape->frame_pointer - 8);
    }
    ck_assert_int_eq(ms_frame_table_find(&table, offset_of(after_exit))->size,
                     MS_RETURN_ADDRESS_SIZE);
    ck_assert_int_eq(ms_frame_table_find(&table, offset_of(after_alloca))->size,
                     MS_FRAME_SIZE_VARIES);
    ck_assert_ptr_null(ms_frame_table_find(&table, offset_of(after_join)));
    ck_assert_ptr_null(ms_frame_table_find(&table, offset_of(code_end)));
    ms_vec_free(&table);
}
END_TEST

START_TEST(any_bytes_give_a_table_in_order)
{
    static uint8_t bytes[1 << 16];
    for (size_t i = 0; i < sizeof(bytes); i++)
        bytes[i] = (uint8_t)(ms_hash_pair(i, 1) >> 32);
    for (size_t size = 0; size <= sizeof(bytes); size = size * 2 + 1) {
        ms_frame_table table;
        ms_frame_table_build(
            &(struct ms_machine_code){
                .bytes = bytes,
                .size = size,
                .functions = {.items = (uint64_t[]){4, UINT64_MAX}, .count = 2},
                .has_constants = size % 3},
            &table);
        for (size_t i = 1; i < table.count; i++)
            ck_assert_uint_lt(table.items[i - 1].offset, table.items[i].offset);
        ck_assert_ptr_null(ms_frame_table_find(&table, size));
        ms_vec_free(&table);
    }
}
END_TEST

Suite *musl_suite(void)
{
    return SUITE_OF(
        "musl", each_distribution_has_its_name_for_libc, slots_in_use_are_counted_once,
        a_block_has_the_size_that_was_asked_for, a_record_that_makes_no_sense_is_no_group,
        threads_are_found_in_their_ring, a_waiter_leads_to_its_condition_variable,
        only_some_kinds_of_mutex_have_an_owner,
        frames_are_derived_from_code_unless_its_paths_disagree, any_bytes_give_a_table_in_order);
}
