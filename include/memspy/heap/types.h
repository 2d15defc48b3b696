/*
 * The types in a heap copy, each with what is needed to measure its instances and follow their
 * fields. Part of the object table.
 */
#pragma once

#include "memspy/heap/dict_keys.h"
#include "memspy/heap/snapshot.h"
#include "memspy/python/object.h"
#include "memspy/target/copy.h"

/* The built-in or well-known type whose layout an instance starts with. */
enum ms_shape {
    MS_SHAPE_PLAIN,
    MS_SHAPE_INT,
    MS_SHAPE_FLOAT,
    MS_SHAPE_STR,
    MS_SHAPE_BYTES,
    MS_SHAPE_TUPLE,
    MS_SHAPE_LIST,
    MS_SHAPE_DICT,
    MS_SHAPE_ORDERED_DICT,
    MS_SHAPE_SET,
    MS_SHAPE_BYTEARRAY,
    MS_SHAPE_ARRAY,
    MS_SHAPE_DEQUE,
    MS_SHAPE_NDARRAY,
    MS_SHAPE_WEAKREF,
    MS_SHAPE_TIME, /* its last field, tzinfo, exists only if it is aware */
    MS_SHAPE_TYPE,
    MS_SHAPE_FRAME,
    MS_SHAPE_GENERATOR,
};

/* What a type is for, where that decides how a path through it is named or followed. */
enum ms_role {
    MS_ROLE_NONE,
    MS_ROLE_CODE, /* classes, modules and C functions, whose pointers lead into libraries' data */
    MS_ROLE_BUILT_IN, /* a C function, which is also code */
    MS_ROLE_FILE,     /* the unused part of its buffer has stale pointers */
    MS_ROLE_FUNCTION,
    MS_ROLE_LRU_CACHE,
    MS_ROLE_TRACEBACK,
    MS_ROLE_CONTEXT,
    MS_ROLE_CONTEXT_NODE,
    MS_ROLE_THREAD_LOCAL,
    MS_ROLE_WEAK_TABLE,
    MS_ROLE_COROUTINE,
    MS_ROLE_EVENT_LOOP,
    MS_ROLE_FUTURE,
    MS_ROLE_TASK,
    MS_ROLE_TASK_CALLBACK,
};

/* noise.c classifies this many words of an instance: one for each bit of @noisy_words. */
#define MS_JUDGED_WORDS 64

struct ms_heap_type {
    uint64_t address;
    uint32_t number;
    const char *name;
    enum ms_shape shape;
    enum ms_role role;
    uint64_t flags;
    bool is_class;       /* made by a class statement */
    uint32_t prefix;     /* the bytes before an instance, in its block */
    uint32_t basic_size; /* this and the next three are copied from the PyTypeObject */
    uint32_t item_size;
    int32_t dict_offset;
    int32_t weak_offset;
    uint32_t shape_size; /* the basic size of the type that gives the shape */
    bool has_shape_by_descent;
    bool is_leaf; /* its instances refer to nothing */
    uint64_t shared_keys;
    struct ms_keys keys; /* those at @shared_keys */

    /*
     * Any word between these offsets may be a reference. One that has an entry in @field_steps is
     * known to be.
     */
    uint32_t fields_start;
    uint32_t fields_end;
    const char **field_steps; /* by word; may be NULL */
    uint64_t noisy_words;     /* a bit for each word that often holds a non-address */
    /* Its base type in C, if that has fields that the GC cannot see. */
    const struct ms_heap_type *opaque_base;

    uint64_t count;
    uint64_t bytes;
};

/* Entries in the direct-mapped cache in front of @by_address. */
#define MS_RECENT_TYPES 4096

struct ms_heap_types {
    const struct ms_copy *copy;
    struct ms_objects objects;
    struct ms_heap_snapshot *snapshot; /* keeps the names */
    MS_VEC(struct ms_heap_type *) all;
    struct ms_map by_address;
    struct {
        uint64_t address;
        struct ms_heap_type *type;
    } recent[MS_RECENT_TYPES];
    uint64_t type_of_types; /* the address of `type`, once it has been met */
};

/*
 * Returns the type at @address if it has been read, or else NULL. It changes nothing, so helpers
 * may call it.
 */
static inline struct ms_heap_type *ms_heap_type_known(const struct ms_heap_types *types,
                                                      uint64_t address)
{
    size_t index = address / 32 % MS_RECENT_TYPES;
    return types->recent[index].address == address ? types->recent[index].type
                                                   : ms_map_get(&types->by_address, address);
}

/* False if there is surely no type at @address. Helpers may call it. */
bool ms_may_be_heap_type(const struct ms_heap_types *types, uint64_t address);
/* Returns the type at @address, reading it if it is new, or NULL if there is none. */
struct ms_heap_type *ms_heap_type_at(struct ms_heap_types *types, uint64_t address);
void ms_heap_types_free(struct ms_heap_types *types);

/* Returns a str escaped for display and cut at @limit bytes, or "?". The caller frees it. */
char *ms_heap_str(struct ms_objects objects, uint64_t address, size_t limit);
