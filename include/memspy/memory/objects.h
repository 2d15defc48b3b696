/*
 * Tells from its bytes whether a pymalloc block holds an object, alive or dead. "Dead" means on one
 * of CPython's free lists, and "collected" means with a GC header. pending_alloc.c and the free
 * watches call it.
 */
#pragma once

#include "memspy/memory/tracked_process.h"

/*
 * In bytes: an object starts at its block, or after the GC header, or after that and the two words
 * of a managed dict.
 */
#define MS_GC_OBJECT_OFFSET 16
#define MS_MANAGED_OFFSET 32
#define MS_TYPE_OFFSET 8 /* of ob_type in an object */

/* Whether a reference count is a dead object's: 0, or from 3.14 the free list's link. */
static inline bool ms_refcount_is_dead(uint64_t word)
{
    return !word || (word >> 32 && !(word >> MS_ADDRESS_BITS) && word % sizeof(uint64_t) == 0);
}

bool ms_is_gc_type(const struct ms_tracked_process *tracked, uint64_t address);
/* Whether a type is one of the interpreter's own. Only those have free lists. */
bool ms_is_built_in_type(const struct ms_tracked_process *tracked, uint64_t address);
/* Returns the address of a live object with a GC header in @block, or 0. Sets *@type. */
uint64_t ms_find_gc_object(const struct ms_tracked_process *tracked, struct ms_block block,
                           uint64_t *type);

struct ms_dead_object {
    uint64_t block;
    uint64_t refcount; /* the address of its reference count */
    unsigned choices;  /* how many dead objects it was picked from; 0 if none was found */
};

/*
 * Picks a random dead object from the size class's current pool, which is where the free lists were
 * last refilled from. Failing that, picks from the pool *@last, which it keeps up to date.
 */
struct ms_dead_object ms_pick_dead_object(struct ms_tracked_process *tracked, unsigned size_class,
                                          uint64_t *last);
