#include "memspy/heap/tables.h"

#define KEYS_GENERAL 0
#define SLOTS_LOG2_MAX 40
#define INT_TAG_SHIFT 3
#define DIMENSIONS_MAX 64
#define NDARRAY_OWNS_DATA 4
#define DTYPE_HAS_OBJECTS 1

uint64_t ms_table_word(const struct ms_object_table *table, uint64_t address)
{
    size_t slot = ms_copy_slot(table->copy, address);
    if (slot >= MS_PAGE_WORDS)
        return table->copy->words[slot];
    if (!ms_copy_left_out(table->copy, address))
        return 0;
    table->input->was_read_late = true;
    return ms_object_word(table->types.objects, address);
}

struct ms_keys ms_keys_at(const struct ms_object_table *table, uint64_t address)
{
    const struct ms_copy *copy = table->copy;
    const struct ms_layout *layout = table->layout;
    uint64_t entry_words = 3;
    uint64_t slots;
    uint64_t index_size;
    if (ms_has(layout->keys_size)) {
        slots = ms_copy_word(copy, address + layout->keys_size);
        index_size = slots * (slots <= 0xff         ? 1
                              : slots <= 0xffff     ? 2
                              : slots <= UINT32_MAX ? 4
                                                    : 8);
    } else {
        slots = UINT64_C(1) << (ms_copy_word(copy, address + layout->keys_log2_size) & 63);
        index_size =
            UINT64_C(1) << (ms_copy_word(copy, address + layout->keys_log2_index_bytes) & 63);
        entry_words =
            (uint8_t)ms_copy_word(copy, address + layout->keys_kind) == KEYS_GENERAL ? 3 : 2;
    }
    uint64_t room = slots * 2 / 3;
    uint64_t count = ms_copy_word(copy, address + layout->keys_entry_count);
    uint64_t usable = ms_copy_word(copy, address + layout->keys_usable);
    if (!ms_copy_has(copy, address) || slots >> SLOTS_LOG2_MAX || index_size > 8 * slots ||
        count > room)
        return (struct ms_keys){0};
    uint64_t entries = layout->keys_indices + index_size;
    return (struct ms_keys){
        .address = address,
        .size = entries + room * entry_words * sizeof(uint64_t),
        .first_key = address + entries + (entry_words - 2) * sizeof(uint64_t),
        .stride = entry_words * sizeof(uint64_t),
        .count = count,
        .values_room = ms_has(layout->keys_size) ? room : count + MS_MIN(usable, room),
    };
}

static bool has_managed_dict(const struct ms_layout *layout, const struct ms_heap_type *type)
{
    return ms_has(layout->managed_dict) && type->flags & MS_TYPE_MANAGED_DICT;
}

uint64_t ms_instance_values(const struct ms_object_table *table, const struct ms_heap_type *type,
                            uint64_t instance)
{
    const struct ms_layout *layout = table->layout;
    if (!has_managed_dict(layout, type))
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

uint64_t ms_instance_dict(const struct ms_object_table *table, const struct ms_heap_type *type,
                          uint64_t instance)
{
    int64_t offset = type->dict_offset;
    if (has_managed_dict(table->layout, type)) {
        offset = table->layout->managed_dict;
    } else if (offset < 0) {
        /* A negative tp_dictoffset counts from the end of the object. */
        uint64_t size = type->basic_size + ms_item_count(table, type, instance) * type->item_size;
        offset += (int64_t)((size + sizeof(uint64_t) - 1) & -sizeof(uint64_t));
    }
    uint64_t dict = offset ? ms_table_word(table, instance + offset) : 0;
    return dict % sizeof(uint64_t) ? 0 : dict;
}

uint64_t ms_item_count(const struct ms_object_table *table, const struct ms_heap_type *type,
                       uint64_t address)
{
    const struct ms_layout *layout = table->layout;
    uint64_t count = type->item_size ? ms_copy_word(table->copy, address + layout->object_size) : 0;
    if (type->shape == MS_SHAPE_INT)
        count = ms_has(layout->int_tag) ? count >> INT_TAG_SHIFT : MS_MIN(count, -count);
    return count >> SLOTS_LOG2_MAX || (type->item_size > 8 && count >> 32) ? 0 : count;
}

/* No CPython header describes dequeobject, but it starts alike in every release. */
struct ms_deque ms_deque_at(const struct ms_object_table *table, uint64_t address)
{
    uint64_t start = address + table->layout->object_size;
    return (struct ms_deque){.length = ms_copy_word(table->copy, start),
                             .first_block = ms_copy_word(table->copy, start + 8),
                             .first_index = ms_copy_word(table->copy, start + 24)};
}

/* The size comes from the strides, since numpy 2 moved the dtype's element size. */
struct ms_ndarray ms_ndarray_at(const struct ms_object_table *table, uint64_t address)
{
    const struct ms_copy *copy = table->copy;
    uint64_t header_size = (uint64_t)table->layout->object_size;
    uint64_t start = address + header_size;
    struct ms_ndarray array = {.dimension_count =
                                   MS_MIN((uint32_t)ms_copy_word(copy, start + 8), DIMENSIONS_MAX),
                               .dimensions = ms_copy_word(copy, start + 16)};
    if (!(ms_copy_word(copy, start + 48) & NDARRAY_OWNS_DATA))
        return array;

    uint64_t strides = ms_copy_word(copy, start + 24);
    uint64_t dtype = ms_copy_word(copy, start + 40);
    array.data = ms_copy_word(copy, start);
    array.holds_objects = (uint8_t)ms_copy_word(copy, dtype + header_size + 9) == 'O';
    /* numpy 2 moved the dtype's flags, and left a zero in their place. */
    uint64_t flags = (uint8_t)ms_copy_word(copy, dtype + header_size + 11)
                         ?: ms_copy_word(copy, dtype + header_size + 16);
    array.has_object_fields =
        (uint8_t)ms_copy_word(copy, dtype + header_size + 8) == 'V' && flags & DTYPE_HAS_OBJECTS;
    array.size = array.dimension_count ? 0 : sizeof(uint64_t);
    for (uint64_t i = 0; i < array.dimension_count; i++) {
        uint64_t length = ms_copy_word(copy, array.dimensions + i * sizeof(uint64_t));
        if (!length) {
            array.size = 0;
            break;
        }
        if (length > 1 || array.dimension_count == 1 || !array.size)
            array.size =
                MS_MAX(array.size, length * ms_copy_word(copy, strides + i * sizeof(uint64_t)));
    }
    return array;
}
