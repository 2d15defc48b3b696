#include "memspy/native/epilogue.h"

#include <string.h>

#include "memspy/target/instructions.h"

/* The instructions that are read on each side. An epilogue restores at most six pairs. */
#define REACH 10
#define INSTRUCTION_SIZE sizeof(uint32_t)

static struct ms_instruction decode(const uint32_t *word)
{
    struct ms_instruction instruction;
    ms_instruction_decode(&(struct ms_decoder){0}, (const uint8_t *)word, sizeof(*word),
                          &instruction);
    return instruction;
}

static bool has_restored_frame_pointer(const uint32_t *next)
{
    for (const uint32_t *word = next - 1; word >= next - REACH; word--) {
        struct ms_instruction instruction = decode(word);
        if (instruction.flow != MS_FLOW_GOES_ON)
            return false;
        if (instruction.loads && instruction.moved[0] == MS_REG_FP)
            return true;
    }
    return false;
}

static bool run(const struct ms_instruction *instruction, struct ms_reader *stack,
                struct ms_regs *regs)
{
    uint64_t sp = regs->value[MS_REG_SP] -= (uint64_t)(int64_t)instruction->amount;
    for (size_t i = 0; instruction->loads && i < MS_COUNT(instruction->moved); i++) {
        uint64_t word;
        int number = (int)instruction->moved[i];
        if (number == MS_NO_REGISTER || number == MS_REG_SP)
            continue;
        if (!ms_peek(stack, sp + (uint64_t)(int64_t)instruction->slot + i * sizeof(word), &word,
                     sizeof(word)))
            return false;
        ms_regs_set(regs, number, word);
    }
    return instruction->stack == MS_STACK_GROWS && instruction->flow == MS_FLOW_GOES_ON;
}

bool ms_leave_epilogue(struct ms_reader *code, struct ms_reader *stack, struct ms_regs *regs)
{
    uint32_t words[2 * REACH];
    uint64_t sp = regs->value[MS_REG_SP];
    if (!ms_regs_have(regs, ms_link_register) ||
        !ms_peek(code, regs->value[MS_REG_PC] - REACH * INSTRUCTION_SIZE, words, sizeof(words)) ||
        !has_restored_frame_pointer(words + REACH))
        return false;
    for (const uint32_t *word = words + REACH; word < words + MS_COUNT(words); word++) {
        struct ms_instruction instruction = decode(word);
        if (instruction.flow == MS_FLOW_RETURNS || instruction.flow == MS_FLOW_JUMPS) {
            regs->value[MS_REG_PC] = ms_arch_strip_signature(regs->value[ms_link_register]);
            return regs->value[MS_REG_SP] > sp;
        }
        if (!run(&instruction, stack, regs))
            break;
    }
    return false;
}

bool ms_leave_libffi_call(struct ms_reader *code, struct ms_reader *stack, uint64_t row,
                          struct ms_regs *regs)
{
    /* mov x2, x29; ldp x29, x30, [x29]. What follows only stores the result, and returns. */
    static const uint32_t restore[] = {0xaa1d03e2, 0xa9407bbd};
    uint32_t words[MS_COUNT(restore)];
    if (!ms_regs_have(regs, ms_link_register) || !ms_regs_have(regs, MS_REG_FP) ||
        !ms_peek(code, row, words, sizeof(words)) || memcmp(words, restore, sizeof(words)) != 0)
        return false;
    uint64_t record[] = {regs->value[MS_REG_FP], regs->value[ms_link_register]};
    if (regs->value[MS_REG_PC] < row + sizeof(restore) &&
        !ms_peek(stack, record[0], record, sizeof(record)))
        return false;
    regs->value[MS_REG_FP] = record[0];
    regs->value[MS_REG_PC] = ms_arch_strip_signature(record[1]);
    return true;
}
