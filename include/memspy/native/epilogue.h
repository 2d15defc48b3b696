/*
 * Finds the caller of a function that is about to return, for unwind.c. On aarch64, GCC's tables
 * still go by the frame pointer after the epilogue has restored that, and so give a wrong caller.
 */
#pragma once

#include "memspy/target/arch.h"

/*
 * If the interrupted @regs are between that restore and the release of the frame, runs the rest of
 * the epilogue on them, which makes them the caller's.
 */
bool ms_leave_epilogue(struct ms_reader *code, struct ms_reader *stack, struct ms_regs *regs);
