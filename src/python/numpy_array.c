/* Reads an ndarray's shape. Implements part of numpy.h. */
#include <inttypes.h>

#include "memspy/python/extension.h"
#include "memspy/python/numpy.h"

/* The start of PyArrayObject_fields, which is in numpy's ABI. */
struct array_fields {
    uint64_t data;
    uint32_t dimension_count;
    uint64_t dimensions;
    uint64_t strides;
    uint64_t base;
    uint64_t dtype;
};

bool ms_dimensions_read(struct ms_reader *reader, uint64_t address, uint64_t count,
                        struct ms_dimensions *ret)
{
    if (count > MS_DIMENSIONS_MAX ||
        (count && !ms_peek(reader, address, ret->sizes, count * sizeof(*ret->sizes))))
        return false;
    ret->count = count;
    for (size_t i = 0; i < count; i++) {
        if (ret->sizes[i] < 0)
            return false;
    }
    return true;
}

void ms_add_dimensions(ms_buffer *out, const struct ms_dimensions *dimensions)
{
    ms_buffer_add_text(out, "(");
    for (size_t i = 0; i < dimensions->count; i++)
        ms_buffer_add_format(out, "%s%" PRId64, i ? ", " : "", dimensions->sizes[i]);
    ms_buffer_add_text(out, dimensions->count == 1 ? ",)" : ")");
}

bool ms_numpy_array_read(struct ms_object_reader *object_reader, uint64_t object,
                         struct ms_numpy_array *ret)
{
    struct ms_objects objects = object_reader->objects;
    const struct ms_type *base = ms_extension_base(object_reader, object, "numpy.ndarray");
    struct array_fields fields;
    if (!ms_extension_read(objects, object, base, &fields, sizeof(fields)))
        return false;
    ret->dtype = fields.dtype;
    return ms_extension_base(object_reader, fields.dtype, "numpy.dtype") &&
           ms_dimensions_read(objects.reader, fields.dimensions, fields.dimension_count,
                              &ret->shape);
}

bool ms_add_numpy_array(ms_buffer *out, struct ms_object_reader *object_reader, uint64_t object)
{
    const struct ms_type *type = ms_object_reader_type_of(object_reader, object);
    struct ms_numpy_array array;
    if (!type || !ms_numpy_array_read(object_reader, object, &array))
        return false;
    ms_buffer_add_format(out, "<%s shape=", type->name);
    ms_add_dimensions(out, &array.shape);
    ms_buffer_add_text(out, " dtype=");
    ms_buffer_add_text(out, ms_add_numpy_dtype(out, object_reader, array.dtype) ? ">" : "?>");
    return true;
}
