#include "memspy/python/pandas.h"

#include <inttypes.h>
#include <string.h>

#include "memspy/base/text.h"
#include "memspy/python/container.h"
#include "memspy/python/extension.h"
#include "memspy/python/pandas_array.h"

/* A frame that grew a column at a time has a block for each. With more, its dtypes are not read. */
#define BLOCKS_MAX 2048
#define DTYPES_SHOWN_MAX 12

/* pandas._libs.internals.BlockManager. */
struct manager {
    uint64_t methods;
    uint64_t blocks;
    uint64_t axes; /* the columns, then the rows */
};

struct dtype_count {
    char *name;
    int64_t columns;
};

typedef MS_VEC(struct dtype_count) dtype_counts;

/* pandas 3 names its public classes without the @module that defines them. */
static bool is_a(struct ms_object_reader *object_reader, uint64_t object, const char *module,
                 const char *name)
{
    const struct ms_type *type = ms_object_reader_type_of(object_reader, object);
    for (; type; type = type->base) {
        if (strcmp(type->short_name, name) == 0 && ms_starts_with(type->name, "pandas.")) {
            const char *rest = type->name + strlen("pandas.");
            if (rest == type->short_name || ms_starts_with(rest, module))
                return true;
        }
    }
    return false;
}

/* Returns the item at @index of a list or a tuple, or 0. */
static uint64_t item_of(struct ms_object_reader *object_reader, uint64_t sequence, size_t index)
{
    ms_object_list items = {0};
    ms_container_read(object_reader, sequence, index + 1, &items);
    uint64_t item = index < items.count ? items.items[index] : 0;
    ms_vec_free(&items);
    return item;
}

/* A range keeps its length after its start, stop and step. */
static int64_t range_length(struct ms_object_reader *object_reader, uint64_t range)
{
    struct ms_objects objects = object_reader->objects;
    uint64_t length;
    return ms_kind_of(object_reader, range) == MS_KIND_RANGE &&
                   ms_int_read(objects, ms_object_slot(objects, range, 3), &length) &&
                   length <= INT64_MAX
               ? (int64_t)length
               : MS_UNKNOWN_LENGTH;
}

static bool is_range_index(struct ms_object_reader *object_reader, uint64_t index)
{
    return is_a(object_reader, index, "core.indexes.range.", "RangeIndex");
}

static bool is_multi_index(struct ms_object_reader *object_reader, uint64_t index)
{
    return is_a(object_reader, index, "core.indexes.multi.", "MultiIndex");
}

static int64_t index_length(struct ms_object_reader *object_reader, uint64_t index)
{
    if (is_range_index(object_reader, index))
        return range_length(object_reader, ms_attribute(object_reader, index, "_range"));
    uint64_t array = is_multi_index(object_reader, index)
                         ? item_of(object_reader, ms_attribute(object_reader, index, "_codes"), 0)
                         : ms_attribute(object_reader, index, "_data");
    return ms_pandas_array_length(object_reader, array);
}

/* Returns the array of a block, which is the last field of its Cython base, or 0. */
static uint64_t block_values(struct ms_object_reader *object_reader, uint64_t block)
{
    static const char *const bases[] = {"pandas._libs.internals.Block",
                                        "pandas._libs.internals.NumpyBlock",
                                        "pandas._libs.internals.NDArrayBackedBlock"};
    for (size_t i = 0; i < MS_COUNT(bases); i++) {
        const struct ms_type *base = ms_extension_base(object_reader, block, bases[i]);
        if (base)
            return ms_object_word(object_reader->objects, block + base->size - sizeof(uint64_t));
    }
    return 0;
}

static void add_length(ms_buffer *out, const char *before, int64_t length)
{
    ms_buffer_add_text(out, before);
    length < 0 ? ms_buffer_add_text(out, "?") : ms_buffer_add_decimal(out, (uint64_t)length);
}

static void count_dtype(struct ms_object_reader *object_reader, uint64_t array, int64_t columns,
                        dtype_counts *counts)
{
    ms_buffer name = {0};
    ms_add_pandas_dtype(&name, object_reader, array);
    ms_vec_push(&name, '\0');
    ms_vec_each(count, counts) {
        if (strcmp(count->name, (char *)name.items) == 0) {
            count->columns += columns;
            ms_vec_free(&name);
            return;
        }
    }
    ms_vec_push(counts, (struct dtype_count){(char *)name.items, columns});
}

/* Returns whether the blocks hold exactly @columns. They do not while a column is being added. */
static bool count_dtypes(struct ms_object_reader *object_reader, uint64_t blocks, int64_t columns,
                         dtype_counts *ret)
{
    struct ms_objects objects = object_reader->objects;
    uint64_t count = ms_object_field(objects, blocks, objects.layout->object_size);
    if (count > BLOCKS_MAX)
        return false;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t array = block_values(object_reader, ms_tuple_item(objects, blocks, i));
        int64_t here = ms_pandas_array_columns(object_reader, array);
        if (!array || here > columns)
            return false;
        if (here)
            count_dtype(object_reader, array, here, ret);
        columns -= here;
    }
    return columns == 0;
}

/* The most common come first. */
static int compare_counts(const void *left, const void *right)
{
    const struct dtype_count *a = left;
    const struct dtype_count *b = right;
    return a->columns == b->columns ? strcmp(a->name, b->name) : a->columns > b->columns ? -1 : 1;
}

static void add_dtypes(ms_buffer *out, struct ms_object_reader *object_reader, uint64_t blocks,
                       int64_t columns)
{
    dtype_counts counts = {0};
    if (count_dtypes(object_reader, blocks, columns, &counts) && counts.count) {
        ms_vec_sort(&counts, compare_counts);
        size_t shown = MS_MIN(counts.count, DTYPES_SHOWN_MAX);
        for (size_t i = 0; i < shown; i++)
            ms_buffer_add_format(out, "%s%s: %" PRId64, i ? ", " : " dtypes={",
                                 counts.items[i].name, counts.items[i].columns);
        if (shown < counts.count)
            ms_buffer_add_format(out, ", ... (%zu more)", counts.count - shown);
        ms_buffer_add_text(out, "}");
    }
    ms_vec_each(count, &counts)
        free(count->name);
    ms_vec_free(&counts);
}

static bool add_frame(ms_buffer *out, struct ms_object_reader *object_reader, uint64_t frame)
{
    uint64_t address = ms_attribute(object_reader, frame, "_mgr");
    const struct ms_type *base =
        ms_extension_base(object_reader, address, "pandas._libs.internals.BlockManager");
    struct manager manager;
    if (!ms_extension_read(object_reader->objects, address, base, &manager, sizeof(manager)) ||
        ms_kind_of(object_reader, manager.blocks) != MS_KIND_TUPLE ||
        ms_kind_of(object_reader, manager.axes) != MS_KIND_LIST)
        return false;
    int64_t columns = index_length(object_reader, item_of(object_reader, manager.axes, 0));
    add_length(out, " shape=(",
               index_length(object_reader, item_of(object_reader, manager.axes, 1)));
    add_length(out, ", ", columns);
    ms_buffer_add_text(out, ")");
    add_dtypes(out, object_reader, manager.blocks, columns);
    return true;
}

static bool add_series(ms_buffer *out, struct ms_object_reader *object_reader, uint64_t series)
{
    uint64_t manager = ms_attribute(object_reader, series, "_mgr");
    uint64_t block = item_of(object_reader, ms_attribute(object_reader, manager, "blocks"), 0);
    uint64_t index = item_of(object_reader, ms_attribute(object_reader, manager, "axes"), 0);
    uint64_t array = block_values(object_reader, block);
    if (!array)
        return false;
    add_length(out, " length=", index_length(object_reader, index));
    ms_buffer_add_text(out, " dtype=");
    ms_add_pandas_dtype(out, object_reader, array);
    return true;
}

static bool add_index(ms_buffer *out, struct ms_object_reader *object_reader, uint64_t index)
{
    int64_t length = index_length(object_reader, index);
    add_length(out, " length=", length);
    if (is_range_index(object_reader, index)) {
        ms_buffer_add_text(out, " dtype=int64");
    } else if (!is_multi_index(object_reader, index)) {
        ms_buffer_add_text(out, " dtype=");
        ms_add_pandas_dtype(out, object_reader, ms_attribute(object_reader, index, "_data"));
    }
    return length >= 0;
}

bool ms_begin_pandas_summary(ms_buffer *out, struct ms_object_reader *object_reader,
                             uint64_t object, uint64_t *name)
{
    const struct ms_type *type = ms_object_reader_type_of(object_reader, object);
    /* A class that only has the same name lacks these private bases. */
    bool is_frame = ms_is_instance(object_reader, object, "pandas.core.generic.NDFrame") &&
                    is_a(object_reader, object, "core.frame.", "DataFrame");
    bool is_vector = ms_is_instance(object_reader, object, "pandas.core.base.IndexOpsMixin");
    if (!type || !(is_frame || is_vector))
        return false;
    size_t start = out->count;
    ms_buffer_add_format(out, "<%s", type->name);
    bool is_read = false;
    if (is_frame)
        is_read = add_frame(out, object_reader, object);
    else if (is_a(object_reader, object, "core.series.", "Series"))
        is_read = add_series(out, object_reader, object);
    else if (is_a(object_reader, object, "core.indexes.base.", "Index"))
        is_read = add_index(out, object_reader, object);
    if (!is_read)
        out->count = start;
    uint64_t value = is_vector ? ms_attribute(object_reader, object, "_name") : 0;
    *name = ms_kind_of(object_reader, value) == MS_KIND_NONE ? 0 : value;
    return is_read;
}
