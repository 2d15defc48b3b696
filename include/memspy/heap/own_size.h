/*
 * Finds the size of an object from its own fields, for object_search.c and storage.c. It is inline
 * because it runs for every block.
 */
#pragma once

#include "memspy/heap/tables.h"

struct ms_str_size {
    uint64_t own_size;
    uint64_t data_size;
    bool is_compact;
    bool is_ascii;
};

static inline struct ms_str_size ms_str_size_at(const struct ms_object_table *table,
                                                struct ms_copy_page page,
                                                const struct ms_heap_type *type, uint64_t address)
{
    const struct ms_layout *layout = table->layout;
    uint64_t state = ms_page_word(page, address + layout->str_state);
    uint64_t length = ms_page_word(page, address + layout->str_length);
    struct ms_str_size text = {.own_size = type->basic_size,
                               .data_size = (MS_MIN(length, UINT64_C(1) << 48) + 1) *
                                            (state >> layout->str_kind_shift & 7),
                               .is_compact = state >> layout->str_compact_shift & 1,
                               .is_ascii = state >> layout->str_ascii_shift & 1};
    if (text.is_compact)
        text.own_size =
            text.data_size + (text.is_ascii ? layout->str_ascii_data : layout->str_data);
    return text;
}

/* Returns the least size that an object of @type at @address can have. */
static inline uint64_t ms_least_size(const struct ms_object_table *table, struct ms_copy_page page,
                                     const struct ms_heap_type *type, uint64_t address)
{
    switch (type->shape) {
    case MS_SHAPE_STR:
        return ms_str_size_at(table, page, type, address).own_size;
    case MS_SHAPE_TUPLE:
    case MS_SHAPE_BYTES:
        return type->shape_size + ms_item_count(table, type, address) * type->item_size;
    case MS_SHAPE_TIME:
        return type->shape_size - sizeof(uint64_t);
    default:
        return type->basic_size;
    }
}

/* Whether the attribute values of an instance of @type fill the rest of its block. */
static inline bool ms_has_inline_values(const struct ms_layout *layout,
                                        const struct ms_heap_type *type)
{
    return ms_has(layout->values_valid) && type->flags & MS_TYPE_INLINE_VALUES;
}

/*
 * Returns the size that ms_storage_measure would record for a common object that has no separate
 * storage, or 0 for any other. @least is its ms_least_size, and @room the rest of its block.
 */
static inline uint64_t ms_size_in_one_block(const struct ms_object_table *table,
                                            struct ms_copy_page page,
                                            const struct ms_heap_type *type, uint64_t address,
                                            uint64_t least, uint64_t room)
{
    const struct ms_layout *layout = table->layout;
    if (type->shape == MS_SHAPE_PLAIN && !type->item_size) {
        if (ms_has_inline_values(layout, type))
            return type->prefix + room;
        return ms_instance_values(table, type, address) ? 0 : type->prefix + least;
    }
    if (type->flags & MS_TYPE_ON_HEAP || ms_has_inline_values(layout, type) ||
        ms_has_managed_dict(layout, type))
        return 0;
    uint64_t count = 0;
    switch (type->shape) {
    case MS_SHAPE_STR: {
        struct ms_str_size text = ms_str_size_at(table, page, type, address);
        return text.is_compact && text.is_ascii ? type->prefix + least : 0;
    }
    case MS_SHAPE_INT:
        count = (uint64_t)layout->int_digits_min;
        __attribute__((fallthrough));
    case MS_SHAPE_FLOAT:
    case MS_SHAPE_BYTES:
    case MS_SHAPE_TUPLE:
        count = MS_MAX(count, ms_item_count(table, type, address));
        return type->prefix + MS_MIN(type->basic_size + count * type->item_size, room);
    default:
        return 0;
    }
}
