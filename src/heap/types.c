#include "memspy/heap/types.h"

#include <string.h>

#include "memspy/base/text.h"
#include "memspy/python/type.h"

/* A larger tp_basicsize or tp_itemsize shows that the memory is not a type. */
#define BASIC_SIZE_MAX (UINT64_C(1) << 28)
/* The fields of a type whose instances have more words than this are not named. */
#define NAMED_WORDS 256
#define BASES_MAX 200
#define MANAGED_PREFIX 16

static const struct {
    const char *name;
    enum ms_shape shape;
} shapes[] = {
    {"int", MS_SHAPE_INT},
    {"float", MS_SHAPE_FLOAT},
    {"str", MS_SHAPE_STR},
    {"bytes", MS_SHAPE_BYTES},
    {"tuple", MS_SHAPE_TUPLE},
    {"list", MS_SHAPE_LIST},
    {"dict", MS_SHAPE_DICT},
    {"frozendict", MS_SHAPE_DICT},
    {"collections.OrderedDict", MS_SHAPE_ORDERED_DICT},
    {"set", MS_SHAPE_SET},
    {"frozenset", MS_SHAPE_SET},
    {"bytearray", MS_SHAPE_BYTEARRAY},
    {"array.array", MS_SHAPE_ARRAY},
    {"collections.deque", MS_SHAPE_DEQUE},
    {"numpy.ndarray", MS_SHAPE_NDARRAY},
    {"weakref", MS_SHAPE_WEAKREF},
    {"weakproxy", MS_SHAPE_WEAKREF},
    {"weakcallableproxy", MS_SHAPE_WEAKREF},
    {"weakref.ReferenceType", MS_SHAPE_WEAKREF},
    {"weakref.ProxyType", MS_SHAPE_WEAKREF},
    {"weakref.CallableProxyType", MS_SHAPE_WEAKREF},
    {"datetime.time", MS_SHAPE_TIME},
    {"datetime.datetime", MS_SHAPE_TIME},
    {"type", MS_SHAPE_TYPE},
    {"frame", MS_SHAPE_FRAME},
    {"generator", MS_SHAPE_GENERATOR},
    {"coroutine", MS_SHAPE_GENERATOR},
    {"async_generator", MS_SHAPE_GENERATOR},
};

/* By full name. A subclass has the role of its base. */
static const struct {
    const char *name;
    enum ms_role role;
} roles[] = {
    {"type", MS_ROLE_CODE},
    {"module", MS_ROLE_CODE},
    {"PyCapsule", MS_ROLE_CODE},
    {"code", MS_ROLE_CODE},
    {"builtin_function_or_method", MS_ROLE_BUILT_IN},
    {"_io._IOBase", MS_ROLE_FILE},
    {"function", MS_ROLE_FUNCTION},
    {"functools._lru_cache_wrapper", MS_ROLE_LRU_CACHE},
    {"traceback", MS_ROLE_TRACEBACK},
    {"Context", MS_ROLE_CONTEXT},
    {"_contextvars.Context", MS_ROLE_CONTEXT},
    {"hamt", MS_ROLE_CONTEXT_NODE},
    {"hamt_array_node", MS_ROLE_CONTEXT_NODE},
    {"hamt_bitmap_node", MS_ROLE_CONTEXT_NODE},
    {"hamt_collision_node", MS_ROLE_CONTEXT_NODE},
    {"_thread._local", MS_ROLE_THREAD_LOCAL},
    {"weakref.WeakKeyDictionary", MS_ROLE_WEAK_TABLE},
    {"weakref.WeakValueDictionary", MS_ROLE_WEAK_TABLE},
    {"_weakrefset.WeakSet", MS_ROLE_WEAK_TABLE},
    {"coroutine", MS_ROLE_COROUTINE},
    {"asyncio.events.AbstractEventLoop", MS_ROLE_EVENT_LOOP},
    {"uvloop.loop.Loop", MS_ROLE_EVENT_LOOP},
    {"_asyncio.Future", MS_ROLE_FUTURE},
    {"asyncio.futures.Future", MS_ROLE_FUTURE},
    {"_asyncio.Task", MS_ROLE_TASK},
    {"asyncio.tasks.Task", MS_ROLE_TASK},
    {"TaskStepMethWrapper", MS_ROLE_TASK_CALLBACK},
    {"_asyncio.TaskStepMethWrapper", MS_ROLE_TASK_CALLBACK},
    {"TaskWakeupMethWrapper", MS_ROLE_TASK_CALLBACK},
    {"_asyncio.FutureIter", MS_ROLE_COROUTINE},
};

static enum ms_role role_of(const char *name, const struct ms_heap_type *base)
{
    for (size_t i = 0; i < MS_COUNT(roles); i++) {
        if (*name == *roles[i].name && strcmp(name, roles[i].name) == 0)
            return roles[i].role;
    }
    return base ? base->role : MS_ROLE_NONE;
}

char *ms_heap_str(struct ms_objects objects, uint64_t address, size_t limit)
{
    ms_autofree char *text = NULL;
    struct ms_error ignored;
    if (!address || ms_str_read(objects, address, &text, NULL, &ignored) < 0)
        return ms_strdup("?");
    if (strlen(text) <= limit)
        return ms_escape(text, "");
    while (limit && (text[limit] & 0xc0) == 0x80)
        limit--;
    ms_autofree char *cut = ms_format("%.*s...", (int)limit, text);
    return ms_escape(cut, "");
}

static void name_field(struct ms_heap_types *types, struct ms_heap_type *type, int64_t offset,
                       const char *name)
{
    size_t word = (size_t)offset / sizeof(uint64_t);
    if (offset < type->fields_start || offset >= type->fields_end || offset % sizeof(uint64_t))
        return;
    size_t words = (type->fields_end + sizeof(uint64_t) - 1) / sizeof(uint64_t);
    if (words > NAMED_WORDS)
        return;
    type->field_steps = type->field_steps ?: ms_alloc(words * sizeof(*type->field_steps));
    type->field_steps[word] = ms_heap_snapshot_keep(types->snapshot, ms_format(".%s", name));
}

static void name_fields(struct ms_heap_types *types, struct ms_heap_type *type,
                        const struct ms_heap_type *base, const char *name_in_c)
{
    const struct ms_layout *layout = types->objects.layout;
    for (uint32_t offset = 0; base && base->field_steps && offset < base->fields_end; offset += 8) {
        if (base->field_steps[offset / 8])
            name_field(types, type, offset, base->field_steps[offset / 8] + 1);
    }
    ms_members members = {0};
    ms_type_read_members(types->objects, type->address, &members);
    ms_vec_each(member, &members)
        name_field(types, type, member->offset, member->name);
    ms_members_free(&members);
    if (!type->is_class && strcmp(name_in_c, "function") == 0) {
        name_field(types, type, layout->function_defaults, "__defaults__");
        name_field(types, type, layout->function_keyword_defaults, "__kwdefaults__");
    }
    if (!type->is_class && strcmp(name_in_c, "cell") == 0)
        name_field(types, type, type->fields_start, "cell_contents");
    /* An exception ends with its traceback, context and cause, and a flag. */
    if (!type->is_class && strcmp(name_in_c, "BaseException") == 0) {
        name_field(types, type, type->fields_start + 8, "args");
        name_field(types, type, type->basic_size - 32, "__traceback__");
        name_field(types, type, type->basic_size - 24, "__context__");
        name_field(types, type, type->basic_size - 16, "__cause__");
    }
    if (type->role == MS_ROLE_TRACEBACK)
        name_field(types, type, type->fields_start, "tb_next");
}

static void find_fields(struct ms_heap_type *type, const struct ms_layout *layout)
{
    uint32_t header_size = (uint32_t)layout->object_type + sizeof(uint64_t);
    type->fields_start = type->shape_size;
    type->fields_end = type->basic_size;
    switch (type->shape) {
    case MS_SHAPE_INT:
    case MS_SHAPE_BYTES:
    case MS_SHAPE_TUPLE:
        type->fields_end = 0;
        break;
    case MS_SHAPE_FRAME:
        type->fields_start = header_size;
        type->fields_end = (uint32_t)(ms_has(layout->frame_object_data) ? layout->frame_object_data
                                                                        : layout->frame_position);
        break;
    case MS_SHAPE_GENERATOR:
        type->fields_start = header_size;
        type->fields_end = (uint32_t)layout->generator_frame;
        break;
    case MS_SHAPE_PLAIN:
    case MS_SHAPE_NDARRAY:
    case MS_SHAPE_TYPE:
        type->fields_start = header_size;
        break;
    default:
        break;
    }
}

static void find_shape(struct ms_heap_type *type, const struct ms_heap_type *base,
                       const struct ms_layout *layout, const char *name_in_c)
{
    type->shape = base ? base->shape : MS_SHAPE_PLAIN;
    type->shape_size = base ? base->shape_size : type->basic_size;
    type->has_shape_by_descent = true;
    for (size_t i = 0; i < MS_COUNT(shapes) && !type->is_class; i++) {
        /* Up to 3.10 a generator only points at its frame. */
        if (strcmp(name_in_c, shapes[i].name) != 0 ||
            (shapes[i].shape == MS_SHAPE_GENERATOR && !ms_has(layout->generator_frame)))
            continue;
        type->shape = shapes[i].shape;
        type->shape_size = type->basic_size;
        type->has_shape_by_descent = false;
    }
    find_fields(type, layout);
    if (type->is_class)
        type->opaque_base = base ? base->opaque_base : NULL;
    else if (!(type->flags & MS_TYPE_HAS_GC) && type->fields_start < type->fields_end)
        type->opaque_base = type;
}

/* Returns the address of the type that is its own type, if @address leads to one as types do; or 0.
 */
static uint64_t last_metatype(const struct ms_heap_types *types, uint64_t address)
{
    const struct ms_copy *copy = types->copy;
    const struct ms_layout *layout = types->objects.layout;
    uint64_t meta = ms_copy_word(copy, address + layout->object_type);
    /* Most candidates are no types, so the tests that read only @address come first. */
    if (address % sizeof(uint64_t) || meta % sizeof(uint64_t) ||
        ms_copy_word(copy, address + layout->type_item_size) >= BASIC_SIZE_MAX ||
        ms_copy_word(copy, address + layout->type_basic_size) - layout->object_size >=
            BASIC_SIZE_MAX ||
        !(ms_copy_word(copy, address + layout->type_flags) & MS_TYPE_READY))
        return 0;
    for (int steps = 0; steps < BASES_MAX; steps++) {
        if (!ms_copy_has(copy, meta) ||
            !(ms_copy_word(copy, meta + layout->type_flags) & MS_TYPE_IS_TYPE))
            return 0;
        uint64_t next = ms_copy_word(copy, meta + layout->object_type);
        if (next == meta)
            return meta;
        meta = next;
    }
    return 0;
}

bool ms_may_be_heap_type(const struct ms_heap_types *types, uint64_t address)
{
    return last_metatype(types, address) != 0;
}

/* Only `type` is its own type. Its name is read once, since that takes a system call. */
static bool looks_like_type(struct ms_heap_types *types, uint64_t address)
{
    uint64_t meta = last_metatype(types, address);
    if (meta && meta != types->type_of_types && ms_type_is_named(types->objects, meta, "type"))
        types->type_of_types = meta;
    return meta && meta == types->type_of_types;
}

/* Whether referents.c would find nothing in an instance. One of a class refers to its class. */
static bool is_leaf(const struct ms_heap_type *type)
{
    if (type->flags & (MS_TYPE_ON_HEAP | MS_TYPE_MANAGED_DICT) || type->dict_offset ||
        type->fields_start < type->fields_end)
        return false;
    return type->shape == MS_SHAPE_INT || type->shape == MS_SHAPE_FLOAT ||
           type->shape == MS_SHAPE_STR || type->shape == MS_SHAPE_BYTES;
}

static struct ms_heap_type *add_type(struct ms_heap_types *types, uint64_t address,
                                     const struct ms_heap_type *base)
{
    const struct ms_copy *copy = types->copy;
    const struct ms_layout *layout = types->objects.layout;
    ms_autofree char *name = ms_type_name_in_c(types->objects, address) ?: ms_strdup("?");
    uint64_t flags = ms_copy_word(copy, address + layout->type_flags);
    bool is_managed = ms_has(layout->managed_dict) &&
                      flags & (MS_TYPE_MANAGED_DICT | MS_TYPE_MANAGED_WEAK_REFERENCES);
    bool has_gc_header = ms_has(layout->gc_header_size) && flags & MS_TYPE_HAS_GC;
    struct ms_heap_type *type = ms_alloc(sizeof(*type));
    *type = (struct ms_heap_type){
        .address = address,
        .number = (uint32_t)types->all.count,
        .flags = flags,
        .is_class = flags & MS_TYPE_ON_HEAP && !strchr(name, '.'),
        .prefix = (is_managed ? MANAGED_PREFIX : 0) +
                  (has_gc_header ? (uint32_t)layout->gc_header_size : 0),
        .basic_size = (uint32_t)ms_copy_word(copy, address + layout->type_basic_size),
        .item_size = (uint32_t)ms_copy_word(copy, address + layout->type_item_size),
        .dict_offset = (int32_t)ms_copy_word(copy, address + layout->type_dict_offset),
        .weak_offset = (int32_t)ms_copy_word(copy, address + layout->type_weak_offset),
        .shared_keys =
            flags & MS_TYPE_ON_HEAP ? ms_copy_word(copy, address + layout->type_shared_keys) : 0,
    };
    type->name = ms_heap_snapshot_keep(types->snapshot, ms_type_full_name(types->objects, address));
    type->role = role_of(type->name, base);
    find_shape(type, base, layout, name);
    name_fields(types, type, base, name);
    type->is_leaf = is_leaf(type);
    type->keys = ms_keys_read(copy, layout, type->shared_keys);
    ms_vec_push(&types->all, type);
    return ms_map_put(&types->by_address, address)->pointer = type;
}

/* Returns the type at @address, or NULL. Adds it if it is new, after its bases. */
static struct ms_heap_type *add_with_bases(struct ms_heap_types *types, uint64_t address)
{
    uint64_t new_types[BASES_MAX];
    size_t count = 0;
    struct ms_heap_type *type = NULL;
    while (count < BASES_MAX && !(type = ms_map_get(&types->by_address, address)) &&
           looks_like_type(types, address)) {
        new_types[count++] = address;
        address = ms_copy_word(types->copy, address + types->objects.layout->type_base);
    }
    while (count--)
        type = ms_map_get(&types->by_address, new_types[count])
                   ?: add_type(types, new_types[count], type);
    return type;
}

struct ms_heap_type *ms_heap_type_at(struct ms_heap_types *types, uint64_t address)
{
    __auto_type recent = &types->recent[address / 32 % MS_RECENT_TYPES];
    if (recent->address == address)
        return recent->type;
    struct ms_heap_type *type =
        ms_copy_has(types->copy, address) ? add_with_bases(types, address) : NULL;
    if (type)
        *recent = (__typeof__(*recent)){address, type};
    return type;
}

void ms_heap_types_free(struct ms_heap_types *types)
{
    ms_vec_each(type, &types->all) {
        free((void *)(*type)->field_steps);
        free(*type);
    }
    ms_vec_free(&types->all);
    ms_map_free(&types->by_address);
}
