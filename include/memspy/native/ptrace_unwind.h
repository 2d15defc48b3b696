/*
 * Continues an unwind with libunwind-ptrace's own context, on a thread that is in a ptrace stop.
 * It reads memory that the copy of the stack lacks, and guesses a caller where there is no unwind
 * table. unwind.c calls it for `dump --native`, on the thread that is the tracer.
 */
#pragma once

#include <libunwind.h>

#include "memspy/target/arch.h"

struct ms_ptrace_unwinder;

/* An accessor for both unwinders: neither reads the tables that a JIT registers with libunwind. */
int ms_unwind_no_dynamic_info(unw_addr_space_t space, unw_word_t *address, void *argument);

/* The thread @tid must stay stopped until the result is destroyed. */
struct ms_ptrace_unwinder *ms_ptrace_unwinder_create(pid_t tid);
void ms_ptrace_unwinder_destroy(struct ms_ptrace_unwinder *unwinder);

bool ms_ptrace_read_word(struct ms_ptrace_unwinder *unwinder, uint64_t address, uint64_t *ret);
/*
 * Guesses the registers of the caller of @frame, mostly from the frame pointer. Code that uses that
 * register for something else makes the guess fail, skip frames, or be wrong.
 */
bool ms_ptrace_guess_caller(struct ms_ptrace_unwinder *unwinder, const struct ms_regs *frame,
                            struct ms_regs *ret);
