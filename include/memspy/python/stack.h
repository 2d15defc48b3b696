/*
 * A thread's Python frames. Reading is in two steps, so that the thread need wait only for the
 * first: walking follows and checks the pointers, and finishing turns them into lines.
 */
#pragma once

#include "memspy/python/code.h"
#include "memspy/python/states.h"

/* Deeper stacks keep their innermost frames and are marked as cut. */
#define MS_DEPTH_MAX 100000

struct ms_python_frame {
    uint64_t address;
    /* An address in the C frame of the evaluator that runs this frame, or 0 if unknown. */
    uint64_t anchor;
    struct ms_code *code; /* NULL for a shim */
    uint64_t code_address;
    int64_t position;
    int32_t bytecode_copy;
    bool in_generator;
    bool is_entry; /* the outermost of its activation */
    bool is_shim;  /* an entry frame that runs no code */
    int line;      /* these two once finished */
    int64_t offset;
};

/* A zeroed one is empty. Both lists are innermost first. */
struct ms_python_stack {
    MS_VEC(struct ms_python_frame) frames;
    MS_VEC(uint64_t) anchors; /* one per activation of the evaluator, also those without frames */
    bool truncated;
};

void ms_python_stack_clear(struct ms_python_stack *stack);
void ms_python_stack_free(struct ms_python_stack *stack);

/* Appends the chain of the thread state whose start is @record. Fails with MS_ERR_TORN. */
int ms_python_stack_walk(struct ms_python_stack *stack, struct ms_objects objects, uint64_t state,
                         const struct ms_record *record, struct ms_error *err);
/* These append frames that no thread is running: one, or the one at @address and its callers up to
 * @end. */
int ms_python_stack_add_frame(struct ms_python_stack *stack, struct ms_objects objects,
                              uint64_t frame, struct ms_error *err);
int ms_python_stack_add_chain(struct ms_python_stack *stack, struct ms_objects objects,
                              uint64_t address, uint64_t end, struct ms_error *err);
/* Puts the chains of several interpreters in the order that they have on the one C stack. */
void ms_python_stack_interleave(struct ms_python_stack *stack);
/* Looks up each frame's code, while the thread still cannot move. */
int ms_python_stack_identify(struct ms_python_stack *stack, struct ms_code_cache *cache,
                             struct ms_objects objects, struct ms_error *err);
/* Sets the lines, and drops the frames that Python itself would not show. */
int ms_python_stack_finish(struct ms_python_stack *stack, struct ms_code_cache *cache,
                           struct ms_objects objects, struct ms_error *err);
