/* Sets the references that objects hold against the counts of those that they refer to. */
#pragma once

#include "memspy/heap/object_table.h"

/* For every object, and for those that this adopts. Also finds their annexes. */
void ms_counts_explain(struct ms_object_table *table);
