/*
 * Implements the parts of arch.h that are about stopped threads, for aarch64. Before a stop, this
 * kernel forgets which system call the thread is in, and has already decided whether to restart it.
 * So the call is found from the code around the program counter, and restarted by moving that.
 */
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "memspy/base/alloc.h"
#include "memspy/target/arch.h"
#include "memspy/target/status.h"

/* PTRACE_GET_SYSCALL_INFO and one of its answers, from Linux 5.3, which older headers lack. */
#define GET_SYSCALL_INFO 0x420e
#define SYSCALL_INFO_SECCOMP 3
#define NUMBER_REGISTER 8
/* Every call's number is below this, so a larger x8 saves a look at the code. */
#define NUMBER_LIMIT 1024
/* In a system call stop, the kernel shows 0 in this register on entry and 1 on exit. */
#define DIRECTION_REGISTER 7
/* The bit of PSTATE that is set while a single step is due. */
#define PSTATE_STEP (UINT64_C(1) << 21)
/* A signal frame is no larger, unless AT_MINSIGSTKSZ says so. */
#define SIGNAL_FRAME_SIZE UINT64_C(5120)
/* A stack pointer within this many bytes above an earlier one is on the same stack. */
#define SAME_STACK_DISTANCE (UINT64_C(1) << 20)

static int transfer(int request, pid_t tid, long set, void *data, size_t size)
{
    return (int)ptrace(request, tid, set, &(struct iovec){data, size});
}

static int get_registers(pid_t tid, struct user_regs_struct *ret)
{
    return transfer(PTRACE_GETREGSET, tid, NT_PRSTATUS, ret, sizeof(*ret));
}

static int set_registers(pid_t tid, struct user_regs_struct user)
{
    return transfer(PTRACE_SETREGSET, tid, NT_PRSTATUS, &user, sizeof(user));
}

static int set_kernel_call(pid_t tid, int number)
{
    return transfer(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, &number, sizeof(number));
}

/* Returns the instruction at @address of a stopped thread, or 0, which is none. */
static uint32_t instruction_at(pid_t tid, uint64_t address)
{
    errno = 0;
    uint64_t pair = (uint64_t)ptrace(PTRACE_PEEKTEXT, tid, address & -sizeof(pair), NULL);
    return errno ? 0 : (uint32_t)(pair >> address % sizeof(pair) * 8);
}

static struct ms_syscall call_in(const struct ms_regs *regs, long result)
{
    struct ms_syscall call = {.number = (long)regs->value[NUMBER_REGISTER], .result = result};
    memcpy(call.arguments, regs->value, sizeof(call.arguments));
    return call;
}

/* The kernel has put the thread back on its svc. It is shown after that, as /proc shows it. */
static void describe_rewound_call(struct ms_regs *regs, struct ms_syscall *call)
{
    *call = call_in(regs, -MS_ERESTARTSYS);
    regs->value[MS_REG_PC] += MS_INSTRUCTION_SIZE;
}

void ms_arch_find_call(struct ms_reader *reader, struct ms_regs *regs, struct ms_syscall *call)
{
    uint32_t code[2];
    if (!regs->known || regs->value[NUMBER_REGISTER] >= NUMBER_LIMIT ||
        !ms_peek(reader, regs->value[MS_REG_PC] - MS_INSTRUCTION_SIZE, code, sizeof(code)))
        return;
    if (code[1] == MS_SVC_INSTRUCTION) {
        describe_rewound_call(regs, call);
    } else if (code[0] == MS_SVC_INSTRUCTION) {
        *call = call_in(regs, (long)regs->value[0]);
        /* The result has replaced this argument. */
        call->arguments[0] = UINT64_MAX;
    }
}

/*
 * The result has replaced the first argument in x0. The kernel has a copy, which it shows at a
 * seccomp stop, so the stop is labelled as one for a moment. /proc would show it only once the
 * call's number was set again, and on recent kernels that overwrites the copy.
 */
static bool read_first_argument(pid_t tid, struct ms_syscall *call)
{
    struct {
        uint8_t kind;
        uint64_t pc, sp, number, arguments[6];
    } shown = {0};
    siginfo_t real;
    if (ptrace(PTRACE_GETSIGINFO, tid, NULL, &real) < 0)
        return false;
    siginfo_t labelled = real;
    labelled.si_code = SIGTRAP | PTRACE_EVENT_SECCOMP << 8;
    ptrace(PTRACE_SETSIGINFO, tid, NULL, &labelled);
    ptrace(GET_SYSCALL_INFO, tid, sizeof(shown), &shown);
    ptrace(PTRACE_SETSIGINFO, tid, NULL, &real);
    call->arguments[0] = shown.arguments[0];
    return shown.kind == SYSCALL_INFO_SECCOMP;
}

static void describe_ended_call(pid_t tid, const struct ms_regs *regs, struct ms_syscall *call)
{
    int kernel_call = MS_NO_SYSCALL;
    transfer(PTRACE_GETREGSET, tid, NT_ARM_SYSTEM_CALL, &kernel_call, sizeof(kernel_call));
    bool is_entry = kernel_call != MS_NO_SYSCALL && !regs->value[DIRECTION_REGISTER];
    *call = call_in(regs, is_entry ? -ENOSYS : (long)regs->value[0]);
    if (!is_entry && !read_first_argument(tid, call))
        call->number = MS_NO_SYSCALL;
}

int ms_arch_read_stopped(pid_t tid, struct ms_regs *regs, struct ms_syscall *call)
{
    struct user_regs_struct user;
    if (get_registers(tid, &user) < 0)
        return -1;
    ms_arch_decode_registers(&user, regs, call);
    transfer(PTRACE_GETREGSET, tid, NT_ARM_TLS, &regs->thread_pointer,
             sizeof(regs->thread_pointer));
    if (user.regs[NUMBER_REGISTER] >= NUMBER_LIMIT)
        return 0;
    if (instruction_at(tid, user.pc) == MS_SVC_INSTRUCTION)
        describe_rewound_call(regs, call);
    else if (instruction_at(tid, user.pc - MS_INSTRUCTION_SIZE) == MS_SVC_INSTRUCTION)
        describe_ended_call(tid, regs, call);
    return 0;
}

/* No kernel promises to show that copy, so it is tried on a child that stops itself. */
bool ms_arch_can_read_cut_calls(void)
{
    static atomic_int verdict; /* 1 or -1, once it is known */
    pid_t child = verdict ? -1 : fork();
    if (child == 0)
        _exit(prctl(PR_SET_PDEATHSIG, SIGKILL) < 0 || ptrace(PTRACE_TRACEME, 0, NULL, NULL) < 0 ||
              kill(getpid(), SIGSTOP) < 0);
    if (child < 0)
        return verdict > 0;

    int status = 0;
    struct ms_regs regs;
    struct ms_syscall call;
    TEMP_FAILURE_RETRY(waitpid(child, &status, 0));
    bool is_read = WIFSTOPPED(status) && ms_arch_read_stopped(child, &regs, &call) == 0;
    verdict = is_read && call.number == SYS_kill && call.arguments[0] == (uint64_t)child ? 1 : -1;
    if (WIFSTOPPED(status) && kill(child, SIGKILL) == 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return verdict > 0;
}

static uint64_t blocked_caught_signals(pid_t tid)
{
    struct ms_status status;
    return ms_status_read(tid, &status) == 0 ? status.blocked_signals & status.caught_signals : 0;
}

void ms_arch_note_seize(struct ms_call_history *history, pid_t tid)
{
    *history = (struct ms_call_history){.blocked_at_seize = blocked_caught_signals(tid)};
}

/* Whether the frame of a handler that has returned to exactly @regs lies below the stack pointer.
 */
static bool has_signal_frame(pid_t tid, const struct ms_regs *regs)
{
    size_t size = MS_MAX(getauxval(AT_MINSIGSTKSZ), SIGNAL_FRAME_SIZE) & -MS_STACK_ALIGNMENT;
    uint64_t start = (regs->value[MS_REG_SP] & -MS_STACK_ALIGNMENT) - size;
    ms_autofree uint8_t *bytes = ms_alloc(size);
    struct iovec remote = {(void *)start, size}; /* NOLINT(performance-no-int-to-ptr) */
    /* The frame ends with a copy of x29 and x30, which almost any later call overwrites. */
    const size_t record_size = 2 * sizeof(uint64_t);
    return process_vm_readv(tid, &(struct iovec){bytes, size}, 1, &remote, 1, 0) == (ssize_t)size &&
           memcmp(bytes + size - record_size, &regs->value[MS_REG_FP], record_size) == 0 &&
           memmem(bytes, size, regs->value, sizeof(regs->value));
}

static bool is_same_end(struct ms_call_end one, struct ms_call_end other)
{
    return one.pc == other.pc && one.sp == other.sp && one.result == other.result;
}

/*
 * A thread that returns from a handler has the registers with which its call ended, but the
 * kernel's copy of the first argument is gone. A handler on an alternate stack leaves no frame to
 * find. Either its signal was seen then, or it was running at the seize, with that signal blocked.
 */
static bool follows_handler(const struct ms_call_history *history, pid_t tid,
                            const struct ms_regs *regs, struct ms_call_end end)
{
    if (is_same_end(history->interrupted, end))
        return history->interrupted.first_argument != end.first_argument;
    return has_signal_frame(tid, regs) ||
           (history->blocked_at_seize && history->blocked_at_seize & ~blocked_caught_signals(tid));
}

/* What a handler leaves as the first argument is often an address. */
static bool lacks_descriptor(const struct ms_syscall *call)
{
    int operand = ms_syscall_form(call).operand;
    return (operand == MS_ON_INPUT || operand == MS_ON_OUTPUT || operand == MS_ON_EPOLL) &&
           call->arguments[0] > INT32_MAX;
}

void ms_arch_note_stop(struct ms_call_history *history, pid_t tid, const struct ms_regs *regs,
                       bool is_signalled, struct ms_syscall *call)
{
    struct ms_call_end end = {.pc = regs->value[MS_REG_PC],
                              .sp = regs->value[MS_REG_SP],
                              .first_argument = call->arguments[0],
                              .result = call->result};
    bool may_be_cut = call->number != MS_NO_SYSCALL && (end.result == -EINTR || end.result > 0);
    bool is_stale = may_be_cut && (lacks_descriptor(call) || is_same_end(history->finished, end) ||
                                   follows_handler(history, tid, regs, end));
    if (is_stale)
        call->number = MS_NO_SYSCALL;
    else if (may_be_cut && is_signalled)
        history->interrupted = end;
    else if (end.sp - history->interrupted.sp < SAME_STACK_DISTANCE)
        history->interrupted = (struct ms_call_end){0};
    history->blocked_at_seize = 0;
    history->finished = (struct ms_call_end){0};
}

/* Sets the registers with no call in the kernel, which then neither restarts nor enters one. */
static int set_registers_outside_call(pid_t tid, struct user_regs_struct user)
{
    return set_kernel_call(tid, MS_NO_SYSCALL) ?: set_registers(tid, user);
}

int ms_arch_save_registers(pid_t tid, struct ms_saved_registers *ret)
{
    return get_registers(tid, &ret->user);
}

int ms_arch_repeat_syscall(pid_t tid, const struct ms_saved_registers *saved,
                           const struct ms_syscall *call)
{
    struct user_regs_struct user = saved->user;
    user.pc -= MS_INSTRUCTION_SIZE;
    user.regs[NUMBER_REGISTER] = (uint64_t)call->number;
    memcpy(user.regs, call->arguments, sizeof(call->arguments));
    return set_registers_outside_call(tid, user);
}

int ms_arch_return_from_syscall(struct ms_call_history *history, pid_t tid,
                                const struct ms_saved_registers *saved, long result)
{
    struct user_regs_struct user = saved->user;
    user.regs[0] = (uint64_t)result;
    history->finished = (struct ms_call_end){.pc = user.pc, .sp = user.sp, .result = result};
    return set_registers_outside_call(tid, user);
}

int ms_arch_restart_syscall(struct ms_call_history *history, pid_t tid,
                            const struct ms_syscall *call)
{
    struct ms_saved_registers saved;
    if (ms_arch_save_registers(tid, &saved) < 0)
        return -1;
    history->restarted = (struct ms_call_end){.pc = saved.user.pc,
                                              .sp = saved.user.sp,
                                              .first_argument = call->arguments[0],
                                              .result = call->result};
    return ms_arch_repeat_syscall(tid, &saved, call);
}

static bool handler_is_due(pid_t tid, int signal)
{
    struct ms_status status;
    if (ms_status_read(tid, &status) < 0)
        return false;
    uint64_t pending = status.pending_signals | status.own_pending_signals;
    uint64_t passed_on = signal ? UINT64_C(1) << (signal - 1) : 0;
    return ((pending & ~status.blocked_signals) | passed_on) & status.caught_signals;
}

/* A signal that came during the stop has to end the call, or a wait would outlast its handler. */
void ms_arch_review_restart(struct ms_call_history *history, pid_t tid, int signal)
{
    struct ms_call_end end = history->restarted;
    struct ms_saved_registers saved;
    struct user_regs_struct *user = &saved.user;
    if (!end.pc || ms_arch_save_registers(tid, &saved) < 0)
        return;
    bool is_still_there = user->pc + MS_INSTRUCTION_SIZE == end.pc && user->sp == end.sp &&
                          user->regs[0] == end.first_argument;
    if (is_still_there && !handler_is_due(tid, signal))
        return;
    history->restarted = (struct ms_call_end){0};
    if (!is_still_there)
        return;
    user->pc = end.pc;
    ms_arch_return_from_syscall(history, tid, &saved, end.result);
    history->interrupted = end;
}

/*
 * An interrupt can come between the stepped instruction and its exception, with the bit in PSTATE
 * already clear. The kernel accepts a write of that bit only for a thread that it is stepping. A
 * step over an svc would raise SIGTRAP.
 */
bool ms_arch_has_pending_step(pid_t tid)
{
    struct user_regs_struct user;
    if (get_registers(tid, &user) < 0 || instruction_at(tid, user.pc) == MS_SVC_INSTRUCTION)
        return false;
    if (user.pstate & PSTATE_STEP)
        return true;
    user.pstate |= PSTATE_STEP;
    return instruction_at(tid, user.pc - MS_INSTRUCTION_SIZE) != MS_SVC_INSTRUCTION &&
           set_registers(tid, user) == 0 && get_registers(tid, &user) == 0 &&
           user.pstate & PSTATE_STEP;
}

uint64_t ms_arch_after_access(pid_t tid, uint64_t pc)
{
    uint32_t next = instruction_at(tid, pc + MS_INSTRUCTION_SIZE);
    return next && next != MS_SVC_INSTRUCTION ? pc + MS_INSTRUCTION_SIZE : 0;
}
