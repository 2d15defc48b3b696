/*
 * What depends on the CPU: registers, stops in system calls, and machine code. The tracer, the
 * unwinder in native/, and the code in sample/, memory/ and dump/ that inspects threads use it.
 */
#pragma once

#include <elf.h>
#include <sys/types.h>
#include <sys/user.h>

#include "memspy/target/syscalls.h"

#if defined(__x86_64__)
#include "memspy/target/cpu_x86_64.h"
#elif defined(__aarch64__)
#include "memspy/target/cpu_aarch64.h"
#else
#error "memspy runs on x86-64 and aarch64 only"
#endif

/* A caller's stack pointer is a multiple of this. */
#define MS_STACK_ALIGNMENT 16

extern const int ms_callee_saved[MS_CALLEE_SAVED_COUNT];

struct ms_regs {
    uint64_t value[MS_REG_COUNT];
    uint64_t known;          /* a bit per register: /proc gives only a few of a sleeping thread's */
    uint64_t thread_pointer; /* at the pthread_t or just after its struct; 0 if unknown */
};

void ms_regs_set(struct ms_regs *regs, int number, uint64_t value);
bool ms_regs_have(const struct ms_regs *regs, int number);

/* These two are valid at a function's first instruction. */
uint64_t ms_regs_argument(const struct ms_regs *regs, unsigned index);
uint64_t ms_regs_return_address(const struct ms_regs *regs, struct ms_reader *stack);
/* Returns a function's result. Valid at the instruction after the call. */
uint64_t ms_regs_result(const struct ms_regs *regs);
bool ms_regs_contain(const struct ms_regs *regs, uint64_t value);

/* Decode samples of MS_PERF_ARGUMENT_REGISTERS and of MS_PERF_ALL_REGISTERS. */
void ms_arch_perf_arguments(const uint64_t logged[2], uint64_t arguments[2]);
void ms_arch_perf_registers(const uint64_t logged[MS_REG_COUNT], struct ms_regs *ret);

/* Decodes the general registers of a thread in a core. */
void ms_arch_decode_registers(const void *general, struct ms_regs *regs, struct ms_syscall *call);
/* Completes those with what only the thread's code shows. */
void ms_arch_find_call(struct ms_reader *reader, struct ms_regs *regs, struct ms_syscall *call);
/* Reads a thread that is in a ptrace stop. Returns -1 with errno set on failure. */
int ms_arch_read_stopped(pid_t tid, struct ms_regs *regs, struct ms_syscall *call);
/* Whether that gives all of a call that the stop has cut short. If not, no thread may be traced. */
bool ms_arch_can_read_cut_calls(void);

/* Starts the history of a thread that has just been seized. */
void ms_arch_note_seize(struct ms_call_history *history, pid_t tid);
/*
 * Notes a stop, at which the thread gets a real signal if @is_signalled. Clears @call if the thread
 * only looks as if it had just left that call.
 */
void ms_arch_note_stop(struct ms_call_history *history, pid_t tid, const struct ms_regs *regs,
                       bool is_signalled, struct ms_syscall *call);

struct ms_saved_registers {
    struct user_regs_struct user;
};

/*
 * The next five functions are for a thread that has stopped at the end of a system call. They make
 * memspy's only changes to a target.
 */

/* Makes the thread start @call again, unless a signal handler runs first. */
int ms_arch_restart_syscall(struct ms_call_history *history, pid_t tid,
                            const struct ms_syscall *call);
/* Must precede each resumption, with the @signal that it passes on, to keep that condition. */
void ms_arch_review_restart(struct ms_call_history *history, pid_t tid, int signal);
int ms_arch_save_registers(pid_t tid, struct ms_saved_registers *ret);
/* Makes the thread execute the same system call instruction again, this time for @call. */
int ms_arch_repeat_syscall(pid_t tid, const struct ms_saved_registers *saved,
                           const struct ms_syscall *call);
/*
 * Puts the thread back at the end of the original call, with @result, whatever stop it is in now.
 */
int ms_arch_return_from_syscall(struct ms_call_history *history, pid_t tid,
                                const struct ms_saved_registers *saved, long result);

/*
 * Whether the kernel has yet to step the stopped thread over an instruction that hit a breakpoint.
 * Only PTRACE_SINGLESTEP lets that step happen, and raises no SIGTRAP then. Any other resumption
 * leaves the thread's breakpoints off for good.
 */
bool ms_arch_has_pending_step(pid_t tid);
/*
 * Returns the address of the instruction after the memory access at @pc in the stopped thread, or 0
 * if no breakpoint may be set there. Only for MS_WATCH_FIRES_EARLY.
 */
uint64_t ms_arch_after_access(pid_t tid, uint64_t pc);

/* Returns a saved return address without its signature. */
uint64_t ms_arch_strip_signature(uint64_t address);
/*
 * Returns where a frame that ends at @top keeps its caller's registers. The return address is
 * @return_depth below @top.
 */
struct ms_range ms_arch_save_area(uint64_t top, uint64_t return_depth);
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
 * Lists the addresses of the static variables that @code, loaded at @address, may read. @ret has
 * room for @size of them. Returns their number.
 */
size_t ms_arch_loaded_variables(const uint8_t *code, size_t size, uint64_t address, uint64_t *ret);
/* Whether @code, loaded at @address, holds a direct jump into [@start, @end). */
bool ms_arch_jumps_into(const uint8_t *code, size_t size, uint64_t address, uint64_t start,
                        uint64_t end);

enum ms_stub {
    MS_NO_STUB,
    MS_STUB_JUMP, /* calls nothing, as a PLT entry */
    MS_STUB_PERF_TRAMPOLINE,
    MS_STUB_SIGNAL_RETURN,
    MS_STUB_PROGRAM_START, /* its caller's program counter is 0 */
};

/*
 * If @regs are in one of the well-known stubs that have no unwind tables, makes them those of its
 * caller. Registers that a call does not preserve may stay marked as known.
 */
enum ms_stub ms_arch_leave_stub(struct ms_reader *code, struct ms_reader *stack,
                                struct ms_regs *regs);
