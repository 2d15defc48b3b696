/*
 * Finds the caller of a function that is about to return, for unwind.c. On aarch64, GCC's tables
 * still go by the frame pointer after the epilogue has restored that, and so give a wrong caller.
 * libffi's table is wrong at the end of a call too.
 */
#pragma once

#include "memspy/target/arch.h"

/*
 * If the interrupted @regs are between that restore and the release of the frame, runs the rest of
 * the epilogue on them, which makes them the caller's.
 */
bool ms_leave_epilogue(struct ms_reader *code, struct ms_reader *stack, struct ms_regs *regs);
/* The same for ffi_call_SYSV, if the row of its table that has @regs starts at @row and is its
 * last. */
bool ms_leave_libffi_call(struct ms_reader *code, struct ms_reader *stack, uint64_t row,
                          struct ms_regs *regs);
