/*
 * Reads an object's type, and finds which known type it descends from. For repr.c, the other object
 * readers in python/, dump/ and heap/types.c.
 */
#pragma once

#include "memspy/base/map.h"
#include "memspy/python/object.h"

/* A field that holds an object, as __slots__ makes them. */
struct ms_member {
    char *name;
    int64_t offset;
};

typedef MS_VEC(struct ms_member) ms_members;

/* Returns tp_name, which the caller frees, or NULL if it cannot be read. */
char *ms_type_name_in_c(struct ms_objects objects, uint64_t type);
/* Returns the qualified name, with the module unless that is builtins. The caller frees it. */
char *ms_type_full_name(struct ms_objects objects, uint64_t type);
/* Returns the name of a C function, which the caller frees, or NULL if it cannot be read. */
char *ms_built_in_name(struct ms_objects objects, uint64_t function);
/* Appends the members that @type itself defines, without inherited ones. */
void ms_type_read_members(struct ms_objects objects, uint64_t type, ms_members *ret);
void ms_members_free(ms_members *members);

/* The types that memspy knows. The order matters: code tests for ranges of similar kinds. */
enum ms_kind {
    MS_KIND_NO_OBJECT,
    MS_KIND_OTHER,
    MS_KIND_NONE,
    MS_KIND_ELLIPSIS,
    MS_KIND_NOT_IMPLEMENTED,
    MS_KIND_BOOL,
    MS_KIND_INT,
    MS_KIND_FLOAT,
    MS_KIND_COMPLEX,
    MS_KIND_STR,
    MS_KIND_BYTES,
    MS_KIND_BYTEARRAY,
    MS_KIND_TUPLE,
    MS_KIND_LIST,
    MS_KIND_DEQUE,
    MS_KIND_SET,
    MS_KIND_FROZENSET,
    MS_KIND_DICT,
    MS_KIND_ORDERED_DICT,
    MS_KIND_DEFAULT_DICT,
    MS_KIND_RANGE,
    MS_KIND_DATE,
    MS_KIND_DATETIME,
    MS_KIND_TIME,
    MS_KIND_TIMEDELTA,
    MS_KIND_DECIMAL,
    MS_KIND_EXCEPTION,
    MS_KIND_TYPE,
    MS_KIND_MODULE,
    MS_KIND_CELL,
    MS_KIND_FUNCTION,
    MS_KIND_METHOD,
    MS_KIND_BUILT_IN,
    MS_KIND_METHOD_DESCRIPTOR,
    MS_KIND_PARTIAL,
    MS_KIND_CODE,
    MS_KIND_FRAME,
    MS_KIND_GENERATOR,
    MS_KIND_COROUTINE,
    MS_KIND_ASYNC_GENERATOR,
    MS_KIND_COMPILED_COROUTINE, /* Cython's */
    MS_KIND_AWAIT_WRAPPER,      /* its first field is the wrapped coroutine or generator */
    MS_KIND_FUTURE,
    MS_KIND_TASK,
    MS_KIND_LOCK,
    MS_KIND_RLOCK,
    MS_KIND_BUFFERED_FILE,
    MS_KIND_SIMPLE_QUEUE,
    MS_KIND_PROCESS_LOCK,
};

struct ms_type {
    uint64_t address;
    const struct ms_type *base; /* NULL for `object` */
    uint64_t size;
    enum ms_kind kind;
    const struct ms_type *kind_base; /* itself, or the base that gives it that kind */
    char *name;                      /* with its module */
    const char *short_name;
    ms_members members;
};

/*
 * Reads objects with a cache of their types. The target can free types, so clear the cache before
 * reading the process at a later time.
 */
struct ms_object_reader {
    struct ms_objects objects;
    struct ms_map types;
};

void ms_object_reader_clear(struct ms_object_reader *object_reader);
/* Returns the type of @object, or NULL if it has no valid type. */
const struct ms_type *ms_object_reader_type_of(struct ms_object_reader *object_reader,
                                               uint64_t object);
enum ms_kind ms_kind_of(struct ms_object_reader *object_reader, uint64_t object);
/* Whether the class of @object, or one of its bases, has the full name @name. */
bool ms_is_instance(struct ms_object_reader *object_reader, uint64_t object, const char *name);
/* Returns the offset of the member @name in @type or a base, or 0 if there is none. */
int64_t ms_member_offset(const struct ms_type *type, const char *name);
/* Returns the attribute @name from @object's members or its dict, or 0. */
uint64_t ms_attribute(struct ms_object_reader *object_reader, uint64_t object, const char *name);
/* Returns the attribute @name from the dict of @type or of a base, or 0. */
uint64_t ms_class_attribute(struct ms_object_reader *object_reader, const struct ms_type *type,
                            const char *name);
