#include "memspy/python/torch.h"

#include <stddef.h>

#include "memspy/python/extension.h"
#include "memspy/python/numpy.h"

/* The words of a c10::TensorImpl to search for its Python object, which is the 7th to the 9th. */
#define OWNER_WORD_MAX 12
/* In the pointer to that object, older releases use this bit to say which owns which. */
#define OWNERSHIP_BIT UINT64_C(1)
#define INLINE_DIMENSIONS_MAX 5

/* In the second byte of flags: a C++ or Python subclass computes the sizes, or the device. */
#define CUSTOM_SIZES 0x08
#define CUSTOM_DEVICE 0x80

enum {
    DEVICE_CPU = 0,
    DEVICE_CUDA = 1,
    DEVICE_META = 14,
};

/* What follows the pointer to the Python object. The fields before it differ between releases. */
struct tensor_fields {
    uint64_t dimension_count;
    uint64_t sizes_and_strides[INLINE_DIMENSIONS_MAX * 2]; /* or a pointer to them */
    int64_t storage_offset;
    int64_t element_count;
    uint16_t dtype;
    int8_t device[3]; /* an optional of a type and an index */
    uint8_t flags[2];
};

/* By c10::ScalarType, whose numbers are in saved models and so do not change. */
static const char *const dtypes[] = {
    "uint8",           "int8",
    "int16",           "int32",
    "int64",           "float16",
    "float32",         "float64",
    "complex32",       "complex64",
    "complex128",      "bool",
    "qint8",           "quint8",
    "qint32",          "bfloat16",
    "quint4x2",        "quint2x4",
    "bits1x8",         "bits2x4",
    "bits4x2",         "bits8",
    "bits16",          "float8_e5m2",
    "float8_e4m3fn",   "float8_e5m2fnuz",
    "float8_e4m3fnuz", "uint16",
    "uint32",          "uint64",
};

/* Returns the address of the tensor_fields in @impl, or 0 unless it points back at @object. */
static uint64_t find_fields(struct ms_objects objects, uint64_t impl, uint64_t object)
{
    uint64_t words[OWNER_WORD_MAX];
    if (!ms_peek(objects.reader, impl, words, sizeof(words)))
        return 0;
    for (size_t i = 0; i < MS_COUNT(words); i++) {
        if ((words[i] & ~OWNERSHIP_BIT) == object)
            return impl + (i + 1) * sizeof(*words);
    }
    return 0;
}

/* The sizes must multiply to the count of elements, which a misread layout would not give. */
static bool read_shape(struct ms_reader *reader, uint64_t address,
                       const struct tensor_fields *fields, struct ms_dimensions *ret)
{
    uint64_t sizes = fields->dimension_count > INLINE_DIMENSIONS_MAX
                         ? fields->sizes_and_strides[0]
                         : address + offsetof(struct tensor_fields, sizes_and_strides);
    if (fields->flags[1] & CUSTOM_SIZES || fields->storage_offset < 0 ||
        !ms_dimensions_read(reader, sizes, fields->dimension_count, ret))
        return false;
    int64_t product = 1;
    for (size_t i = 0; i < ret->count; i++) {
        if (__builtin_mul_overflow(product, ret->sizes[i], &product))
            return false;
    }
    return product == fields->element_count;
}

/* c10::optional has its flag before its value, and std::optional after. */
static void add_device(ms_buffer *out, const struct tensor_fields *fields, bool has_flag_first)
{
    const int8_t *device = fields->device + has_flag_first;
    if (fields->device[has_flag_first ? 0 : 2] != 1 || fields->flags[1] & CUSTOM_DEVICE)
        return;
    if (device[0] == DEVICE_CUDA && device[1] >= 0)
        ms_buffer_add_format(out, " device=cuda:%d", device[1]);
    else if ((device[0] == DEVICE_CPU || device[0] == DEVICE_META) && device[1] == -1)
        ms_buffer_add_text(out, device[0] == DEVICE_CPU ? " device=cpu" : " device=meta");
}

bool ms_add_tensor(ms_buffer *out, struct ms_object_reader *object_reader, uint64_t object)
{
    struct ms_objects objects = object_reader->objects;
    const struct ms_type *type = ms_object_reader_type_of(object_reader, object);
    /* The releases with this name have c10::optional. */
    const struct ms_type *old = ms_extension_base(object_reader, object, "torch._C._TensorBase");
    const struct ms_type *base =
        old ?: ms_extension_base(object_reader, object, "torch._C.TensorBase");
    /* The pointer to the TensorImpl comes first, or after the flag of a c10::MaybeOwned. */
    uint64_t words[2];
    if (!type || !ms_extension_read(objects, object, base, words, sizeof(words)))
        return false;
    uint64_t address =
        find_fields(objects, words[0], object) ?: find_fields(objects, words[1], object);
    struct tensor_fields fields;
    struct ms_dimensions shape;
    if (!address || !ms_peek(objects.reader, address, &fields, sizeof(fields)) ||
        !read_shape(objects.reader, address, &fields, &shape))
        return false;
    ms_buffer_add_format(out, "<%s shape=", type->name);
    ms_add_dimensions(out, &shape);
    ms_buffer_add_format(out, " dtype=%s",
                         fields.dtype < MS_COUNT(dtypes) ? dtypes[fields.dtype] : "?");
    add_device(out, &fields, old);
    ms_buffer_add_text(out, ">");
    return true;
}
