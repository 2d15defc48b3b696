/*
 * Merges a thread's Python and native stacks for stack_copy.c. It goes by addresses or registers,
 * never by names or by counting frames.
 */
#pragma once

#include "memspy/native/stack.h"
#include "memspy/python/stack.h"
#include "memspy/sample/trace.h"

struct ms_pairing {
    const struct ms_python_stack *python;
    const struct ms_native_stack *native; /* NULL for Python frames only */
    struct ms_reader *stack;
    struct ms_modules *modules;
    struct ms_evaluator *evaluator;
    struct ms_range interpreter_code;
    bool frames_are_objects; /* up to 3.10, each held by the activation that runs it */
};

/* Buffers kept from sample to sample. A zeroed one is ready. */
struct ms_pairer {
    MS_VEC(size_t) owners; /* for each Python frame, the index of a native one */
    MS_VEC(unsigned) roles;
    MS_VEC(struct ms_entry) entries;
    struct ms_map by_address;
};

struct ms_trace *ms_pair(struct ms_pairer *pairer, const struct ms_pairing *pairing);
void ms_pairer_free(struct ms_pairer *pairer);
