/* Implements arch.h for x86-64. */
#include "memspy/target/arch.h"

#include <stddef.h>
#include <string.h>
#include <sys/ptrace.h>

#define SYSCALL_INSTRUCTION_SIZE 2
/* The top of a frame: its return address, then the registers that it saved for its caller. */
#define SAVE_AREA_SIZE 56

static const uint8_t endbr64[] = {0xf3, 0x0f, 0x1e, 0xfa};

/* rbx, rbp and r12 to r15. */
const int ms_callee_saved[MS_CALLEE_SAVED_COUNT] = {3, 6, 12, 13, 14, 15};

uint64_t ms_regs_argument(const struct ms_regs *regs, unsigned index)
{
    /* rdi, rsi, rdx, rcx, r8 and r9. */
    static const int numbers[] = {5, 4, 1, 2, 8, 9};
    return regs->value[numbers[index]];
}

uint64_t ms_regs_return_address(const struct ms_regs *regs, struct ms_reader *stack)
{
    uint64_t address;
    return ms_peek(stack, regs->value[MS_REG_SP], &address, sizeof(address)) ? address : 0;
}

uint64_t ms_regs_result(const struct ms_regs *regs)
{
    return regs->value[0];
}

void ms_arch_perf_arguments(const uint64_t logged[2], uint64_t arguments[2])
{
    arguments[0] = logged[1];
    arguments[1] = logged[0];
}

void ms_arch_perf_registers(const uint64_t logged[MS_REG_COUNT], struct ms_regs *ret)
{
    /* rax, rbx, rcx, rdx, rsi, rdi, rbp, rsp, rip, and r8 to r15. */
    static const int numbers[MS_REG_COUNT] = {0, 3, 2,  1,  4,  5,  6,  7, 16,
                                              8, 9, 10, 11, 12, 13, 14, 15};
    *ret = (struct ms_regs){0};
    for (size_t i = 0; i < MS_REG_COUNT; i++)
        ms_regs_set(ret, numbers[i], logged[i]);
}

void ms_arch_decode_registers(const void *general, struct ms_regs *regs, struct ms_syscall *call)
{
    struct user_regs_struct user;
    memcpy(&user, general, sizeof(user));
    *regs = (struct ms_regs){
        .value = {user.rax, user.rdx, user.rcx, user.rbx, user.rsi, user.rdi, user.rbp, user.rsp,
                  user.r8, user.r9, user.r10, user.r11, user.r12, user.r13, user.r14, user.r15,
                  user.rip},
        .known = (1U << MS_REG_COUNT) - 1,
        .thread_pointer = user.fs_base,
    };
    /*
     * To restart a call, the kernel moves rip back and puts the call's number in rax. A thread can
     * stop again before it has left the kernel, and then that number is no result. rcx has the old
     * rip.
     */
    bool is_rewound = user.rip + SYSCALL_INSTRUCTION_SIZE == user.rcx;
    *call = (struct ms_syscall){
        .number = (long)user.orig_rax < 0 ? MS_NO_SYSCALL : (long)user.orig_rax,
        .arguments = {user.rdi, user.rsi, user.rdx, user.r10, user.r8, user.r9},
        .result = is_rewound ? -MS_ERESTARTSYS : (long)user.rax,
    };
}

void ms_arch_find_call(struct ms_reader *reader, struct ms_regs *regs, struct ms_syscall *call)
{
    (void)reader, (void)regs, (void)call;
}

int ms_arch_read_stopped(pid_t tid, struct ms_regs *regs, struct ms_syscall *call)
{
    struct user_regs_struct user;
    if (ptrace(PTRACE_GETREGS, tid, NULL, &user) < 0)
        return -1;
    ms_arch_decode_registers(&user, regs, call);
    return 0;
}

bool ms_arch_can_read_cut_calls(void)
{
    return true;
}

void ms_arch_note_seize(struct ms_call_history *history, pid_t tid)
{
    (void)history, (void)tid;
}

void ms_arch_note_stop(struct ms_call_history *history, pid_t tid, const struct ms_regs *regs,
                       bool is_signalled, struct ms_syscall *call)
{
    (void)history, (void)tid, (void)regs, (void)is_signalled, (void)call;
}

int ms_arch_restart_syscall(struct ms_call_history *history, pid_t tid,
                            const struct ms_syscall *call)
{
    (void)history, (void)call;
    return (int)ptrace(PTRACE_POKEUSER, tid, offsetof(struct user, regs.rax),
                       -(long)MS_ERESTARTNOHAND);
}

void ms_arch_review_restart(struct ms_call_history *history, pid_t tid, int signal)
{
    (void)history, (void)tid, (void)signal;
}

int ms_arch_save_registers(pid_t tid, struct ms_saved_registers *ret)
{
    return (int)ptrace(PTRACE_GETREGS, tid, NULL, &ret->user);
}

/* Sets the registers with no call in orig_rax, so the kernel neither restarts nor enters one. */
static int set_registers_outside_call(pid_t tid, struct user_regs_struct user, long rax)
{
    user.rax = (uint64_t)rax;
    user.orig_rax = (uint64_t)MS_NO_SYSCALL;
    return (int)ptrace(PTRACE_SETREGS, tid, NULL, &user);
}

int ms_arch_repeat_syscall(pid_t tid, const struct ms_saved_registers *saved,
                           const struct ms_syscall *call)
{
    struct user_regs_struct user = saved->user;
    user.rip -= SYSCALL_INSTRUCTION_SIZE;
    user.rdi = call->arguments[0];
    user.rsi = call->arguments[1];
    user.rdx = call->arguments[2];
    user.r10 = call->arguments[3];
    user.r8 = call->arguments[4];
    user.r9 = call->arguments[5];
    return set_registers_outside_call(tid, user, call->number);
}

int ms_arch_return_from_syscall(struct ms_call_history *history, pid_t tid,
                                const struct ms_saved_registers *saved, long result)
{
    (void)history;
    return set_registers_outside_call(tid, saved->user, result);
}

bool ms_arch_has_pending_step(pid_t tid)
{
    (void)tid;
    return false;
}

uint64_t ms_arch_after_access(pid_t tid, uint64_t pc)
{
    (void)tid, (void)pc;
    return 0;
}

uint64_t ms_arch_strip_signature(uint64_t address)
{
    return address;
}

struct ms_range ms_arch_save_area(uint64_t top, uint64_t return_depth)
{
    (void)return_depth;
    return (struct ms_range){top - SAVE_AREA_SIZE, top};
}

/* The target of a jump whose 32-bit distance is at @distance and which ends at @next. */
static uint64_t jump_target(const uint8_t *distance, uint64_t next)
{
    int32_t value;
    memcpy(&value, distance, sizeof(value));
    return next + (uint64_t)(int64_t)value;
}

/*
 * Returns the length of a PLT entry's jmp *disp(%rip), with any endbr64 and bnd before it, or 0 if
 * @code is no such jump.
 */
static size_t indirect_jump_end(const uint8_t *code)
{
    size_t at = memcmp(code, endbr64, sizeof(endbr64)) == 0 ? sizeof(endbr64) : 0;
    at += code[at] == 0xf2;
    return code[at] == 0xff && code[at + 1] == 0x25 ? at + 6 : 0;
}

static uint64_t through_linkage_table(struct ms_reader *reader, uint64_t address)
{
    uint8_t code[11];
    size_t end = ms_peek(reader, address, code, sizeof(code)) ? indirect_jump_end(code) : 0;
    uint64_t target = address;
    if (end)
        ms_peek(reader, jump_target(code + end - 4, address + end), &target, sizeof(target));
    return target;
}

uint64_t ms_arch_call_target(struct ms_reader *reader, uint64_t return_address)
{
    uint8_t code[6];
    uint64_t target = 0;
    if (!ms_peek(reader, return_address - sizeof(code), code, sizeof(code)))
        return 0;
    if (code[0] == 0xff && code[1] == 0x15)
        ms_peek(reader, jump_target(code + 2, return_address), &target, sizeof(target));
    else if (code[1] == 0xe8)
        target = through_linkage_table(reader, jump_target(code + 2, return_address));
    return target;
}

/* Matches rep with movs, cmps, stos, lods or scas, and any prefixes for the size. */
bool ms_arch_is_in_string_instruction(struct ms_reader *reader, uint64_t pc)
{
    /* Bytes that only look like one are as common with breakpoints as without. */
    enum {
        SKID = 16,
        LENGTH_MAX = 4
    };
    uint8_t code[SKID + LENGTH_MAX] = {0};
    bool repeats = false;
    ms_copy_readable(reader, pc - SKID, code, sizeof(code));
    for (const uint8_t *byte = code; byte < code + sizeof(code); byte++) {
        if (repeats && *byte >= 0xa4 && *byte <= 0xaf)
            return true;
        repeats = (*byte & 0xfe) == 0xf2 || (repeats && (*byte == 0x66 || (*byte & 0xf0) == 0x40));
    }
    return false;
}

/* Matches a 64-bit mov or cmp with a rip-relative operand. */
size_t ms_arch_loaded_variables(const uint8_t *code, size_t size, uint64_t address, uint64_t *ret)
{
    enum {
        LENGTH = 7
    };
    size_t count = 0;
    for (size_t at = 0; at + LENGTH <= size; at++) {
        const uint8_t *bytes = code + at;
        if ((bytes[0] & 0xf8) == 0x48 &&
            (bytes[1] == 0x8b || bytes[1] == 0x39 || bytes[1] == 0x3b) && (bytes[2] & 0xc7) == 0x05)
            ret[count++] = jump_target(bytes + 3, address + at + LENGTH);
    }
    return count;
}

bool ms_arch_jumps_into(const uint8_t *code, size_t size, uint64_t address, uint64_t start,
                        uint64_t end)
{
    for (size_t at = 1; at + 5 <= size; at++) {
        bool conditional = code[at - 1] == 0x0f && (code[at] & 0xf0) == 0x80;
        if (code[at] != 0xe9 && !conditional)
            continue;
        uint64_t target = jump_target(code + at + 1, address + at + 5);
        if (target >= start && target < end)
            return true;
    }
    return false;
}

/*
 * Whether @pc is at a jmp *disp(%rip) that leaves its function for good. One that follows the push
 * that starts lazy binding does not.
 */
static bool is_tail_jump(struct ms_reader *reader, uint64_t pc)
{
    uint8_t code[6 + sizeof(endbr64) + 3];
    if (!ms_peek(reader, pc - 6, code, sizeof(code)) || (code[0] == 0xff && code[1] == 0x35))
        return false;
    return indirect_jump_end(code + 6) != 0;
}

/* Pops a frame of @size bytes, which ends with any saved frame pointer and the return address. */
static bool pop_frame(struct ms_reader *stack, uint64_t size, bool has_frame_pointer,
                      struct ms_regs *regs)
{
    uint64_t top = regs->value[MS_REG_SP] + size;
    uint64_t record[2];
    if (!ms_peek(stack, top - sizeof(record), record, sizeof(record)))
        return false;
    if (has_frame_pointer)
        ms_regs_set(regs, MS_REG_FP, record[0]);
    ms_regs_set(regs, MS_REG_PC, record[1]);
    ms_regs_set(regs, MS_REG_SP, top);
    return true;
}

enum ms_stub ms_arch_leave_stub(struct ms_reader *code, struct ms_reader *stack,
                                struct ms_regs *regs)
{
    static const struct {
        uint8_t code[16];
        size_t size;
        uint8_t frame_size_at[16]; /* 0 where no instruction starts */
        bool saves_frame_pointer;
        enum ms_stub kind;
    } forms[] = {
        /* sub $8,%rsp; call *%rcx; add $8,%rsp; ret */
        {"\x48\x83\xec\x08\xff\xd1\x48\x83\xc4\x08\xc3",
         11,
         {[0] = 8, [4] = 16, [6] = 16, [10] = 8},
         false,
         MS_STUB_PERF_TRAMPOLINE},
        /* push %rbp; mov %rsp,%rbp; call *%rcx; pop %rbp; ret */
        {"\x55\x48\x89\xe5\xff\xd1\x5d\xc3",
         8,
         {[0] = 8, [1] = 16, [4] = 16, [6] = 16, [7] = 8},
         true,
         MS_STUB_PERF_TRAMPOLINE},
        /* A libffi closure: endbr64; lea -11(%rip),%r10; and then a tail jump */
        {"\xf3\x0f\x1e\xfa\x4c\x8d\x15\xf5\xff\xff\xff\xff\x25",
         13,
         {[0] = 8, [4] = 8},
         false,
         MS_STUB_JUMP},
    };
    uint64_t pc = regs->value[MS_REG_PC];
    for (size_t i = 0; i < MS_COUNT(forms); i++) {
        for (size_t at = 0; at < forms[i].size; at++) {
            uint8_t found[sizeof(forms[i].code)];
            uint8_t frame_size = forms[i].frame_size_at[at];
            if (!frame_size || !ms_peek(code, pc - at, found, forms[i].size) ||
                memcmp(found, forms[i].code, forms[i].size) != 0)
                continue;
            return pop_frame(stack, frame_size, forms[i].saves_frame_pointer && frame_size == 16,
                             regs)
                       ? forms[i].kind
                       : MS_NO_STUB;
        }
    }
    return is_tail_jump(code, pc) && pop_frame(stack, MS_RETURN_ADDRESS_SIZE, false, regs)
               ? MS_STUB_JUMP
               : MS_NO_STUB;
}
