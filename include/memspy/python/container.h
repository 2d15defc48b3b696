/* The items of built-in containers, in the order that Python gives them. */
#pragma once

#include "memspy/python/type.h"

#define MS_DEQUE_BLOCK_ITEMS 64

typedef MS_VEC(uint64_t) ms_object_list;

void ms_objects_sort_distinct(ms_object_list *list);

/*
 * Appends up to @limit items of a tuple, list, deque or set, and returns how many it says it has.
 * Anything else has none.
 */
uint64_t ms_container_read(struct ms_object_reader *object_reader, uint64_t container, size_t limit,
                           ms_object_list *ret);
/* The same for any dict. It replaces the contents of @ret. */
uint64_t ms_mapping_read(struct ms_object_reader *object_reader, uint64_t dict, size_t limit,
                         ms_dict_items *ret);
/* 0 if @tuple has no such item. */
uint64_t ms_tuple_item(struct ms_objects objects, uint64_t tuple, uint64_t index);
