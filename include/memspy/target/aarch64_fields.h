/* Takes operands out of an aarch64 instruction: @width bits, from bit @low up. */
#pragma once

#include <stdint.h>

static inline uint32_t ms_field(uint32_t instruction, unsigned low, unsigned width)
{
    return instruction >> low & ((1U << width) - 1);
}

static inline int32_t ms_signed_field(uint32_t instruction, unsigned low, unsigned width)
{
    int32_t sign = 1 << (width - 1);
    return ((int32_t)ms_field(instruction, low, width) ^ sign) - sign;
}
