/*
 * Repairs a system call that tracing has cut short. To a call, PTRACE_INTERRUPT looks like a
 * signal, and so does a signal that the thread ignores, once it is traced. tracee.c brings each
 * such stop here before it is reported. Only registers are written, never memory.
 */
#pragma once

#include "memspy/target/arch.h"

/* A call that returned a short count, and whose thread is transferring the rest under ptrace. */
struct ms_cut_call {
    struct ms_call_history history;      /* of the thread, which outlasts the call */
    struct ms_saved_registers registers; /* as the call left them */
    struct ms_syscall call;              /* its result is the sum so far */
    uint64_t goal;                       /* the result at which the call is complete */
    bool is_in_kernel;                   /* between the entry and exit stops of a follow-up call */
    unsigned fruitless_calls;            /* consecutive follow-up calls that transferred nothing */
};

/* Whether @call, which @tid has just ended, has a result that a signal would cause. */
bool ms_cut_call_is_likely(pid_t tid, const struct ms_syscall *call);
/* Makes the kernel restart a call that failed with EINTR, unless a signal handler runs first. */
void ms_cut_call_restart(struct ms_cut_call *cut, pid_t tid, const struct ms_syscall *call);

/* If @call was cut short, resumes the thread to move the rest, and returns true. */
bool ms_cut_call_begin(struct ms_cut_call *cut, pid_t tid, const struct ms_syscall *call);
/*
 * Handles each later stop of that thread; @now is its call at that stop. Returns true if it has
 * resumed the thread, and false if the original call is complete.
 */
bool ms_cut_call_continue(struct ms_cut_call *cut, pid_t tid, const struct ms_syscall *now,
                          bool is_syscall_stop);
/* Restores the thread's registers, with the total count as the call's result. Works at any stop. */
void ms_cut_call_end(struct ms_cut_call *cut, pid_t tid);
