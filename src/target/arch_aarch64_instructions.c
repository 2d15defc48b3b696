/* Implements instructions.h for aarch64. */
#include <string.h>

#include "memspy/target/aarch64_fields.h"
#include "memspy/target/instructions.h"

#define NOP 0xd503201fU
/* The number of the stack pointer where that can be an operand. Elsewhere it is that of zero. */
#define SP 31
/* Where GCC puts the size of a frame that is too large for an instruction's own constant. */
#define FRAME_SIZE_REGISTER 12

const int ms_link_register = MS_REG_LINK;

static void set_target(struct ms_instruction *ret, int32_t instructions)
{
    ret->has_target = true;
    ret->distance = (instructions - 1) * (int32_t)MS_INSTRUCTION_SIZE;
}

static void describe_flow(uint32_t word, struct ms_instruction *ret)
{
    if ((word & 0x7c000000) == 0x14000000) { /* b and bl */
        ret->flow = word >> 31 ? MS_FLOW_CALLS : MS_FLOW_JUMPS;
        set_target(ret, ms_signed_field(word, 0, 26));
    } else if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) {
        ret->flow = MS_FLOW_BRANCHES; /* b.cond, cbz and cbnz */
        set_target(ret, ms_signed_field(word, 5, 19));
    } else if ((word & 0x7e000000) == 0x36000000) { /* tbz and tbnz */
        ret->flow = MS_FLOW_BRANCHES;
        set_target(ret, ms_signed_field(word, 5, 14));
    } else if ((word & 0xfe000000) == 0xd6000000) { /* br, blr and ret, signed or not */
        uint32_t kind = ms_field(word, 21, 2);
        ret->flow = kind == 0 ? MS_FLOW_JUMPS : kind == 1 ? MS_FLOW_CALLS : MS_FLOW_RETURNS;
    } else if ((word & 0xffe0001f) == 0xd4200000 || word >> 16 == 0) { /* brk and udf */
        ret->flow = MS_FLOW_TRAPS;
    }
    ret->is_padding = word == NOP || !word;
}

/* Loads and stores at sp, of which some also move it, before the access or after. */
static void describe_access(uint32_t word, struct ms_instruction *ret)
{
    bool is_pair = (word & 0x3a000000) == 0x28000000;
    bool is_scaled = (word & 0x3b000000) == 0x39000000;
    bool is_unscaled = (word & 0x3b200000) == 0x38000000;
    bool is_vector = ms_field(word, 26, 1);
    uint32_t width = ms_field(word, 30, 2);
    if (!(is_pair || is_scaled || is_unscaled) || ms_field(word, 5, 5) != SP)
        return;
    uint32_t mode = is_pair ? ms_field(word, 23, 2) : is_unscaled ? ms_field(word, 10, 2) : 0;
    int32_t offset = is_pair ? ms_signed_field(word, 15, 7) * (4 << (is_vector ? width : width / 2))
                     : is_scaled ? (int32_t)ms_field(word, 10, 12) * 8
                                 : ms_signed_field(word, 12, 9);
    bool moves_after = mode == 1;
    bool moves_before = mode == 3;
    ret->amount = moves_after || moves_before ? -offset : 0;
    if (is_vector || width != (is_pair ? 2 : 3) || (!is_pair && ms_field(word, 23, 1)))
        return;
    ret->loads = ms_field(word, 22, 1);
    ret->slot = (int16_t)(moves_after ? -offset : moves_before ? 0 : offset);
    ret->moved[0] = (int8_t)ms_field(word, 0, 5);
    ret->moved[1] = (int8_t)(is_pair ? (int)ms_field(word, 10, 5) : MS_NO_REGISTER);
}

static void describe_arithmetic(uint32_t word, struct ms_instruction *ret)
{
    uint32_t to = ms_field(word, 0, 5);
    uint32_t from = ms_field(word, 5, 5);
    if ((word & 0xbf800000) == 0x91000000) { /* add and sub with a constant, and so mov */
        int32_t added = (int32_t)(ms_field(word, 10, 12) << 12 * ms_field(word, 22, 1));
        added = ms_field(word, 30, 1) ? -added : added;
        if (to == SP) {
            ret->stack = from == SP          ? MS_STACK_GROWS
                         : from == MS_REG_FP ? MS_STACK_FROM_FP
                                             : MS_STACK_VARIES;
            ret->amount = -added;
        } else if (to == MS_REG_FP && from == SP) {
            ret->stack = MS_STACK_SETS_FP;
            ret->amount = added;
        }
    } else if (to == SP &&
               ((word & 0xbfe00000) == 0x8b200000 || (word & 0xff800000) == 0x92000000)) {
        ret->stack = MS_STACK_VARIES; /* add and sub with a register, and and with a mask */
    }
}

static void describe_large_frame(struct ms_decoder *decoder, uint32_t word,
                                 struct ms_instruction *ret)
{
    if (decoder->frame_size && (word & 0xbfffffff) == 0x8b2c63ff) { /* add or sub sp, sp, x12 */
        ret->stack = MS_STACK_GROWS;
        ret->amount = ms_field(word, 30, 1) ? decoder->frame_size : -decoder->frame_size;
    } else if ((word & 0xffe0001f) == (0xd2800000 | FRAME_SIZE_REGISTER)) { /* mov x12, constant */
        decoder->frame_size = (int32_t)ms_field(word, 5, 16);
    } else if (ms_field(word, 0, 5) == FRAME_SIZE_REGISTER || ret->flow != MS_FLOW_GOES_ON) {
        decoder->frame_size = 0;
    }
}

bool ms_instruction_decode(struct ms_decoder *decoder, const uint8_t *code, size_t size,
                           struct ms_instruction *ret)
{
    uint32_t word;
    if (size < sizeof(word))
        return false;
    memcpy(&word, code, sizeof(word));
    *ret = (struct ms_instruction){.size = sizeof(word), .moved = {MS_NO_REGISTER, MS_NO_REGISTER}};
    describe_flow(word, ret);
    describe_access(word, ret);
    describe_arithmetic(word, ret);
    describe_large_frame(decoder, word, ret);
    return true;
}

/* A program needs no such test, as its first frame has 0 for a return address. */
bool ms_arch_is_musl_root(struct ms_reader *code, uint64_t return_address)
{
    /* In clone: ldp x1, x0, [sp], 16; blr x1 */
    uint32_t words[2];
    return ms_peek(code, return_address - sizeof(words), words, sizeof(words)) &&
           words[0] == 0xa8c103e1 && words[1] == 0xd63f0020;
}

/* musl's code for that is the same as the vDSO's, which ms_arch_leave_stub knows. */
bool ms_arch_leave_musl_handler(struct ms_reader *code, struct ms_reader *stack, uint64_t pc,
                                uint64_t sp, struct ms_regs *ret)
{
    (void)code;
    (void)stack;
    (void)pc;
    (void)sp;
    (void)ret;
    return false;
}
