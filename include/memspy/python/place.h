/* Where a Python frame stood, kept for a second look at it. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "memspy/base/vec.h"

struct ms_function;
struct ms_objects;
struct ms_python_stack;

struct ms_place {
    struct ms_function *function; /* shared */
    uint64_t frame;               /* 0 for compiled code */
    int64_t position;             /* as the frame has it */
    int64_t offset;               /* in the bytecode */
    int line;
};

/* Outermost first. */
typedef MS_VEC(struct ms_place) ms_places;

/* Appends the frames of a finished @stack. */
void ms_places_add_stack(ms_places *places, const struct ms_python_stack *stack);
void ms_places_add(ms_places *places, struct ms_place place);
/* Whether every frame still stands where it did. It takes one read. */
bool ms_places_hold(const ms_places *places, struct ms_objects objects);
void ms_places_free(ms_places *places);
