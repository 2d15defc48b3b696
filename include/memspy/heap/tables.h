/* Locates the contents of containers, for storage.c to measure and referents.c to follow. */
#pragma once

#include "memspy/heap/object_table.h"
#include "memspy/python/container.h"

/* A deque's block has a link to the previous block, the items, and a link to the next. */
#define MS_DEQUE_BLOCK_SIZE ((MS_DEQUE_BLOCK_ITEMS + 2) * sizeof(uint64_t))

/* Reads a word of a table from the copy, or from the target if the copy left it out. */
uint64_t ms_table_word(const struct ms_object_table *table, uint64_t address);

struct ms_keys {
    uint64_t address; /* 0 if the keys object is inconsistent */
    uint64_t size;
    uint64_t first_key;
    uint64_t stride; /* bytes between keys; in a combined table each value follows its key */
    uint64_t count;
    uint64_t values_room; /* capacity of the values of a dict that shares these keys */
};

struct ms_keys ms_keys_at(const struct ms_object_table *table, uint64_t address);
/* Returns the array of attribute values of an instance that has no dict, or 0. */
uint64_t ms_instance_values(const struct ms_object_table *table, const struct ms_heap_type *type,
                            uint64_t instance);
/* Returns the address of @instance's __dict__, or 0. */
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
    uint64_t dimensions; /* the address of the block with its shape and strides */
    uint64_t dimension_count;
    bool holds_objects;
    bool has_object_fields; /* its items are records, with pointers at any alignment */
};

struct ms_ndarray ms_ndarray_at(const struct ms_object_table *table, uint64_t address);
