/* Where containers keep their contents, for measuring them and for following them. */
#pragma once

#include "memspy/heap/object_table.h"
#include "memspy/python/container.h"

/* A link, the items, and a link to the next. */
#define MS_DEQUE_BLOCK_SIZE ((MS_DEQUE_BLOCK_ITEMS + 2) * sizeof(uint64_t))

/* Also for a block that was left out of the copy, and so must be read now. */
uint64_t ms_table_word(const struct ms_object_table *table, uint64_t address);

struct ms_keys {
    uint64_t address; /* 0 if they make no sense */
    uint64_t size;
    uint64_t first_key;
    uint64_t stride; /* a value, unless it is kept apart, follows its key */
    uint64_t count;
    uint64_t values_room; /* of a dict that shares them */
};

struct ms_keys ms_keys_at(const struct ms_object_table *table, uint64_t address);
/* Where an instance that has no dict keeps the values of its class's keys, or 0. */
uint64_t ms_instance_values(const struct ms_object_table *table, const struct ms_heap_type *type,
                            uint64_t instance);
/* Its __dict__, or 0. */
uint64_t ms_instance_dict(const struct ms_object_table *table, const struct ms_heap_type *type,
                          uint64_t instance);
/* The number of items in an object of variable size. */
uint64_t ms_item_count(const struct ms_object_table *table, const struct ms_heap_type *type,
                       uint64_t address);

struct ms_deque {
    uint64_t first_block;
    uint64_t first_index;
    uint64_t length;
};

struct ms_deque ms_deque_at(const struct ms_object_table *table, uint64_t address);

struct ms_ndarray {
    uint64_t data; /* 0 unless it owns its data */
    uint64_t size;
    uint64_t dimensions; /* the address of those, and of its strides */
    uint64_t dimension_count;
    bool holds_objects;
};

struct ms_ndarray ms_ndarray_at(const struct ms_object_table *table, uint64_t address);
