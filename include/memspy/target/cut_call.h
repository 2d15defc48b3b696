/*
 * Undoes what tracing did to a system call. To a call, an interrupt looks like a signal, and so
 * does a signal that the thread ignores, once it is traced. The tracer brings each such stop here
 * before anyone else sees it. Only registers are written, never memory.
 */
#pragma once

#include "memspy/target/arch.h"

/* A call that returned a part of its data, and whose thread is moving the rest under ptrace. */
struct ms_cut_call {
    struct ms_saved_registers registers; /* as the call left them */
    struct ms_syscall call;              /* its result is the sum so far */
    bool is_in_kernel;                   /* between the two stops of a further call */
    unsigned fruitless_calls;            /* in a row */
};

/* For a call that failed with EINTR: has the kernel start it again, unless a handler runs first. */
void ms_cut_call_restart(pid_t tid, const struct ms_syscall *call);

/* If @call was cut short, resumes the thread to move the rest, and returns true. */
bool ms_cut_call_begin(struct ms_cut_call *cut, pid_t tid, const struct ms_syscall *call);
/*
 * For each later stop of that thread, of which @now is the call. Returns true if it has resumed the
 * thread, and false if the call is complete.
 */
bool ms_cut_call_continue(struct ms_cut_call *cut, pid_t tid, const struct ms_syscall *now,
                          bool is_syscall_stop);
/* At any stop: gives the thread its registers back, with the sum as the call's result. */
void ms_cut_call_end(const struct ms_cut_call *cut, pid_t tid);
