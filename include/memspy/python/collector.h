/*
 * Evidence of which thread is collecting garbage, in releases that do not record it. For
 * sample/gc_thread.c.
 */
#pragma once

#include "memspy/python/states.h"

/*
 * Whether @stack holds the head of a list of collectable objects. With a GIL, the collector has one
 * whenever it calls a finalizer or a weak reference's callback, and so whenever it can lose the
 * GIL.
 */
bool ms_collector_list_on_stack(struct ms_objects objects, struct ms_range stack);

/* For a free-threaded build: returns the id of the only thread that is not suspended, or 0. */
uint64_t ms_collector_world_stopper(struct ms_objects objects, const struct ms_states *states,
                                    uint64_t interpreter);
