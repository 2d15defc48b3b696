#include "memspy/heap/tables.h"

#define DIMENSIONS_MAX 64
#define NDARRAY_OWNS_DATA 4
#define DTYPE_HAS_OBJECTS 1

uint64_t ms_table_word_left_out(const struct ms_object_table *table, uint64_t address)
{
    if (!ms_copy_left_out(table->copy, address))
        return 0;
    table->input->was_read_late = true;
    return ms_object_word(table->types.objects, address);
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
