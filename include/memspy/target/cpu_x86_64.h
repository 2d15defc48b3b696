/* The constants of x86-64, for arch.h. cpu_aarch64.h has the same names. */
#pragma once

#define MS_ARCH_NAME "x86-64"
#define MS_ELF_MACHINE EM_X86_64
/* Bytes below the stack pointer that a function may still be using. */
#define MS_RED_ZONE 128
#define MS_HAS_LINK_REGISTER false
/* Bytes that a call instruction pushes. */
#define MS_RETURN_ADDRESS_SIZE 8
#define MS_SIGNS_RETURN_ADDRESSES false
/* Whether a watchpoint stops a thread before the access. */
#define MS_WATCH_FIRES_EARLY false
/* In bytes: the sizes of an unreadable mapping that is taken for the guard of a thread's stack. */
#define MS_STACK_GUARD_MIN (4 << 10)
#define MS_STACK_GUARD_MAX (16 << 10)

/* Masks for perf's sample_regs_user: the first two arguments, and all of struct ms_regs. */
#define MS_PERF_ARGUMENT_REGISTERS (UINT64_C(3) << 4)
#define MS_PERF_ALL_REGISTERS UINT64_C(0xff01ff)

/* Registers go by their DWARF numbers, as in libunwind. */
enum {
    MS_REG_FP = 6,
    MS_REG_SP = 7,
    MS_REG_PC = 16,
    MS_REG_COUNT = 17,
    MS_CALLEE_SAVED_COUNT = 6,
};

/* The kernel keeps all that is needed to know about a call. */
struct ms_call_history {
    char unused;
};
