/* Locates the contents of containers, for storage.c to measure and referents.c to follow. */
#pragma once

#include "memspy/heap/object_table.h"
#include "memspy/python/container.h"

/* A deque's block has a link to the previous block, the items, and a link to the next. */
#define MS_DEQUE_BLOCK_SIZE ((MS_DEQUE_BLOCK_ITEMS + 2) * sizeof(uint64_t))

#define MS_INT_TAG_SHIFT 3

/* The case of ms_table_word for a word that is not in the copy. */
uint64_t ms_table_word_left_out(const struct ms_object_table *table, uint64_t address);

/* Reads a word of a table from the copy, or from the target if the copy left it out. */
static inline uint64_t ms_table_word(const struct ms_object_table *table, uint64_t address)
{
    size_t slot = ms_copy_slot(table->copy, address);
    return slot >= MS_PAGE_WORDS ? table->copy->words[slot]
                                 : ms_table_word_left_out(table, address);
}

static inline struct ms_keys ms_keys_at(const struct ms_object_table *table, uint64_t address)
{
    return ms_keys_read(table->copy, table->layout, address);
}

static inline bool ms_has_managed_dict(const struct ms_layout *layout,
                                       const struct ms_heap_type *type)
{
    return ms_has(layout->managed_dict) && type->flags & MS_TYPE_MANAGED_DICT;
}

/* Returns the array of attribute values of an instance that has no dict, or 0. */
static inline uint64_t ms_instance_values(const struct ms_object_table *table,
                                          const struct ms_heap_type *type, uint64_t instance)
{
    const struct ms_layout *layout = table->layout;
    if (!ms_has_managed_dict(layout, type))
        return 0;
    if (ms_has(layout->managed_values))
        return ms_copy_word(table->copy, instance + layout->managed_values);
    if (ms_has(layout->managed_values_tag)) {
        uint64_t word = ms_copy_word(table->copy, instance + layout->managed_dict);
        return word & layout->managed_values_tag ? word + layout->managed_values_tag : 0;
    }
    uint64_t values = instance + type->basic_size;
    return type->flags & MS_TYPE_INLINE_VALUES &&
                   (uint8_t)ms_copy_word(table->copy, values + layout->values_valid)
               ? values
               : 0;
}

/* The number of items in an object of variable size. */
static inline uint64_t ms_item_count(const struct ms_object_table *table,
                                     const struct ms_heap_type *type, uint64_t address)
{
    const struct ms_layout *layout = table->layout;
    uint64_t count = type->item_size ? ms_copy_word(table->copy, address + layout->object_size) : 0;
    if (type->shape == MS_SHAPE_INT)
        count = ms_has(layout->int_tag) ? count >> MS_INT_TAG_SHIFT : MS_MIN(count, -count);
    return count >> MS_SLOTS_LOG2_MAX || (type->item_size > 8 && count >> 32) ? 0 : count;
}

/* Returns the address of @instance's __dict__, or 0. */
static inline uint64_t ms_instance_dict(const struct ms_object_table *table,
                                        const struct ms_heap_type *type, uint64_t instance)
{
    int64_t offset = type->dict_offset;
    if (ms_has_managed_dict(table->layout, type)) {
        offset = table->layout->managed_dict;
    } else if (offset < 0) {
        /* A negative tp_dictoffset counts from the end of the object. */
        uint64_t size = type->basic_size + ms_item_count(table, type, instance) * type->item_size;
        offset += (int64_t)((size + sizeof(uint64_t) - 1) & -sizeof(uint64_t));
    }
    uint64_t dict = offset ? ms_table_word(table, instance + offset) : 0;
    return dict % sizeof(uint64_t) ? 0 : dict;
}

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

/* Starts to load the first fields of @object, and those just before it. */
static inline void ms_prefetch_object(const struct ms_object_table *table, uint32_t object)
{
    const uint64_t *start =
        &table->copy->words[ms_copy_slot(table->copy, table->addresses[object])];
    ms_prefetch(start - 3);
    ms_prefetch(start + 5);
    if (ms_type_of(table, object)->fields_end > 6 * sizeof(uint64_t)) {
        ms_prefetch(start + 13);
        ms_prefetch(start + 21);
    }
}

/* Starts to load the table of a list or a dict. It reads @object, so load that first. */
static inline void ms_prefetch_table(const struct ms_object_table *table, uint32_t object)
{
    const struct ms_copy *copy = table->copy;
    enum ms_shape shape = ms_type_of(table, object)->shape;
    if (shape != MS_SHAPE_LIST && shape != MS_SHAPE_DICT)
        return;
    int64_t field = shape == MS_SHAPE_LIST ? table->layout->list_items : table->layout->dict_keys;
    const uint64_t *start =
        &copy->words[ms_copy_slot(copy, ms_copy_word(copy, table->addresses[object] + field))];
    ms_prefetch(start);
    if (shape == MS_SHAPE_DICT) {
        ms_prefetch(start + 8);
        ms_prefetch(start + 16);
    }
}
