/*
 * What depends on the CPU: registers, system call numbers and machine code. The tracer, the
 * unwinder in native/, and the code in sample/, memory/ and dump/ that inspects threads use it.
 */
#pragma once

#if !defined(__x86_64__)
#error "memspy runs on x86-64 only"
#endif

#include <elf.h>
#include <sys/types.h>
#include <sys/user.h>

#include "memspy/target/reader.h"

#define MS_ELF_MACHINE EM_X86_64
/* Bytes below the stack pointer that a function may still be using. */
#define MS_RED_ZONE 128
/* A caller's stack pointer is a multiple of this. */
#define MS_STACK_ALIGNMENT 16
/* The top of a frame: its return address, then the registers that it saved for its caller. */
#define MS_RETURN_ADDRESS_SIZE 8
#define MS_SAVE_AREA_SIZE 56
/* How far the frame pointer, where there is one, lies below the caller's stack pointer. */
#define MS_FRAME_RECORD_SIZE 16

/* Registers go by their DWARF numbers, as in libunwind. */
enum {
    MS_REG_FP = 6,
    MS_REG_SP = 7,
    MS_REG_PC = 16,
    MS_REG_COUNT = 17,
    MS_CALLEE_SAVED_COUNT = 6,
};

extern const int ms_callee_saved[MS_CALLEE_SAVED_COUNT];

struct ms_regs {
    uint64_t value[MS_REG_COUNT];
    uint32_t known;          /* a bit per register: /proc gives only a few of a sleeping thread's */
    uint64_t thread_pointer; /* the pthread_t, or 0 if unknown */
};

void ms_regs_set(struct ms_regs *regs, int number, uint64_t value);
bool ms_regs_have(const struct ms_regs *regs, int number);

/*
 * Returns an integer argument. Valid at a function's first instruction, where the return address is
 * on top of the stack.
 */
uint64_t ms_regs_argument(const struct ms_regs *regs, unsigned index);
/* Returns a function's result. Valid at the instruction after the call. */
uint64_t ms_regs_result(const struct ms_regs *regs);
bool ms_regs_contain(const struct ms_regs *regs, uint64_t value);

/* The sample_regs_user mask for the first two arguments, and the decoder of such a sample. */
#define MS_PERF_ARGUMENT_REGISTERS (UINT64_C(3) << 4)
void ms_arch_perf_arguments(const uint64_t logged[2], uint64_t arguments[2]);
/* The mask and the decoder for all the registers of struct ms_regs. */
#define MS_PERF_ALL_REGISTERS UINT64_C(0xff01ff)
void ms_arch_perf_registers(const uint64_t logged[MS_REG_COUNT], struct ms_regs *ret);

#define MS_NO_SYSCALL (-1)

struct ms_syscall {
    long number;
    uint64_t arguments[6];
    long result; /* only in a stopped thread */
};

/* Decodes the general registers as ptrace and core files give them. */
void ms_arch_decode_registers(const void *general, struct ms_regs *regs, struct ms_syscall *call);
/* Reads a thread that is in a ptrace stop. Returns -1 with errno set on failure. */
int ms_arch_read_stopped(pid_t tid, struct ms_regs *regs, struct ms_syscall *call);

struct ms_saved_registers {
    struct user_regs_struct user;
};

/*
 * The next four functions are for a thread that has stopped at the end of a system call. They make
 * memspy's only writes to a target.
 */
int ms_arch_set_syscall_result(pid_t tid, long result);
int ms_arch_save_registers(pid_t tid, struct ms_saved_registers *ret);
/* Makes the thread execute the same system call instruction again, this time for @call. */
int ms_arch_repeat_syscall(pid_t tid, const struct ms_saved_registers *saved,
                           const struct ms_syscall *call);
/*
 * Puts the thread back at the end of the original call, with @result, whatever stop it is in now.
 */
int ms_arch_return_from_syscall(pid_t tid, const struct ms_saved_registers *saved, long result);

enum ms_syscall_trait {
    MS_SYSCALL_WAITS = 1,      /* does nothing but wait */
    MS_SYSCALL_RESUMES = 2,    /* after a stop it carries on, with the same deadline */
    MS_SYSCALL_FRAGILE = 4,    /* a stop can fail it with EINTR, and calling it again is harmless */
    MS_SYSCALL_ON_FUTEX = 8,   /* its first argument may be a futex word */
    MS_SYSCALL_READS = 16,     /* from the descriptor that is its first argument */
    MS_SYSCALL_RESTARTED = 32, /* restart_syscall, which continues a timed wait after a stop */
};

/* A system call's name, and what kind of thing its arguments say that it waits on. */
struct ms_syscall_form {
    const char *name; /* NULL for a call that seldom waits */
    enum {
        MS_ON_NOTHING,
        MS_ON_DESCRIPTOR,
        MS_ON_INPUT, /* this and the next three are a descriptor too */
        MS_ON_OUTPUT,
        MS_ON_FLOCK,
        MS_ON_FCNTL,
        MS_ON_POLL_LIST,
        MS_ON_SELECT_SETS,
        MS_ON_EPOLL,
        MS_ON_CHILD,
        MS_ON_CHOSEN_CHILD,
        MS_ON_PATH,
        MS_ON_PATH_IN_FOLDER,
    } operand;
};

struct ms_syscall_form ms_syscall_form(const struct ms_syscall *call);
/* Whether the stop or death of a thread interrupted @call before it had finished. */
bool ms_syscall_was_blocked(const struct ms_syscall *call);
bool ms_syscall_is(const struct ms_syscall *call, enum ms_syscall_trait trait);
/*
 * Whether interrupting an MS_SYSCALL_RESUMES call would make the kernel write to the target's
 * memory, for example the time that is left.
 */
bool ms_syscall_writes_if_interrupted(const struct ms_syscall *call, struct ms_reader *reader);

/* Whether an MS_SYSCALL_FRAGILE call has no timeout, so that restarting it changes nothing. */
bool ms_syscall_waits_for_ever(const struct ms_syscall *call);
/* Whether @call, which waits for any of several descriptors, has a timeout. */
bool ms_syscall_polls_with_timeout(const struct ms_syscall *call);
/* Whether @call waits for nothing but time to pass, or a signal. */
bool ms_syscall_only_sleeps(const struct ms_syscall *call);
/* Whether a signal could end @call with only a part of its data transferred. */
bool ms_syscall_may_fall_short(const struct ms_syscall *call);

/*
 * Returns the function called by the instruction before @return_address, or 0 if the code does not
 * say.
 */
uint64_t ms_arch_call_target(struct ms_reader *reader, uint64_t return_address);
/*
 * Whether a timer's sample at @pc belongs to an instruction that copies, fills or compares a whole
 * run of memory. Most samples of a short one land a few instructions after it.
 */
bool ms_arch_is_in_string_instruction(struct ms_reader *reader, uint64_t pc);
/*
 * Returns the address of the variable that the first instruction of @code reads, or 0. @code is
 * loaded at @address.
 */
uint64_t ms_arch_loaded_variable(const uint8_t *code, size_t size, uint64_t address);
/* Whether @code, loaded at @address, holds a direct jump into [@start, @end). */
bool ms_arch_jumps_into(const uint8_t *code, size_t size, uint64_t address, uint64_t start,
                        uint64_t end);

struct ms_stub_frame {
    uint64_t size; /* from the stack pointer to the caller's */
    bool saved_frame_pointer;
    bool is_perf_trampoline;
};

/* Whether @pc is in one of the well-known stubs that have no unwind tables. Describes its frame. */
bool ms_arch_recognise_stub(struct ms_reader *reader, uint64_t pc, struct ms_stub_frame *ret);
