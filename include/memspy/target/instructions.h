/*
 * Decodes what machine code does to the stack and to the flow of control, for native/, which must
 * unwind through musl without unwind tables. Each CPU has an arch_CPU_instructions.c.
 */
#pragma once

#include "memspy/target/arch.h"

#define MS_NO_REGISTER (-1)

/* Where a call leaves its return address, or MS_NO_REGISTER if it pushes that. */
extern const int ms_link_register;

struct ms_instruction {
    uint8_t size;
    bool is_padding;
    enum __attribute__((packed)) {
        MS_FLOW_GOES_ON,
        MS_FLOW_CALLS,
        MS_FLOW_BRANCHES,
        MS_FLOW_JUMPS,
        MS_FLOW_RETURNS,
        MS_FLOW_TRAPS,
        MS_FLOW_CRASHES, /* as musl does on purpose, though its compiler thinks that it goes on */
    } flow;
    enum __attribute__((packed)) {
        MS_STACK_GROWS,   /* by @amount bytes, which may be 0 or fewer */
        MS_STACK_SETS_FP, /* the frame pointer becomes the stack pointer plus @amount */
        MS_STACK_FROM_FP, /* the stack pointer becomes the frame pointer less @amount */
        MS_STACK_VARIES,  /* the stack pointer changes by an amount that the code does not say */
    } stack;
    int32_t amount;
    /* From the next instruction: to where it calls or jumps, or to an address that it takes. */
    int32_t distance;
    bool has_target;
    /* The registers that it stores, or loads, in words from @slot bytes above the new stack
     * pointer. */
    bool loads;
    int8_t moved[2];
    int16_t slot;
};

/* What one instruction leaves for those after it. A zeroed one is ready. */
struct ms_decoder {
    int32_t frame_size; /* a constant in the register that holds the size of a large frame, or 0 */
};

/* Returns false if the @size bytes at @code start with no known instruction. */
bool ms_instruction_decode(struct ms_decoder *decoder, const uint8_t *code, size_t size,
                           struct ms_instruction *ret);

/* Whether the call before @return_address is the one with which musl starts a thread or a program.
 */
bool ms_arch_is_musl_root(struct ms_reader *code, uint64_t return_address);
/*
 * Whether a signal handler returns to @pc through code that is musl's own. If so, gets the
 * registers of the interrupted code, which the kernel has saved on @stack above @sp.
 */
bool ms_arch_leave_musl_handler(struct ms_reader *code, struct ms_reader *stack, uint64_t pc,
                                uint64_t sp, struct ms_regs *ret);
