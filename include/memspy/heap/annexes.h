/*
 * Finds the native blocks through which unreached objects refer to each other, so that cycles.c can
 * see a cycle that passes through C data. For unreachable.c.
 */
#pragma once

#include "memspy/heap/native_owners.h"

/*
 * Gives each unreached object its annexes. Adds to @tier, under the root @name, the unreached
 * objects that some other block refers to.
 */
void ms_annexes_find(struct ms_native_owners *owners, struct ms_tier *tier, const char *name);
