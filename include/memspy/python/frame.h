/*
 * Reads the slots of a frame: its variables, and after them its value stack. For dump/, heap/ and
 * the readers of coroutines and locks.
 */
#pragma once

#include "memspy/python/container.h"

/* Returns the object in @slot, or 0. From 3.14 a slot may be tagged, or hold an integer. */
static inline uint64_t ms_untagged(uint64_t slot)
{
    const uint64_t tags = 3;
    return (slot & tags) == tags ? 0 : slot & ~tags;
}

uint64_t ms_frame_code(struct ms_objects objects, uint64_t frame);
uint64_t ms_frame_slot(struct ms_objects objects, uint64_t frame, uint64_t number);
/* Returns the str that names variable @number of @code, or 0. */
uint64_t ms_local_name(struct ms_objects objects, uint64_t code, uint64_t number);

/* The number of slots for variables. Like the counts below, it starts from the first slot. */
uint64_t ms_frame_local_count(struct ms_objects objects, uint64_t frame);
/* The number of all slots, with the whole value stack. */
uint64_t ms_frame_slot_count(struct ms_objects objects, uint64_t frame);
uint64_t ms_code_slot_count(struct ms_objects objects, uint64_t code);
/* The slots recorded as in use; just the variables for a running frame that has no record. */
uint64_t ms_frame_recorded_slots(struct ms_objects objects, uint64_t frame);
/* The slots kept in use by the `with` and `try` blocks around the instruction at byte @offset. */
uint64_t ms_frame_guarded_slots(struct ms_objects objects, uint64_t frame, int64_t offset);

/* Replaces the contents of @ret with the variables that are set, each taken out of its cell. */
void ms_frame_variables(struct ms_object_reader *object_reader, uint64_t frame, ms_dict_items *ret);
uint64_t ms_frame_variable(struct ms_object_reader *object_reader, uint64_t frame,
                           const char *name);
/* Returns the value of the variable @name in the closure of @function, or 0. */
uint64_t ms_closure_variable(struct ms_object_reader *object_reader, uint64_t function,
                             const char *name);

/* Whether the code of @frame uses @name, as an attribute or a global. */
bool ms_frame_uses_name(struct ms_objects objects, uint64_t frame, const char *name);
/* Appends the values of the globals whose names the code of @frame uses. */
void ms_frame_used_globals(struct ms_objects objects, uint64_t frame, ms_object_list *ret);
