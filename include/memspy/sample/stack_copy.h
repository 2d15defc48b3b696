/*
 * Reads one thread's stacks in two steps: a brief copy while it cannot move, and the decoding once
 * it runs again. The sampler, --memory and dump/ all read stacks through this.
 */
#pragma once

#include "memspy/sample/pair.h"
#include "memspy/sample/sampled_process.h"

/* Buffers for one reading at a time. */
struct ms_stack_copy {
    struct ms_read_cache cache;
    struct ms_read_cache afterwards; /* for what is read once the thread runs again */
    struct ms_python_stack python;
    struct ms_python_activity activity;
    struct ms_native_stack native;
    struct ms_unwinder *unwinder; /* NULL for Python frames only */
    struct ms_pairer pairer;
    struct ms_regs regs;
    uint64_t fingerprint;  /* of the Python frames, their positions and the GIL; 0 if torn */
    uint64_t site;         /* the same of the innermost frame alone */
    bool is_moving;        /* set before decoding, if the C stack cannot be relied on */
    bool is_unwound;       /* already, during the stop */
    bool needs_map;        /* the stack is in memory that the map lacks */
    uint64_t gil_switches; /* of the GIL that it holds */
    bool is_in_epoll;
    struct ms_moving_stack *moving; /* as in struct ms_thread_query */
    bool marks_pauses;
    bool keeps_wait_context;
    struct ms_wait_context wait_context; /* without its places */
};

void ms_stack_copy_init(struct ms_stack_copy *copy, bool unwinds);
void ms_stack_copy_deinit(struct ms_stack_copy *copy);

/* The copy and the decoding both fail with MS_ERR_TORN, and the thread may then be read again. */
int ms_stack_copy_take(struct ms_stack_copy *copy, struct ms_sampled_thread *thread,
                       const struct ms_regs *regs, const struct ms_syscall *call, bool may_move,
                       struct ms_error *err);
int ms_stack_copy_decode(struct ms_stack_copy *copy, struct ms_sampled_thread *thread,
                         struct ms_reading *ret, struct ms_error *err);
/*
 * Between the copy and the end of its stop: unwinds now, so that libunwind-ptrace can go on where
 * the unwind tables or the copy end. This makes the pause longer, and is only for dumps.
 */
int ms_stack_copy_unwind_in_stop(struct ms_stack_copy *copy, struct ms_sampled_thread *thread,
                                 struct ms_error *err);
/* Call after every copy, once the thread runs again, so that the next one reads the right pages at
 * once. */
void ms_stack_copy_learn(struct ms_stack_copy *copy, struct ms_sampled_thread *thread);
