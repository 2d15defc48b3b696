/* The slots of a frame: its variables, and after them its stack of values. */
#pragma once

#include "memspy/python/container.h"

/* The object that a slot refers to. From 3.14 it may be tagged, or hold a number instead. */
static inline uint64_t ms_untagged(uint64_t slot)
{
    const uint64_t tags = 3;
    return (slot & tags) == tags ? 0 : slot & ~tags;
}

uint64_t ms_frame_code(struct ms_objects objects, uint64_t frame);
uint64_t ms_frame_slot(struct ms_objects objects, uint64_t frame, uint64_t number);
/* The str that names that variable of @code, or 0. */
uint64_t ms_local_name(struct ms_objects objects, uint64_t code, uint64_t number);

/* Counts of slots, each from the first. */
uint64_t ms_frame_local_count(struct ms_objects objects, uint64_t frame);
uint64_t ms_frame_room(struct ms_objects objects, uint64_t frame);
/* Those on record as in use. A running frame may keep no record, and then it is the variables. */
uint64_t ms_frame_recorded_slots(struct ms_objects objects, uint64_t frame);
/* Those that the `with` and `try` blocks around the instruction at byte @offset keep in use. */
uint64_t ms_frame_guarded_slots(struct ms_objects objects, uint64_t frame, int64_t offset);

/* Replaces the contents of @ret with the variables that are set, each taken out of its cell. */
void ms_frame_variables(struct ms_object_reader *object_reader, uint64_t frame, ms_dict_items *ret);
uint64_t ms_frame_variable(struct ms_object_reader *object_reader, uint64_t frame,
                           const char *name);
/* The variable of that name in the closure of @function, or 0. */
uint64_t ms_closure_variable(struct ms_object_reader *object_reader, uint64_t function,
                             const char *name);
