/* Tells from its bytes whether a block of Python's allocator holds an object, alive or dead. */
#pragma once

#include "memspy/memory/tracked_process.h"

/* An object starts at once, or after the collector's header, or after that and two more words. */
#define MS_COLLECTED_OFFSET 16
#define MS_MANAGED_OFFSET 32
#define MS_TYPE_OFFSET 8

/* From 3.14 an object that waits to be used again has a link in place of its count. */
static inline bool ms_refcount_is_dead(uint64_t word)
{
    return !word || (word >> 32 && !(word >> 47) && word % sizeof(uint64_t) == 0);
}

bool ms_is_collected_type(const struct ms_tracked_process *tracked, uint64_t address);
/* Only the interpreter's own types have lists of dead objects. */
bool ms_is_built_in_type(const struct ms_tracked_process *tracked, uint64_t address);
/* The address of a living object with a collector's header in @block, or 0. Sets *@type. */
uint64_t ms_find_collected_object(const struct ms_tracked_process *tracked, struct ms_block block,
                                  uint64_t *type);

struct ms_dead_object {
    uint64_t block;
    uint64_t refcount; /* its address */
    unsigned choices;
};

/* One at random from the pool in use, which is where the last replacements came from. Failing that,
 * from the pool *@last, which it keeps up to date. */
struct ms_dead_object ms_pick_dead_object(struct ms_tracked_process *tracked, unsigned size_class,
                                          uint64_t *last);
