/*
 * Recognises the types of extension modules, whose instances are C structs. For the readers of
 * numpy, pandas and torch in python/.
 */
#pragma once

#include "memspy/python/type.h"

/* Whether @type is written in C. A class in Python can take any name, but lacks the struct. */
bool ms_is_extension_type(struct ms_objects objects, const struct ms_type *type);
/* Returns the extension type @name if @object is an instance of it, or else NULL. */
const struct ms_type *ms_extension_base(struct ms_object_reader *object_reader, uint64_t object,
                                        const char *name);
/* Returns the bytes that an instance of @type has after the object's header; 0 if @type is NULL. */
uint64_t ms_extension_size(struct ms_objects objects, const struct ms_type *type);
/* Copies the first @size of those bytes. Returns false if @type has fewer, or is NULL. */
bool ms_extension_read(struct ms_objects objects, uint64_t object, const struct ms_type *type,
                       void *into, size_t size);
