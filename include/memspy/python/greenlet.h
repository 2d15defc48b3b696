/*
 * Reads greenlets, from greenlet 2.0 on, for dump/finder.c and dump/task_poller.c. Nothing lists
 * greenlets, so they are found by scanning memory for their types.
 */
#pragma once

#include "memspy/python/coroutine.h"
#include "memspy/python/stack.h"

/* Appends greenlet's own type and all its subclasses; nothing if it has not been imported. */
void ms_greenlet_types(struct ms_object_reader *object_reader, const struct ms_states *states,
                       ms_object_list *ret);
/* Whether @address, where a scan found a greenlet's type pointer, really is a live greenlet. */
bool ms_is_greenlet(struct ms_objects objects, uint64_t address);

/* Appends the frames of @greenlet, if it is suspended. Fails with MS_ERR_TORN. */
int ms_greenlet_read(struct ms_frame_reader *reader, uint64_t greenlet, ms_places *places,
                     bool *is_main, struct ms_error *err);
/* Whether the target has loaded a greenlet release other than 2.x or 3.x. */
bool ms_greenlet_is_unknown(struct ms_objects objects, const struct ms_states *states);
