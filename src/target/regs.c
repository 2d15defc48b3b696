/* Implements the parts of struct ms_regs in arch.h that are the same for every CPU. */
#include "memspy/target/arch.h"

void ms_regs_set(struct ms_regs *regs, int number, uint64_t value)
{
    regs->value[number] = value;
    regs->known |= UINT64_C(1) << number;
}

bool ms_regs_have(const struct ms_regs *regs, int number)
{
    return number >= 0 && number < MS_REG_COUNT && (regs->known >> number & 1);
}

bool ms_regs_contain(const struct ms_regs *regs, uint64_t value)
{
    for (int number = 0; number < MS_REG_COUNT; number++) {
        if (ms_regs_have(regs, number) && regs->value[number] == value)
            return true;
    }
    return false;
}
