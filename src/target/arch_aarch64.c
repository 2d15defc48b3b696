/* Implements the parts of arch.h that are about registers, for aarch64. */
#include "memspy/target/arch.h"

#include <string.h>

/* The frame record, and x19 to x28 above it. */
#define SAVE_AREA_SIZE 96

const int ms_callee_saved[MS_CALLEE_SAVED_COUNT] = {19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29};

uint64_t ms_regs_argument(const struct ms_regs *regs, unsigned index)
{
    return regs->value[index];
}

uint64_t ms_regs_return_address(const struct ms_regs *regs, struct ms_reader *stack)
{
    (void)stack;
    return regs->value[MS_REG_LINK];
}

uint64_t ms_regs_result(const struct ms_regs *regs)
{
    return regs->value[0];
}

void ms_arch_perf_arguments(const uint64_t logged[2], uint64_t arguments[2])
{
    memcpy(arguments, logged, 2 * sizeof(*logged));
}

void ms_arch_perf_registers(const uint64_t logged[MS_REG_COUNT], struct ms_regs *ret)
{
    *ret = (struct ms_regs){.known = MS_PERF_ALL_REGISTERS};
    memcpy(ret->value, logged, sizeof(ret->value));
}

void ms_arch_decode_registers(const void *general, struct ms_regs *regs, struct ms_syscall *call)
{
    /* ptrace and perf have the registers in one order. */
    uint64_t values[MS_REG_COUNT];
    memcpy(values, general, sizeof(values));
    ms_arch_perf_registers(values, regs);
    *call = (struct ms_syscall){.number = MS_NO_SYSCALL};
}

/*
 * xpaclri knows how many bits this kernel's addresses have, and does nothing on a CPU that cannot
 * sign. The mask is for a core from another machine.
 */
uint64_t ms_arch_strip_signature(uint64_t address)
{
    __asm__("mov x30, %0\n\thint #7\n\tmov %0, x30" : "+r"(address) : : "x30");
    return address & ((UINT64_C(1) << MS_ADDRESS_BITS) - 1);
}

struct ms_range ms_arch_save_area(uint64_t top, uint64_t return_depth)
{
    uint64_t record = top - return_depth - sizeof(uint64_t);
    return (struct ms_range){record, record + SAVE_AREA_SIZE};
}
