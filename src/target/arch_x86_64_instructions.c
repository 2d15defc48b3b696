/* Implements instructions.h for x86-64. */
#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/target/instructions.h"

#define INSTRUCTION_SIZE_MAX 15
/* Registers as instructions number them. */
#define RSP 4
#define RBP 5
#define REX_B 1
#define REX_R 4
#define REX_W 8

const int ms_link_register = MS_NO_REGISTER;

/*
 * What follows each opcode, sixteen to a row:
 *   .  nothing              b  a byte                    w  two bytes        e  three bytes
 *   z  two or four bytes    v  two, four or eight bytes  q  eight bytes      d  four bytes
 *   m  a ModRM operand      B  that and a byte           Z  that and two or four bytes
 *   t  like B, T like Z, if it is a test, and otherwise like m
 *   p  it is a prefix       x  it is not valid, or is handled on its own
 */
static const char one_byte_forms[] = "mmmmbzxxmmmmbzxx"
                                     "mmmmbzxxmmmmbzxx"
                                     "mmmmbzpxmmmmbzpx"
                                     "mmmmbzpxmmmmbzpx"
                                     "xxxxxxxxxxxxxxxx"
                                     "................"
                                     "xxxmppppzZbB...."
                                     "bbbbbbbbbbbbbbbb"
                                     "BZxBmmmmmmmmmmmm"
                                     "..........x....."
                                     "qqqq....bz......"
                                     "bbbbbbbbvvvvvvvv"
                                     "BBw.xxBZe.w..bx."
                                     "mmmmxxx.mmmmmmmm"
                                     "bbbbbbbbddxb...."
                                     "p.pp..tT......mm";
/* The same after 0x0f, and for the first map of VEX and EVEX. */
static const char two_byte_forms[] = "mmmmx.....x.xm.B"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmxxxxmmmmmmmm"
                                     "......x.xxxxxxxx"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "BBBBmmm.mmxxmmmm"
                                     "dddddddddddddddd"
                                     "mmmmmmmmmmmmmmmm"
                                     "...mBmxx...mBmmm"
                                     "mmmmmmmmmmBmmmmm"
                                     "mmBmBBBm........"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm";

struct parts {
    size_t size;
    unsigned map; /* 0 for one-byte opcodes, 1 after 0x0f, 2 after 0x0f38, and 3 after 0x0f3a */
    uint8_t opcode;
    uint8_t rex;
    bool is_short; /* it has the prefix for 16-bit operands */
    bool is_vector;
    /* The fields of ModRM, with the bits that REX adds. */
    bool has_operand;
    unsigned mode, reg, rm;
    int32_t displacement;
    int32_t immediate;
};

static int32_t take_signed(const uint8_t *code, size_t *at, size_t size)
{
    int32_t value = 0;
    if (size == 1)
        value = code[*at] - (code[*at] & 0x80) * 2;
    else if (size == sizeof(value))
        memcpy(&value, code + *at, sizeof(value));
    *at += size;
    return value;
}

static void take_opcode(const uint8_t *code, struct parts *parts)
{
    size_t *at = &parts->size;
    for (; *at < INSTRUCTION_SIZE_MAX && one_byte_forms[code[*at]] == 'p'; ++*at)
        parts->is_short |= code[*at] == 0x66;
    if ((code[*at] & 0xf0) == 0x40)
        parts->rex = code[(*at)++];
    uint8_t first = code[*at];
    parts->is_vector = first == 0xc4 || first == 0xc5 || first == 0x62;
    if (parts->is_vector) {
        parts->map = first == 0xc5 ? 1 : code[*at + 1] & 7;
        *at += first == 0xc5 ? 2 : first == 0xc4 ? 3 : 4;
    } else if (first == 0x0f) {
        parts->map = code[*at + 1] == 0x38 ? 2 : code[*at + 1] == 0x3a ? 3 : 1;
        *at += parts->map == 1 ? 1 : 2;
    }
    parts->opcode = code[(*at)++];
}

static void take_operand(const uint8_t *code, struct parts *parts)
{
    uint8_t byte = code[parts->size++];
    unsigned base = byte & 7;
    parts->has_operand = true;
    parts->mode = byte >> 6;
    parts->reg = (byte >> 3 & 7) | (parts->rex & REX_R ? 8 : 0);
    parts->rm = base | (parts->rex & REX_B ? 8 : 0);
    if (parts->mode != 3 && base == RSP)
        base = code[parts->size++] & 7;
    size_t size = parts->mode == 1 ? 1 : parts->mode == 2 || (!parts->mode && base == RBP) ? 4 : 0;
    parts->displacement = take_signed(code, &parts->size, size);
}

static size_t immediate_size(char form, const struct parts *parts)
{
    size_t usual = parts->is_short && !(parts->rex & REX_W) ? 2 : 4;
    bool is_test = (parts->reg & 7) < 2;
    switch (form) {
    case 'b':
    case 'B':
        return 1;
    case 'w':
        return 2;
    case 'e':
        return 3;
    case 'd':
        return 4;
    case 'q':
        return 8;
    case 'z':
    case 'Z':
        return usual;
    case 'v':
        return parts->rex & REX_W ? 8 : usual;
    case 't':
        return is_test;
    case 'T':
        return is_test ? usual : 0;
    default:
        return 0;
    }
}

static bool split(const uint8_t *code, struct parts *parts)
{
    take_opcode(code, parts);
    const char *form = parts->map == 0   ? &one_byte_forms[parts->opcode]
                       : parts->map == 1 ? &two_byte_forms[parts->opcode]
                       : parts->map == 3 ? "B"
                                         : "m";
    if (*form == 'x' || *form == 'p')
        return false;
    if (*form == 'm' || *form == 'B' || *form == 'Z' || *form == 't' || *form == 'T')
        take_operand(code, parts);
    parts->immediate = take_signed(code, &parts->size, immediate_size(*form, parts));
    return true;
}

static void describe_flow(const struct parts *parts, struct ms_instruction *ret)
{
    unsigned opcode = parts->map << 8 | parts->opcode;
    unsigned variant = parts->reg & 7;
    if ((opcode & ~0xfU) == 0x70 || (opcode & ~0xfU) == 0x180 || (opcode & ~3U) == 0xe0)
        ret->flow = MS_FLOW_BRANCHES;
    else if (opcode == 0xe8 || (opcode == 0xff && variant == 2))
        ret->flow = MS_FLOW_CALLS;
    else if (opcode == 0xe9 || opcode == 0xeb || (opcode == 0xff && variant == 4))
        ret->flow = MS_FLOW_JUMPS;
    else if (opcode == 0xc3)
        ret->flow = MS_FLOW_RETURNS;
    else if (opcode == 0xf4)
        ret->flow = MS_FLOW_CRASHES;
    else if (opcode == 0xcc || opcode == 0x10b)
        ret->flow = MS_FLOW_TRAPS;

    bool takes_address = opcode == 0x8d && !parts->mode && (parts->rm & 7) == RBP;
    ret->has_target = takes_address || (ret->flow >= MS_FLOW_CALLS && ret->flow <= MS_FLOW_JUMPS &&
                                        !parts->has_operand);
    ret->distance = takes_address ? parts->displacement : parts->immediate;
    ret->is_padding = (opcode == 0x90 && !parts->rex) || opcode == 0x11f || opcode == 0xcc;
}

/* Whether an instruction with two operands, or with one and a constant, changes rsp. */
static bool writes_stack_pointer(const struct parts *parts)
{
    unsigned opcode = parts->map << 8 | parts->opcode;
    bool is_arithmetic = opcode < 0x38;
    bool writes_reg = (is_arithmetic && opcode % 8 == 3) || opcode == 0x87 || opcode == 0x8b ||
                      opcode == 0x8d || (opcode & ~0xfU) == 0x140;
    bool writes_rm = (is_arithmetic && opcode % 8 == 1) || opcode == 0x87 || opcode == 0x89 ||
                     ((opcode == 0x81 || opcode == 0x83) && (parts->reg & 7) != 7);
    return parts->has_operand && ((writes_reg && parts->reg == RSP) ||
                                  (writes_rm && parts->mode == 3 && parts->rm == RSP));
}

static void describe_stack(const struct parts *parts, struct ms_instruction *ret)
{
    static const int8_t dwarf_numbers[] = {0, 2, 1, 3, 7, 6, 4, 5, 8, 9, 10, 11, 12, 13, 14, 15};
    unsigned opcode = parts->map << 8 | parts->opcode;
    unsigned variant = parts->reg & 7;
    bool is_wide_move =
        (opcode == 0x89 || opcode == 0x8b) && parts->mode == 3 && parts->rex & REX_W;
    unsigned from = opcode == 0x89 ? parts->reg : parts->rm;
    unsigned to = opcode == 0x89 ? parts->rm : parts->reg;
    if ((opcode & ~7U) == 0x50) {
        ret->amount = 8;
        ret->moved[0] = dwarf_numbers[(opcode & 7) | (parts->rex & REX_B ? 8 : 0)];
    } else if (opcode == 0x68 || opcode == 0x6a || opcode == 0x9c ||
               (opcode == 0xff && variant == 6)) {
        ret->amount = 8;
    } else if ((opcode & ~7U) == 0x58 || opcode == 0x8f || opcode == 0x9d) {
        ret->amount = -8;
    } else if (opcode == 0xc9) {
        ret->stack = MS_STACK_FROM_FP;
        ret->amount = -8;
    } else if (is_wide_move && from == RSP && to == RBP) {
        ret->stack = MS_STACK_SETS_FP;
    } else if (!writes_stack_pointer(parts)) {
        ret->stack = opcode == 0xc8 ? MS_STACK_VARIES : MS_STACK_GROWS;
    } else if ((opcode == 0x81 || opcode == 0x83) && (variant == 0 || variant == 5) &&
               parts->immediate != INT32_MIN) {
        ret->amount = variant ? parts->immediate : -parts->immediate;
    } else if ((is_wide_move && from == RBP) ||
               (opcode == 0x8d && parts->mode == 1 && parts->rm == RBP)) {
        ret->stack = MS_STACK_FROM_FP;
        ret->amount = -parts->displacement;
    } else {
        ret->stack = MS_STACK_VARIES;
    }
}

bool ms_instruction_decode(struct ms_decoder *decoder, const uint8_t *code, size_t size,
                           struct ms_instruction *ret)
{
    (void)decoder;
    /* No run of prefixes and operands is longer, so no byte needs a check of its own. */
    uint8_t padded[3 * INSTRUCTION_SIZE_MAX];
    if (size < sizeof(padded))
        code = memcpy(memset(padded, 0, sizeof(padded)), code, size);
    struct parts parts = {0};
    if (!split(code, &parts) || parts.size > MS_MIN(size, INSTRUCTION_SIZE_MAX))
        return false;
    *ret = (struct ms_instruction){.size = (uint8_t)parts.size,
                                   .moved = {MS_NO_REGISTER, MS_NO_REGISTER}};
    if (!parts.is_vector) {
        describe_flow(&parts, ret);
        describe_stack(&parts, ret);
    }
    return true;
}

static bool has_bytes(struct ms_reader *code, uint64_t address, const char *bytes, size_t size)
{
    uint8_t found[INSTRUCTION_SIZE_MAX];
    return ms_peek(code, address, found, size) && memcmp(found, bytes, size) == 0;
}

bool ms_arch_is_musl_root(struct ms_reader *code, uint64_t return_address)
{
    /* In clone: xor %ebp,%ebp; pop %rdi; call *%r9 */
    if (has_bytes(code, return_address - 6, "\x31\xed\x5f\x41\xff\xd1", 6))
        return true;
    /* In _start: xor %rbp,%rbp; mov %rsp,%rdi; lea _DYNAMIC(%rip),%rsi; and $-16,%rsp; call */
    return has_bytes(code, return_address - 22, "\x48\x31\xed\x48\x89\xe7\x48\x8d\x35", 9) &&
           has_bytes(code, return_address - 9, "\x48\x83\xe4\xf0\xe8", 5);
}

bool ms_arch_leave_musl_handler(struct ms_reader *code, struct ms_reader *stack, uint64_t pc,
                                uint64_t sp, struct ms_regs *ret)
{
    /* The registers of a ucontext_t: r8 to r15, rdi, rsi, rbp, rbx, rdx, rax, rcx, rsp and rip. */
    static const int numbers[MS_REG_COUNT] = {8, 9, 10, 11, 12, 13, 14, 15, 5,
                                              4, 6, 3,  1,  0,  2,  7,  16};
    const uint64_t registers_offset = 40;
    uint64_t saved[MS_REG_COUNT];
    /* mov $SYS_rt_sigreturn,%rax; syscall */
    if (!has_bytes(code, pc, "\x48\xc7\xc0\x0f\x00\x00\x00\x0f\x05", 9) ||
        !ms_peek(stack, sp + registers_offset, saved, sizeof(saved)))
        return false;
    *ret = (struct ms_regs){0};
    for (size_t i = 0; i < MS_REG_COUNT; i++)
        ms_regs_set(ret, numbers[i], saved[i]);
    return true;
}
