#include "memspy/python/extension.h"

#include <string.h>

/* A bit of tp_flags that only C code can set. */
#define TYPE_IMMUTABLE (UINT64_C(1) << 8)

/* Cython leaves its heap types mutable, but those that memspy reads have a table of C methods. */
bool ms_is_extension_type(struct ms_objects objects, const struct ms_type *type)
{
    uint64_t flags = ms_object_field(objects, type->address, objects.layout->type_flags);
    uint64_t dict = ms_object_field(objects, type->address, objects.layout->type_dict);
    return !(flags & MS_TYPE_ON_HEAP) || flags & TYPE_IMMUTABLE ||
           ms_dict_get(objects, dict, "__pyx_vtable__");
}

const struct ms_type *ms_extension_base(struct ms_object_reader *object_reader, uint64_t object,
                                        const char *name)
{
    const struct ms_type *type = ms_object_reader_type_of(object_reader, object);
    while (type &&
           (strcmp(type->name, name) != 0 || !ms_is_extension_type(object_reader->objects, type)))
        type = type->base;
    return type;
}

uint64_t ms_extension_size(struct ms_objects objects, const struct ms_type *type)
{
    uint64_t header = (uint64_t)objects.layout->object_size;
    return type && type->size > header ? type->size - header : 0;
}

bool ms_extension_read(struct ms_objects objects, uint64_t object, const struct ms_type *type,
                       void *into, size_t size)
{
    return ms_extension_size(objects, type) >= size &&
           ms_peek(objects.reader, object + objects.layout->object_size, into, size);
}
