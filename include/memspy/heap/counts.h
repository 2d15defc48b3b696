/* Compares each object's reference count with the references found to it. For analysis.c. */
#pragma once

#include "memspy/heap/object_table.h"

/*
 * Subtracts each reference between objects from its target's @unexplained count. Also adopts the
 * objects that only a reference reveals, and finds annexes.
 */
void ms_counts_explain(struct ms_object_table *table);
