/* Splits a process's resident memory into parts, and each part into shared and private. For
 * analysis.c. */
#pragma once

#include "memspy/heap/object_table.h"

/* Sets the resident parts and the arenas of @snapshot. */
void ms_resident_divide(const struct ms_object_table *table, struct ms_residence stacks,
                        struct ms_heap_snapshot *snapshot);
