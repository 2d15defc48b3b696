/*
 * Compares each object's reference count with the references found to it. For analysis.c and
 * outside_roots.c.
 */
#pragma once

#include "memspy/heap/object_table.h"

/*
 * Subtracts each reference between objects from its target's @unexplained count. Also adopts the
 * objects that only a reference reveals.
 */
void ms_counts_explain(struct ms_object_table *table);
/*
 * Does the same for the words in native blocks, which count only where something is left to
 * explain. Afterwards every block that has not been taken is native.
 */
void ms_counts_explain_by_blocks(struct ms_object_table *table);
