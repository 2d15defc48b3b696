/*
 * Decides whether a thread is the one collecting garbage, where CPython records only that some
 * thread is. stack_copy.c calls it for each sample.
 */
#pragma once

#include "memspy/sample/sampled_process.h"

/* Returns MS_STATE_IN_GC, MS_STATE_MAYBE_IN_GC or 0. */
unsigned ms_find_gc_thread(struct ms_sampled_thread *thread,
                           const struct ms_python_activity *activity, const struct ms_regs *regs);
