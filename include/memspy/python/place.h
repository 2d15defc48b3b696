/*
 * Records where Python frames were, so that dump/ can show them and later check that they have not
 * moved.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "memspy/base/vec.h"

struct ms_function;
struct ms_objects;
struct ms_python_stack;

struct ms_place {
    struct ms_function *function; /* a counted reference */
    uint64_t frame;               /* 0 for compiled code */
    int64_t position;             /* the frame's raw instruction pointer or position */
    int64_t offset;               /* in bytes of bytecode */
    int line;
};

/* Outermost first. */
typedef MS_VEC(struct ms_place) ms_places;

/* Appends the frames of @stack, which ms_python_stack_finish must have processed. */
void ms_places_add_stack(ms_places *places, const struct ms_python_stack *stack);
void ms_places_add(ms_places *places, struct ms_place place);
/* Whether every frame is still at the same instruction. It takes one read. */
bool ms_places_are_unchanged(const ms_places *places, struct ms_objects objects);
/* Whether @place is in such a function, as for ms_function_is. */
bool ms_place_is(const struct ms_place *place, const char *name, const char *file);
/* Returns the innermost of @places that is, or NULL. */
const struct ms_place *ms_places_find(const ms_places *places, const char *name, const char *file);
void ms_places_free(ms_places *places);
