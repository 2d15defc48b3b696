/* The size of each object, as sys.getsizeof has it, and the blocks that it owns. */
#pragma once

#include "memspy/heap/object_table.h"

/* No object of @type that is at @address can be smaller. */
uint64_t ms_least_size(const struct ms_object_table *table, const struct ms_heap_type *type,
                       uint64_t address);
/* Counts @block as Python's. False if it is taken, or is none. */
bool ms_storage_take_block(struct ms_object_table *table, struct ms_allocation block);
/* Sets the size of @object and adds it to its type's. Returns that of its own block's contents. */
uint64_t ms_storage_measure(struct ms_object_table *table, uint32_t object);
/* Takes back what ms_storage_measure added for the objects that were found void. */
void ms_storage_settle(struct ms_object_table *table);
