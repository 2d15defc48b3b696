#include "memspy/target/cut_call.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "memspy/target/transfer.h"

/*
 * The most consecutive follow-up calls that may transfer nothing. It is large because each ignored
 * signal causes one, and finite because a driver that always answers EINTR must not hold the
 * thread.
 */
#define FRUITLESS_CALLS_MAX 100000

bool ms_cut_call_is_likely(pid_t tid, const struct ms_syscall *call)
{
    return call->number != MS_NO_SYSCALL &&
           (call->result == -EINTR || (uint64_t)call->result < ms_transfer_goal(tid, call));
}

void ms_cut_call_restart(struct ms_cut_call *cut, pid_t tid, const struct ms_syscall *call)
{
    /* close has given up its descriptor even if it failed, and the number may be in use again. */
    if (call->number != SYS_close)
        ms_arch_restart_syscall(&cut->history, tid, call);
}

static bool run_to_next_stop(pid_t tid)
{
    return ptrace(PTRACE_SYSCALL, tid, NULL, NULL) == 0;
}

static bool call_for_rest(struct ms_cut_call *cut, pid_t tid)
{
    struct ms_syscall rest;
    return ms_transfer_rest(tid, &cut->call, cut->goal, &rest) &&
           ms_arch_repeat_syscall(tid, &cut->registers, &rest) == 0 && run_to_next_stop(tid);
}

bool ms_cut_call_begin(struct ms_cut_call *cut, pid_t tid, const struct ms_syscall *call)
{
    uint64_t goal = ms_transfer_goal(tid, call);
    if (!goal || (uint64_t)call->result >= goal)
        return false;
    if (ms_transfer_only_peeks(call)) {
        ms_cut_call_restart(cut, tid, call);
        return false;
    }
    *cut = (struct ms_cut_call){.history = cut->history, .call = *call, .goal = goal};
    return ms_arch_save_registers(tid, &cut->registers) == 0 && call_for_rest(cut, tid);
}

bool ms_cut_call_continue(struct ms_cut_call *cut, pid_t tid, const struct ms_syscall *now,
                          bool is_syscall_stop)
{
    bool has_returned = is_syscall_stop && cut->is_in_kernel;
    cut->is_in_kernel = is_syscall_stop && !has_returned;
    if (!has_returned)
        return run_to_next_stop(tid);

    /* An error or the end of the file would have ended the whole call with this count too. */
    if (now->result <= 0 && !ms_syscall_was_blocked(now))
        return false;
    cut->call.result += now->result > 0 ? now->result : 0;
    cut->fruitless_calls = now->result > 0 ? 0 : cut->fruitless_calls + 1;
    return cut->fruitless_calls < FRUITLESS_CALLS_MAX && call_for_rest(cut, tid);
}

void ms_cut_call_end(struct ms_cut_call *cut, pid_t tid)
{
    ms_arch_return_from_syscall(&cut->history, tid, &cut->registers, cut->call.result);
}
