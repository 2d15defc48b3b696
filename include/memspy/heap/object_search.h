/* Finds the objects in a heap copy by their headers, and adds them to the table. For analysis.c. */
#pragma once

#include "memspy/heap/object_table.h"

/* Finds and measures the objects in blocks and on the collector's lists. */
void ms_object_table_find(struct ms_object_table *table, struct ms_heap_input *input,
                          struct ms_heap_snapshot *snapshot);
/* For the objects of one interpreter's collector that are in no known allocator. */
void ms_object_table_adopt_tracked(struct ms_object_table *table, uint64_t gc);
/* An object that only a reference shows. One that is @certain may be in a known block. */
uint32_t ms_object_table_adopt(struct ms_object_table *table, uint64_t address, bool is_certain);
/* Whether @block is an object that waits on a list to be used again. */
bool ms_object_table_is_dead(struct ms_object_table *table, struct ms_allocation block);
