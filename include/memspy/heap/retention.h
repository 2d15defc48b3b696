/*
 * Computes retained sizes: sums the dominator tree by chain, and stores the large retainers in the
 * snapshot. The last stage of analysis.c.
 */
#pragma once

#include "memspy/heap/reach.h"

/* Uses only the sizes in the object table, so the rest of it may have been freed. */
void ms_retention_sum(struct ms_reach *reach, const struct ms_space *space,
                      struct ms_heap_snapshot *snapshot);
