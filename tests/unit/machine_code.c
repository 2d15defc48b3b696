/* Decodes instructions that the assembler gave, for the CPU that memspy is built for. */
#include "memory.h"
#include <sys/syscall.h>

#include "memspy/native/epilogue.h"
#include "memspy/native/signing_marks.h"
#include "memspy/target/arch.h"
#include "suites.h"

#ifdef __x86_64__
START_TEST(the_number_of_a_call_that_is_to_restart_is_not_its_result)
{
    struct ms_regs regs;
    struct ms_syscall call;
    struct user_regs_struct user = {
        .orig_rax = SYS_write, .rax = SYS_write, .rip = 0x1002, .rcx = 0x1002};
    ms_arch_decode_registers(&user, &regs, &call);
    ck_assert_int_eq(call.result, 1);
    user.rip = 0x1000;
    ms_arch_decode_registers(&user, &regs, &call);
    ck_assert(ms_syscall_was_blocked(&call));
}
END_TEST

START_TEST(a_sample_just_after_a_string_instruction_is_its_own)
{
    struct memory *memory = fresh_memory();
    uint64_t rep_stos = PAGE(1) + 100;
    poke_bytes(memory, rep_stos, "\xf3\x48\xab\x41\x0f\xb6\x7a\x18\x85\xff", 10);
    ck_assert(ms_arch_is_in_string_instruction(&memory->reader, rep_stos));
    ck_assert(ms_arch_is_in_string_instruction(&memory->reader, rep_stos + 8));
    ck_assert(!ms_arch_is_in_string_instruction(&memory->reader, rep_stos - 8));
    ck_assert(!ms_arch_is_in_string_instruction(&memory->reader, rep_stos + 40));
}
END_TEST

START_TEST(calls_are_followed_through_the_linkage_table)
{
    struct memory *memory = fresh_memory();
    poke_bytes(memory, PAGE(1) - 5, "\xe8\x00\x10\x00\x00", 5);
    ck_assert_uint_eq(ms_arch_call_target(&memory->reader, PAGE(1)), PAGE(2));
    poke_bytes(memory, PAGE(2), "\xff\x25\xfa\x0f\x00\x00", 6);
    poke(memory, PAGE(3), 0xabc);
    ck_assert_uint_eq(ms_arch_call_target(&memory->reader, PAGE(1)), 0xabc);
    ck_assert_uint_eq(ms_arch_call_target(&memory->reader, PAGE(5)), 0);
}
END_TEST
#define CPU_TESTS                                              \
    the_number_of_a_call_that_is_to_restart_is_not_its_result, \
        a_sample_just_after_a_string_instruction_is_its_own
#else
static void poke_code(struct memory *memory, uint64_t address, const uint32_t *code, size_t count)
{
    poke_bytes(memory, address, code, count * sizeof(*code));
}

/* adrp x16, +1 page; ldr x17, [x16, 24]; add x16, x16, 24; br x17 */
static const uint32_t plt_entry[] = {0xb0000010, 0xf9400e11, 0x91006210, 0xd61f0220};

START_TEST(calls_are_followed_through_the_linkage_table)
{
    struct memory *memory = fresh_memory();
    poke_code(memory, PAGE(1) - 4, &(uint32_t){0x94000401}, 1); /* bl +4100 */
    ck_assert_uint_eq(ms_arch_call_target(&memory->reader, PAGE(1)), PAGE(2));
    poke_code(memory, PAGE(2), plt_entry, MS_COUNT(plt_entry));
    poke(memory, PAGE(3) + 24, 0xabc);
    ck_assert_uint_eq(ms_arch_call_target(&memory->reader, PAGE(1)), 0xabc);
    ck_assert_uint_eq(ms_arch_call_target(&memory->reader, PAGE(1) + 8), 0);

    /* adrp x3, +1 page; ldr x3, [x3, 24]; nop; blr x3 */
    poke_code(memory, PAGE(2) + 64, (uint32_t[]){0xb0000003, 0xf9400c63, 0xd503201f, 0xd63f0060},
              4);
    ck_assert_uint_eq(ms_arch_call_target(&memory->reader, PAGE(2) + 80), 0xabc);
}
END_TEST

START_TEST(a_plt_entry_returns_by_the_link_register)
{
    struct memory *memory = fresh_memory();
    poke_code(memory, PAGE(2), plt_entry, MS_COUNT(plt_entry));
    poke_code(memory, PAGE(2) + sizeof(plt_entry), plt_entry, MS_COUNT(plt_entry));
    for (uint64_t at = 0; at <= 2 * sizeof(plt_entry); at += 4) {
        struct ms_regs regs = {0};
        ms_regs_set(&regs, MS_REG_PC, PAGE(2) + at);
        ck_assert_int_eq(ms_arch_leave_stub(&memory->reader, &memory->reader, &regs), MS_NO_STUB);
        ms_regs_set(&regs, MS_REG_LINK, 0xabc);
        bool is_inside = at < 2 * sizeof(plt_entry);
        ck_assert_int_eq(ms_arch_leave_stub(&memory->reader, &memory->reader, &regs),
                         is_inside ? MS_STUB_JUMP : MS_NO_STUB);
        ck_assert_uint_eq(regs.value[MS_REG_PC], is_inside ? 0xabc : PAGE(2) + at);
    }
}
END_TEST

START_TEST(an_epilogue_is_run_to_its_end)
{
    /* ldp x29, x30, [sp, 96]; ldp x19, x20, [sp, 112]; add sp, sp, 160; ret */
    struct memory *memory = fresh_memory();
    poke_code(memory, PAGE(2), (uint32_t[]){0xa9467bfd, 0xa94753f3, 0x910283ff, 0xd65f03c0}, 4);
    poke(memory, PAGE(3) + 120, 0x20);
    for (uint64_t at = 0; at < 4; at++) {
        struct ms_regs regs = {0};
        ms_regs_set(&regs, MS_REG_PC, PAGE(2) + at * 4);
        ms_regs_set(&regs, MS_REG_SP, PAGE(3));
        ms_regs_set(&regs, MS_REG_LINK, 0xabc);
        bool is_left = ms_leave_epilogue(&memory->reader, &memory->reader, &regs);
        ck_assert_int_eq(is_left, at == 1 || at == 2);
        ck_assert(!is_left ||
                  (regs.value[MS_REG_PC] == 0xabc && regs.value[MS_REG_SP] == PAGE(3) + 160));
        ck_assert_uint_eq(regs.value[20], at == 1 ? 0x20 : 0);
    }
}
END_TEST
#define CPU_TESTS a_plt_entry_returns_by_the_link_register, an_epilogue_is_run_to_its_end
#endif

START_TEST(only_signing_marks_are_hidden_from_an_unwind_table)
{
    /* advance_loc, a mark, def_cfa_offset 45, an expression of two bytes like marks, and a mark. */
    struct memory *memory = fresh_memory();
    struct ms_range programs[] = {{0}, {PAGE(1), PAGE(1) + 9}};
    struct ms_signing_marks marks = {0};
    poke_bytes(memory, PAGE(1), "\x41\x2d\x0e\x2d\x0f\x02\x2d\x2d\x2d", 9);
    ms_signing_marks_find(&marks, &memory->reader, programs);
    ck_assert_uint_eq(ms_signing_marks_hide(&marks, PAGE(1), 0x2d2d020f2d0e2d41),
                      0x2d2d020f2d0e0041);
    ck_assert_uint_eq(ms_signing_marks_hide(&marks, PAGE(1) + 8, 0x2d2d), 0x2d00);
    ms_vec_free(&marks.addresses);
}
END_TEST

Suite *machine_code_suite(void)
{
    return SUITE_OF("machine_code", calls_are_followed_through_the_linkage_table, CPU_TESTS,
                    only_signing_marks_are_hidden_from_an_unwind_table);
}
