/* The constants of aarch64, for arch.h. cpu_x86_64.h says what each one means. */
#pragma once

#define MS_ARCH_NAME "aarch64"
#define MS_ELF_MACHINE EM_AARCH64
#define MS_RED_ZONE 0
#define MS_HAS_LINK_REGISTER true
#define MS_RETURN_ADDRESS_SIZE 0
#define MS_SIGNS_RETURN_ADDRESSES true
#define MS_WATCH_FIRES_EARLY true
/* Smaller ones are the padding with which the loader aligns a library. */
#define MS_STACK_GUARD_MIN (64 << 10)
#define MS_STACK_GUARD_MAX (64 << 10)

#define MS_PERF_ARGUMENT_REGISTERS UINT64_C(3)
#define MS_PERF_ALL_REGISTERS ((UINT64_C(1) << MS_REG_COUNT) - 1)

enum {
    MS_REG_FP = 29,
    MS_REG_LINK = 30,
    MS_REG_SP = 31,
    MS_REG_PC = 32,
    MS_REG_COUNT = 33,
    MS_CALLEE_SAVED_COUNT = 11,
};

#define MS_INSTRUCTION_SIZE UINT64_C(4)
#define MS_SVC_INSTRUCTION 0xd4000001U
/* Where the interrupted registers are in a signal frame: in the ucontext, after the siginfo. */
#define MS_SIGNAL_FRAME_REGISTERS 312

/* A thread's state just after a system call. All zeros for none. */
struct ms_call_end {
    uint64_t pc;
    uint64_t sp;
    uint64_t first_argument;
    long result;
};

/* What the kernel forgets by the time of a stop. arch_aarch64_calls.c keeps it. */
struct ms_call_history {
    uint64_t blocked_at_seize;      /* caught signals, until the first stop */
    struct ms_call_end interrupted; /* by a signal, whose handler will return there */
    struct ms_call_end finished;    /* by memspy, at the last stop */
    struct ms_call_end restarted;   /* by memspy */
};
