/* What type an object has, and which of the types that memspy knows that descends from. */
#pragma once

#include "memspy/base/map.h"
#include "memspy/python/object.h"

/* A field that holds an object, as __slots__ makes them. */
struct ms_member {
    char *name;
    int64_t offset;
};

typedef MS_VEC(struct ms_member) ms_members;

/* The caller frees these two. The first is NULL if it cannot be read; the second has the module. */
char *ms_type_name_in_c(struct ms_objects objects, uint64_t type);
char *ms_type_full_name(struct ms_objects objects, uint64_t type);
/* Of a function written in C. The caller frees it. NULL if it cannot be read. */
char *ms_built_in_name(struct ms_objects objects, uint64_t function);
/* Appends the type's own. */
void ms_type_read_members(struct ms_objects objects, uint64_t type, ms_members *ret);
void ms_members_free(ms_members *members);

/* Those that are printed alike stand together. */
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
    MS_KIND_AWAIT_WRAPPER,      /* its first field is what it stands for */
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
    const struct ms_type *founder; /* itself, or the base that gives it that kind */
    char *name;                    /* with its module */
    const char *short_name;
    ms_members members;
};

/* Objects, and the types met so far. Types can be freed, so one lens serves one moment. */
struct ms_object_reader {
    struct ms_objects objects;
    struct ms_map types;
};

void ms_object_reader_clear(struct ms_object_reader *object_reader);
/* NULL unless @object has a type. */
const struct ms_type *ms_object_reader_type_of(struct ms_object_reader *object_reader,
                                               uint64_t object);
enum ms_kind ms_kind_of(struct ms_object_reader *object_reader, uint64_t object);
/* Whether its class, or a base of that, has the full name @name. */
bool ms_is_instance(struct ms_object_reader *object_reader, uint64_t object, const char *name);
/* 0 if neither it nor a base has such a member. */
int64_t ms_member_offset(const struct ms_type *type, const char *name);
/* From its members or its dict; else 0. */
uint64_t ms_attribute(struct ms_object_reader *object_reader, uint64_t object, const char *name);
/* From its class or a base of that. */
uint64_t ms_class_attribute(struct ms_object_reader *object_reader, const struct ms_type *type,
                            const char *name);
