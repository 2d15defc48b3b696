/*
 * Reads a thread's Python frames, for thread.c, sample/, memory/ and dump/. There are two steps, so
 * that the thread need only be stopped for the first: walking follows and checks the pointers, and
 * finishing turns them into lines. An "activation" is one C call of the evaluator.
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
    int line;      /* set, like @offset, by ms_python_stack_finish */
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

/* Appends the frames of the thread state at @state, copied in @record. Fails with MS_ERR_TORN. */
int ms_python_stack_walk(struct ms_python_stack *stack, struct ms_objects objects, uint64_t state,
                         const struct ms_record *record, struct ms_error *err);
/* Appends one frame that no thread is running. */
int ms_python_stack_add_frame(struct ms_python_stack *stack, struct ms_objects objects,
                              uint64_t frame, struct ms_error *err);
/* Appends the frame at @address and its callers, stopping before @end. */
int ms_python_stack_add_chain(struct ms_python_stack *stack, struct ms_objects objects,
                              uint64_t address, uint64_t end, struct ms_error *err);
/* Puts the chains of several interpreters in the order that they have on the one C stack. */
void ms_python_stack_interleave(struct ms_python_stack *stack);
/* Looks up each frame's code object. Call this while the thread is still stopped. */
int ms_python_stack_identify(struct ms_python_stack *stack, struct ms_code_cache *cache,
                             struct ms_objects objects, struct ms_error *err);
/* Sets the lines, and drops the frames that Python itself would not show. */
int ms_python_stack_finish(struct ms_python_stack *stack, struct ms_code_cache *cache,
                           struct ms_objects objects, struct ms_error *err);
