/*
 * Measures each object as sys.getsizeof would, and claims the blocks that it owns. For
 * object_search.c and analysis.c.
 */
#pragma once

#include "memspy/heap/object_table.h"

/* Counts @block as Python's. Returns false if it is already claimed, or is not a block. */
bool ms_storage_take_block(struct ms_object_table *table, struct ms_allocation block);
/* Counts @range, which is in no known allocator, as Python's. */
void ms_storage_take_range(struct ms_object_table *table, struct ms_range range);
/*
 * Sets the size of @object and adds it to its type's total. Returns the size of the object alone,
 * without its prefix and its separate storage.
 */
uint64_t ms_storage_measure(struct ms_object_table *table, uint32_t object);
/* Measures all objects so far. Those that have a size already are only added to the totals. */
void ms_storage_measure_all(struct ms_object_table *table);
/* Undoes ms_storage_measure for the objects that were later marked MS_MARK_VOID. */
void ms_storage_settle(struct ms_object_table *table);
/* Returns the plain bytes of a bytes object, a bytearray or an array. Empty for other objects. */
struct ms_range ms_storage_data(const struct ms_object_table *table, uint32_t object);
