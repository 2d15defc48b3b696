#include "memspy/python/pandas_array.h"

#include <ctype.h>
#include <string.h>

#include "memspy/python/extension.h"
#include "memspy/python/numpy.h"

#define DTYPE_NAME_MAX 80
/* Each chunk costs three reads, perhaps while the target is paused. */
#define CHUNKS_MAX 1024

/* pandas._libs.arrays.NDArrayBacked: the base of categories, times, periods and Python's strings.
 */
struct backed_array {
    uint64_t methods;
    uint64_t ndarray;
    uint64_t dtype;
};

/* pyarrow.lib.ChunkedArray, which has its C++ object both as a shared_ptr and as a pointer. */
struct chunked_wrapper {
    uint64_t weak_references_and_methods[2];
    uint64_t shared[2];
    uint64_t pointer;
};

/* arrow::ChunkedArray. Its chunks are a vector of shared_ptr. */
struct chunked_array {
    uint64_t first_chunk, chunks_end, room_end;
    uint64_t type[2];
    int64_t length;
};
#define SHARED_POINTER_SIZE 16
/* In bytes: where an arrow::Array has its ArrayData, and where that has its length. */
#define ARRAY_DATA 8
#define DATA_LENGTH 16

static bool read_backed(struct ms_object_reader *object_reader, uint64_t array,
                        struct backed_array *ret)
{
    const struct ms_type *base =
        ms_extension_base(object_reader, array, "pandas._libs.arrays.NDArrayBacked");
    return ms_extension_size(object_reader->objects, base) == sizeof(*ret) &&
           ms_extension_read(object_reader->objects, array, base, ret, sizeof(*ret));
}

/* Whether @array is of a nullable dtype, which keeps an ndarray of values beside a mask. */
static bool is_masked(struct ms_object_reader *object_reader, uint64_t array)
{
    return ms_is_instance(object_reader, array, "pandas.core.arrays.masked.BaseMaskedArray");
}

/* Reads @array if it is an ndarray, or else the ndarray that has its values. */
static bool read_ndarray(struct ms_object_reader *object_reader, uint64_t array,
                         struct ms_numpy_array *ret)
{
    struct backed_array backed;
    if (read_backed(object_reader, array, &backed))
        array = backed.ndarray;
    else if (is_masked(object_reader, array))
        array = ms_attribute(object_reader, array, "_data");
    return ms_numpy_array_read(object_reader, array, ret) && ret->shape.count;
}

/* Arrow has no stable layout, so the length counts only if the chunks add up to it. */
static int64_t arrow_length(struct ms_object_reader *object_reader, uint64_t object)
{
    struct ms_objects objects = object_reader->objects;
    const struct ms_type *base =
        ms_extension_base(object_reader, object, "pyarrow.lib.ChunkedArray");
    struct chunked_wrapper wrapper;
    struct chunked_array array;
    if (!ms_extension_read(objects, object, base, &wrapper, sizeof(wrapper)) ||
        wrapper.shared[0] != wrapper.pointer ||
        !ms_peek(objects.reader, wrapper.pointer, &array, sizeof(array)))
        return MS_UNKNOWN_LENGTH;
    uint64_t count = (array.chunks_end - array.first_chunk) / SHARED_POINTER_SIZE;
    if (count > CHUNKS_MAX || array.length < 0)
        return MS_UNKNOWN_LENGTH;
    uint64_t sum = 0;
    for (uint64_t i = 0; i < count; i++) {
        uint64_t chunk = ms_object_word(objects, array.first_chunk + i * SHARED_POINTER_SIZE);
        sum += ms_object_field(objects, ms_object_field(objects, chunk, ARRAY_DATA), DATA_LENGTH);
    }
    return sum == (uint64_t)array.length ? array.length : MS_UNKNOWN_LENGTH;
}

int64_t ms_pandas_array_length(struct ms_object_reader *object_reader, uint64_t array)
{
    struct ms_numpy_array ndarray;
    /* An IntervalArray has an array of each end. */
    if (read_ndarray(object_reader, array, &ndarray) ||
        read_ndarray(object_reader, ms_attribute(object_reader, array, "_left"), &ndarray))
        return ndarray.shape.sizes[0];
    /* pandas 2.0 has the second name. */
    return arrow_length(object_reader, ms_attribute(object_reader, array, "_pa_array")
                                           ?: ms_attribute(object_reader, array, "_data"));
}

int64_t ms_pandas_array_columns(struct ms_object_reader *object_reader, uint64_t array)
{
    struct ms_numpy_array ndarray;
    return read_ndarray(object_reader, array, &ndarray) && ndarray.shape.count == 2
               ? ndarray.shape.sizes[0]
               : 1;
}

/* Nullable numbers store no dtype. Theirs is named as numpy's, with capitals: UInt8, Float64. */
static bool add_nullable_number(ms_buffer *out, struct ms_object_reader *object_reader,
                                uint64_t array)
{
    struct ms_numpy_array ndarray;
    size_t start = out->count;
    if (!ms_is_instance(object_reader, array, "pandas.core.arrays.numeric.NumericArray") ||
        !read_ndarray(object_reader, array, &ndarray) ||
        !ms_add_numpy_dtype(out, object_reader, ndarray.dtype) || out->count < start + 2)
        return false;
    uint8_t *name = out->items + start;
    if (name[0] == 'u')
        name[1] = (uint8_t)toupper(name[1]);
    name[0] = (uint8_t)toupper(name[0]);
    return true;
}

static void add_extension_dtype(ms_buffer *out, struct ms_object_reader *object_reader,
                                uint64_t dtype)
{
    const struct ms_type *type = ms_object_reader_type_of(object_reader, dtype);
    if (!type) {
        ms_buffer_add_text(out, "?");
    } else if (strcmp(type->name, "pandas.StringDtype") == 0 ||
               strcmp(type->name, "pandas.core.arrays.string_.StringDtype") == 0) {
        uint64_t missing = ms_attribute(object_reader, dtype, "_na_value");
        ms_buffer_add_text(out,
                           ms_kind_of(object_reader, missing) == MS_KIND_FLOAT ? "str" : "string");
    } else {
        ms_autofree char *name =
            ms_str_text(object_reader->objects, ms_class_attribute(object_reader, type, "name"));
        ms_buffer_add_format(out, "%.*s", DTYPE_NAME_MAX, name ?: type->short_name);
    }
}

void ms_add_pandas_dtype(ms_buffer *out, struct ms_object_reader *object_reader, uint64_t array)
{
    struct ms_numpy_array ndarray;
    struct backed_array backed;
    if (add_nullable_number(out, object_reader, array))
        return;
    if (ms_numpy_array_read(object_reader, array, &ndarray)) {
        ms_buffer_add_text(out, ms_add_numpy_dtype(out, object_reader, ndarray.dtype) ? "" : "?");
        return;
    }
    uint64_t dtype = read_backed(object_reader, array, &backed)
                         ? backed.dtype
                         : ms_attribute(object_reader, array, "_dtype");
    if (!ms_add_numpy_dtype(out, object_reader, dtype))
        add_extension_dtype(out, object_reader, dtype);
}
