/*
 * Unwinds a native stack with libunwind, from a copy of the stack so that the thread need not wait.
 * It follows unwind tables, or what derived_frames.h derives in their place, and ends where they
 * do, unless the thread is in a stop. stack.c calls it for samples, and memory/ to find the caller
 * of realloc.
 */
#pragma once

#include "memspy/native/modules.h"
#include "memspy/target/arch.h"

enum ms_native_kind {
    MS_NATIVE_CALL,
    MS_NATIVE_TRAMPOLINE,
    MS_NATIVE_RECOVERED, /* the evaluator, found from an anchor; where in it is unknown */
    MS_NATIVE_GAP,       /* stands for frames that could not be unwound */
};

struct ms_native_frame {
    enum ms_native_kind kind;
    uint64_t pc;           /* inside the call instruction, for a caller */
    struct ms_range stack; /* the bytes of the frame; empty if the unwind ended here */
    struct ms_module *module;
    struct ms_range function;
    bool in_fragment;
    bool is_guessed;      /* it was reached through a guess, and no anchor has confirmed that */
    uint16_t saved_known; /* a bit for each of these; 0 unless they were asked for */
    uint64_t saved[MS_CALLEE_SAVED_COUNT];
};

/* Innermost first. */
typedef MS_VEC(struct ms_native_frame) ms_native_frames;

enum ms_unwind_end {
    MS_UNWIND_COMPLETE,
    MS_UNWIND_LOST,
    MS_UNWIND_UNKNOWN_CODE, /* an address in no known mapping */
    MS_UNWIND_NEEDS_REGISTER,
    MS_UNWIND_TOO_DEEP,
};

struct ms_unwind_job {
    struct ms_modules *modules;
    struct ms_reader *stack;
    struct ms_range registers_in; /* the function, if any, whose saved registers are wanted */
};

struct ms_unwinder;

struct ms_unwinder *ms_unwinder_create(void);
void ms_unwinder_destroy(struct ms_unwinder *unwinder);

/* Builds the tables that modules lack, which is too slow to do while a thread waits. */
void ms_unwinder_prepare(struct ms_unwinder *unwinder, struct ms_modules *modules);

/* Between these two, unwinds are of the thread @tid, which the caller has in a ptrace stop. */
void ms_unwinder_enter_stop(struct ms_unwinder *unwinder, pid_t tid);
void ms_unwinder_leave_stop(struct ms_unwinder *unwinder);

/*
 * Appends to @frames, from the frame that @regs are in. In a stop it guesses where the tables end,
 * and puts a gap before each caller that it has guessed.
 */
enum ms_unwind_end ms_unwind(struct ms_unwinder *unwinder, struct ms_unwind_job job,
                             const struct ms_regs *regs, ms_native_frames *frames);

/* A function once its prologue has run. */
struct ms_function_body {
    struct ms_range function;
    uint64_t pc;
    /* How far these lie below the caller's stack pointer. Of the first two, at most one is not 0.
     */
    uint64_t frame_size;
    uint64_t frame_pointer_depth;
    uint64_t return_depth; /* where the return address is saved */
};

bool ms_unwind_describe(struct ms_unwinder *unwinder, struct ms_modules *modules, uint64_t function,
                        struct ms_function_body *ret);
