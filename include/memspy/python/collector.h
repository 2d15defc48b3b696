/*
 * Evidence about a garbage collection that is under way: which one it is, for thread.c, and which
 * thread runs it, for sample/gc_thread.c.
 */
#pragma once

#include "memspy/python/states.h"

#define MS_GENERATION_UNKNOWN (-1)

struct ms_collection {
    uint64_t id; /* differs from that of the interpreter's other collections; never 0 */
    int generation;
};

/* Describes the collection that the collector at @gc is in. */
struct ms_collection ms_collection_read(struct ms_objects objects, const struct ms_version *version,
                                        uint64_t gc);

/*
 * Whether @stack holds the head of a list of collectable objects. With a GIL, the collector has one
 * whenever it calls a finalizer or a weak reference's callback, and so whenever it can lose the
 * GIL.
 */
bool ms_collector_list_on_stack(struct ms_objects objects, struct ms_range stack);

/* For a free-threaded build: returns the id of the only thread that is not suspended, or 0. */
uint64_t ms_collector_world_stopper(struct ms_objects objects, const struct ms_states *states,
                                    uint64_t interpreter);
