/* Reads the items of built-in containers, in Python's order. For repr.c, asyncio.c and dump/. */
#pragma once

#include "memspy/python/type.h"

#define MS_DEQUE_BLOCK_ITEMS 64

typedef MS_VEC(uint64_t) ms_object_list;

void ms_objects_sort_distinct(ms_object_list *list);

/*
 * Appends up to @limit items of a tuple, list, deque or set, and returns its full length. Returns 0
 * for any other object.
 */
uint64_t ms_container_read(struct ms_object_reader *object_reader, uint64_t container, size_t limit,
                           ms_object_list *ret);
/* Like ms_container_read, for any kind of dict. Replaces the contents of @ret. */
uint64_t ms_mapping_read(struct ms_object_reader *object_reader, uint64_t dict, size_t limit,
                         ms_dict_items *ret);
/* Returns the item at @index, or 0 if there is none. */
uint64_t ms_tuple_item(struct ms_objects objects, uint64_t tuple, uint64_t index);
