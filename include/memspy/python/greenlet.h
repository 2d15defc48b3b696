/* Greenlets, from greenlet 2.0 on. Nothing lists them, so they are found by their types. */
#pragma once

#include "memspy/python/coroutine.h"
#include "memspy/python/stack.h"

/* Appends greenlet's own type and all its subclasses; nothing if it has not been imported. */
void ms_greenlet_types(struct ms_object_reader *object_reader, const struct ms_states *states,
                       ms_object_list *ret);
/* For an address that may only happen to have such a type in the right place. */
bool ms_is_greenlet(struct ms_objects objects, uint64_t address);

/* Appends its frames, if it is parked. Fails with MS_ERR_TORN. */
int ms_greenlet_read(struct ms_frame_reader *reader, uint64_t greenlet, ms_places *places,
                     bool *is_main, struct ms_error *err);
/* Whether a release is loaded whose greenlets memspy may not recognise. */
bool ms_greenlet_is_unknown(struct ms_objects objects, const struct ms_states *states);
