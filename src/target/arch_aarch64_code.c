/* Implements the parts of arch.h that read machine code, for aarch64. */
#include <string.h>

#include "memspy/target/aarch64_fields.h"
#include "memspy/target/arch.h"

#define BTI_C 0xd503245fU
#define BR_X17 0xd61f0220U
/* How far before a blr the load of its target is looked for, in instructions. */
#define CALL_SETUP_LENGTH 8
/* The most instructions in _start, up to its call. */
#define START_LENGTH 20

static bool matches(uint32_t instruction, uint32_t mask, uint32_t value)
{
    return (instruction & mask) == value;
}

static bool is_adrp(uint32_t instruction)
{
    return matches(instruction, 0x9f000000, 0x90000000);
}

/* A load of 64 bits from a register plus an unsigned offset. */
static bool is_ldr(uint32_t instruction)
{
    return matches(instruction, 0xffc00000, 0xf9400000);
}

static bool is_bl(uint32_t instruction)
{
    return matches(instruction, 0xfc000000, 0x94000000);
}

static bool is_add(uint32_t instruction)
{
    return matches(instruction, 0xffc00000, 0x91000000);
}

/* The addresses that adrp and add have built in registers, and those that ldr has read from. */
struct addresses {
    uint64_t held[32];
    uint64_t loaded_from[32];
};

/*
 * Follows one instruction at @address, and returns the static address that it reads, or 0. Other
 * writes to registers are missed, so callers check what they find there.
 */
static uint64_t follow(struct addresses *addresses, uint32_t instruction, uint64_t address)
{
    uint64_t result = ms_field(instruction, 0, 5);
    uint64_t base = addresses->held[ms_field(instruction, 5, 5)];
    uint64_t offset = ms_field(instruction, 10, 12);
    if (is_adrp(instruction)) {
        uint64_t pages =
            (uint64_t)ms_signed_field(instruction, 5, 19) * 4 + ms_field(instruction, 29, 2);
        addresses->held[result] = (address / MS_PAGE_SIZE + pages) * MS_PAGE_SIZE;
    } else if (is_add(instruction)) {
        addresses->held[result] = base ? base + offset : 0;
    } else if (is_ldr(instruction)) {
        addresses->held[result] = 0;
        return addresses->loaded_from[result] = base ? base + offset * sizeof(uint64_t) : 0;
    }
    return 0;
}

/* Returns the word that the @count instructions at @address last load into the register @number. */
static uint64_t loaded_word(struct ms_reader *reader, const uint32_t *code, size_t count,
                            uint64_t address, uint64_t number)
{
    struct addresses addresses = {0};
    for (size_t i = 0; i < count; i++)
        follow(&addresses, code[i], address + i * MS_INSTRUCTION_SIZE);
    uint64_t word;
    uint64_t place = addresses.loaded_from[number];
    return place && ms_peek(reader, place, &word, sizeof(word)) ? word : 0;
}

/* A PLT entry, after any bti: adrp x16; ldr x17; add x16; br x17. */
#define PLT_LENGTH 4

static bool is_plt_entry(const uint32_t *code)
{
    return is_adrp(code[0]) && is_ldr(code[1]) && is_add(code[2]) && code[3] == BR_X17;
}

static uint64_t through_linkage_table(struct ms_reader *reader, uint64_t address)
{
    uint32_t code[1 + PLT_LENGTH];
    return ms_peek(reader, address, code, sizeof(code)) && is_plt_entry(code + (code[0] == BTI_C))
               ? loaded_word(reader, code, PLT_LENGTH, address, ms_field(BR_X17, 5, 5))
               : address;
}

uint64_t ms_arch_call_target(struct ms_reader *reader, uint64_t return_address)
{
    uint32_t code[CALL_SETUP_LENGTH + 1];
    uint64_t start = return_address - sizeof(code);
    if (return_address % MS_INSTRUCTION_SIZE || !ms_peek(reader, start, code, sizeof(code)))
        return 0;
    uint32_t call = code[CALL_SETUP_LENGTH];
    if (is_bl(call))
        return through_linkage_table(reader,
                                     return_address + ((uint64_t)ms_signed_field(call, 0, 26) - 1) *
                                                          MS_INSTRUCTION_SIZE);
    if (matches(call, 0xfffffc1f, 0xd63f0000)) /* blr */
        return loaded_word(reader, code, CALL_SETUP_LENGTH, start, ms_field(call, 5, 5));
    return 0;
}

/* memcpy is a loop of plain loads and stores here. */
bool ms_arch_is_in_string_instruction(struct ms_reader *reader, uint64_t pc)
{
    (void)reader, (void)pc;
    return false;
}

static uint32_t instruction_in(const uint8_t *code)
{
    uint32_t instruction;
    memcpy(&instruction, code, sizeof(instruction));
    return instruction;
}

size_t ms_arch_loaded_variables(const uint8_t *code, size_t size, uint64_t address, uint64_t *ret)
{
    struct addresses addresses = {0};
    size_t count = 0;
    for (size_t at = 0; at + MS_INSTRUCTION_SIZE <= size; at += MS_INSTRUCTION_SIZE) {
        ret[count] = follow(&addresses, instruction_in(code + at), address + at);
        count += ret[count] != 0;
    }
    return count;
}

bool ms_arch_jumps_into(const uint8_t *code, size_t size, uint64_t address, uint64_t start,
                        uint64_t end)
{
    for (size_t at = 0; at + MS_INSTRUCTION_SIZE <= size; at += MS_INSTRUCTION_SIZE) {
        /* Only b: no conditional branch reaches far enough for another section. */
        uint32_t instruction = instruction_in(code + at);
        uint64_t target =
            address + at + (uint64_t)ms_signed_field(instruction, 0, 26) * MS_INSTRUCTION_SIZE;
        if (matches(instruction, 0xfc000000, 0x14000000) && target >= start && target < end)
            return true;
    }
    return false;
}

/* Returns which instruction of @form is at @pc, or -1 if the code there is another. */
static int position_in(struct ms_reader *code, uint64_t pc, const uint32_t *form, size_t count)
{
    uint32_t found[8];
    for (size_t at = 0; at < count; at++) {
        if (ms_peek(code, pc - at * MS_INSTRUCTION_SIZE, found, count * sizeof(*found)) &&
            memcmp(found, form, count * sizeof(*found)) == 0)
            return (int)at;
    }
    return -1;
}

static bool is_in_plt_entry(struct ms_reader *code, uint64_t pc)
{
    /* The entry that starts lazy binding has pushed two registers first. */
    const uint32_t lazy_push = 0xa9bf7bf0;
    uint32_t found[1 + PLT_LENGTH];
    for (uint64_t at = 0; at <= PLT_LENGTH; at++) {
        if (ms_peek(code, pc - at * MS_INSTRUCTION_SIZE, found, sizeof(found)) &&
            is_plt_entry(found + 1) && (at ? found[0] != lazy_push : found[0] == BTI_C))
            return true;
    }
    return false;
}

/* glibc 2.17, which conda-forge and manylinux link with, has no unwind table for _start. */
static bool is_in_program_start(struct ms_reader *code, uint64_t pc)
{
    static const uint32_t start[] = {0xd280001d, 0xd280001e}; /* mov x29, 0; mov x30, 0 */
    uint32_t found[START_LENGTH];
    if (!ms_peek(code, pc - sizeof(found), found, sizeof(found)) || !is_bl(found[START_LENGTH - 1]))
        return false;
    for (size_t at = START_LENGTH - 1; at-- > 0 && !is_bl(found[at]);) {
        if (memcmp(found + at, start, sizeof(start)) == 0)
            return true;
    }
    return false;
}

static enum ms_stub return_by_link(struct ms_regs *regs, enum ms_stub kind)
{
    if (!ms_regs_have(regs, MS_REG_LINK))
        return MS_NO_STUB;
    regs->value[MS_REG_PC] = regs->value[MS_REG_LINK];
    return kind;
}

enum ms_stub ms_arch_leave_stub(struct ms_reader *code, struct ms_reader *stack,
                                struct ms_regs *regs)
{
    /* stp x29, x30, [sp, -16]!; mov x29, sp; blr x3; ldp x29, x30, [sp], 16 */
    static const uint32_t trampoline[] = {0xa9bf7bfd, 0x910003fd, 0xd63f0060, 0xa8c17bfd};
    /* The vDSO's mov x8, 139; svc 0, which has had no unwind table since Linux 5.8. */
    static const uint32_t signal_return[] = {0xd2801168, MS_SVC_INSTRUCTION};
    /* A libffi closure: ldr x16, +16; adr x17, -4; br x16 */
    static const uint32_t closure[] = {0x58000090, 0x10fffff1, 0xd61f0200};
    uint64_t pc = regs->value[MS_REG_PC];
    uint64_t sp = regs->value[MS_REG_SP];
    uint64_t words[MS_REG_COUNT];

    if (position_in(code, pc, signal_return, MS_COUNT(signal_return)) >= 0) {
        if (!ms_peek(stack, sp + MS_SIGNAL_FRAME_REGISTERS, words, sizeof(words)))
            return MS_NO_STUB;
        ms_arch_perf_registers(words, regs);
        return MS_STUB_SIGNAL_RETURN;
    }
    if (is_in_program_start(code, pc)) {
        regs->value[MS_REG_PC] = 0;
        return MS_STUB_PROGRAM_START;
    }
    int position = position_in(code, pc, trampoline, MS_COUNT(trampoline));
    if (position > 0) {
        if (!ms_peek(stack, sp, words, 2 * sizeof(*words)))
            return MS_NO_STUB;
        ms_regs_set(regs, MS_REG_FP, words[0]);
        ms_regs_set(regs, MS_REG_LINK, words[1]);
        ms_regs_set(regs, MS_REG_SP, sp + 2 * sizeof(*words));
    }
    if (position >= 0 ||
        position_in(code, pc - MS_INSTRUCTION_SIZE, trampoline, MS_COUNT(trampoline)) >= 0)
        return return_by_link(regs, MS_STUB_PERF_TRAMPOLINE);
    return is_in_plt_entry(code, pc) || position_in(code, pc, closure, MS_COUNT(closure)) >= 0
               ? return_by_link(regs, MS_STUB_JUMP)
               : MS_NO_STUB;
}
