/*
 * Builds a thread's whole native stack for sample/stack_copy.c. It unwinds, resumes from the next
 * anchor after a gap, and checks that no library in the stack has been replaced.
 */
#pragma once

#include "memspy/native/unwind.h"

/* What is known about one process's evaluation loop. A zeroed one with its address is ready. */
struct ms_evaluator {
    uint64_t address; /* 0 until it is learned, if no symbol gives it */
    bool described;
    struct ms_function_body body;
    uint64_t anchor_depth;   /* from an anchor to the top of its frame; 0 until learned */
    struct ms_map fragments; /* from the start of a fragment to whether it is the evaluator's */
};

struct ms_native_stack {
    ms_native_frames frames;
    bool wants_registers; /* the thread's other registers would have closed a gap */
    bool has_gap;
    bool truncated;
};

struct ms_native_query {
    struct ms_unwind_job job;
    const struct ms_regs *regs;
    struct ms_evaluator *evaluator;
    const uint64_t *anchors; /* innermost first */
    size_t anchor_count;
    bool has_python; /* frames */
    bool wants_evaluator_registers;
};

void ms_native_stack_read(struct ms_native_stack *stack, struct ms_unwinder *unwinder,
                          struct ms_native_query query);

/* Whether @frame is in the evaluator or a part split off from it. Uses no names. */
bool ms_evaluator_runs(struct ms_evaluator *evaluator, struct ms_modules *modules,
                       const struct ms_native_frame *frame);
