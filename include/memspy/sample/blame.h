/* Decides whether a thread is the one collecting garbage, where CPython says only that one is. */
#pragma once

#include "memspy/sample/subject.h"

/* Returns MS_STATE_IN_GC, MS_STATE_MAYBE_IN_GC or 0. */
unsigned ms_blame_collection(struct ms_watched_thread *thread,
                             const struct ms_python_activity *activity, const struct ms_regs *regs);
