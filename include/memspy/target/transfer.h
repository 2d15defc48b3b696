/*
 * System calls that move data, and that return early with a part of it if a signal is pending.
 * cut_call.c asks which of those a stop has cut short, and which call would move the rest.
 */
#pragma once

#include "memspy/target/arch.h"

/*
 * Returns the result up to which @call, which the thread @tid has just ended, would have gone on
 * but for a signal. That is 0 for a call that may return less at any time, as a read from a pipe
 * does.
 */
uint64_t ms_transfer_goal(pid_t tid, const struct ms_syscall *call);
/* Makes the call that moves the next part after @call's result. Returns false if nothing is left.
 */
bool ms_transfer_rest(pid_t tid, const struct ms_syscall *call, uint64_t goal,
                      struct ms_syscall *ret);
/* Whether @call consumes nothing, so that it has to start again instead of going on. */
bool ms_transfer_only_peeks(const struct ms_syscall *call);
