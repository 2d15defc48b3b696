/* Sums the dominator tree by chain, and keeps in the census what is large enough to matter. */
#pragma once

#include "memspy/heap/reach.h"

/* Needs only the sizes of the population. */
void ms_retention_sum(struct ms_reach *reach, const struct ms_space *space,
                      struct ms_heap_snapshot *snapshot);
