/*
 * Finds the objects in a heap copy by their headers, and adds them to the table. analysis.c starts
 * the search; later stages "adopt" the objects that it missed.
 */
#pragma once

#include "memspy/heap/object_table.h"

/* Initializes @table, and finds and measures the objects in the allocators' blocks. */
void ms_object_table_find(struct ms_object_table *table, struct ms_heap_input *input,
                          struct ms_heap_snapshot *snapshot);
/*
 * Drops the broken objects that no other refers to, in all mallocs but glibc's. They leave a freed
 * object's type pointer intact, so a struct that reuses its block can look like one.
 */
void ms_object_table_void_leftovers(struct ms_object_table *table);
/* Adopts the objects on the GC lists of one interpreter that are in no known allocator. */
void ms_object_table_adopt_tracked(struct ms_object_table *table, uint64_t gc);
/*
 * Adds an object that only a reference reveals, and returns its number or MS_NO_OBJECT. It may be
 * in a known allocator's block only if the reference @is_certain.
 */
uint32_t ms_object_table_adopt(struct ms_object_table *table, uint64_t address, bool is_certain);
/* Whether @block is on one of CPython's free lists, so that its pointers are stale. */
bool ms_object_table_is_spare(struct ms_object_table *table, struct ms_allocation block);
