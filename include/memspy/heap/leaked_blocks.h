/* Reports the native blocks that nothing leads to, for analysis.c. */
#pragma once

#include "memspy/heap/native_owners.h"

/*
 * Charges every block that has no owner to a root of their own. Lists them among the snapshot's
 * suspects if the copy @is_exact. Call it once all objects have been reached.
 */
void ms_leaked_blocks_find(struct ms_native_owners *owners, bool is_exact);
