#include "memspy/python/type.h"

#include <string.h>

#include "memspy/base/text.h"

#define NAME_SIZE_MAX 200
#define MEMBERS_MAX 4096
#define BASES_MAX 100
#define TYPES_MAX 100000

/* A PyMemberDef, and its two kinds that hold an object. */
struct member {
    uint64_t name;
    int32_t kind;
    int64_t offset;
    uint64_t rest[2];
};
#define MEMBER_OBJECT 6
#define MEMBER_OBJECT_OR_ERROR 16

static const struct {
    const char *name;
    enum ms_kind kind;
} named_kinds[] = {
    {"NoneType", MS_KIND_NONE},
    {"ellipsis", MS_KIND_ELLIPSIS},
    {"NotImplementedType", MS_KIND_NOT_IMPLEMENTED},
    {"bool", MS_KIND_BOOL},
    {"float", MS_KIND_FLOAT},
    {"complex", MS_KIND_COMPLEX},
    {"bytearray", MS_KIND_BYTEARRAY},
    {"collections.deque", MS_KIND_DEQUE},
    {"set", MS_KIND_SET},
    {"frozenset", MS_KIND_FROZENSET},
    {"collections.OrderedDict", MS_KIND_ORDERED_DICT},
    {"collections.defaultdict", MS_KIND_DEFAULT_DICT},
    {"range", MS_KIND_RANGE},
    {"datetime.date", MS_KIND_DATE},
    {"datetime.datetime", MS_KIND_DATETIME},
    {"datetime.time", MS_KIND_TIME},
    {"datetime.timedelta", MS_KIND_TIMEDELTA},
    {"decimal.Decimal", MS_KIND_DECIMAL},
    {"code", MS_KIND_CODE},
    {"module", MS_KIND_MODULE},
    {"cell", MS_KIND_CELL},
    {"function", MS_KIND_FUNCTION},
    {"method", MS_KIND_METHOD},
    {"builtin_function_or_method", MS_KIND_BUILT_IN},
    {"method_descriptor", MS_KIND_METHOD_DESCRIPTOR},
    {"functools.partial", MS_KIND_PARTIAL},
    {"frame", MS_KIND_FRAME},
    {"generator", MS_KIND_GENERATOR},
    {"coroutine", MS_KIND_COROUTINE},
    {"async_generator", MS_KIND_ASYNC_GENERATOR},
    {"coroutine_wrapper", MS_KIND_AWAIT_WRAPPER},
    {"async_generator_asend", MS_KIND_AWAIT_WRAPPER},
    {"async_generator_athrow", MS_KIND_AWAIT_WRAPPER},
    {"anext_awaitable", MS_KIND_AWAIT_WRAPPER},
    {"_asyncio.Future", MS_KIND_FUTURE},
    {"_asyncio.Task", MS_KIND_TASK},
    {"_thread.lock", MS_KIND_LOCK},
    {"_thread.RLock", MS_KIND_RLOCK},
    {"_io.BufferedReader", MS_KIND_BUFFERED_FILE},
    {"_io.BufferedWriter", MS_KIND_BUFFERED_FILE},
    {"_io.BufferedRandom", MS_KIND_BUFFERED_FILE},
    {"_queue.SimpleQueue", MS_KIND_SIMPLE_QUEUE},
    {"_multiprocessing.SemLock", MS_KIND_PROCESS_LOCK},
};

/* Kinds that tp_flags shows. They need no type name, which a core without its binaries lacks. */
static const struct {
    uint64_t flag;
    enum ms_kind kind;
} flagged_kinds[] = {
    {MS_TYPE_IS_INT, MS_KIND_INT},     {MS_TYPE_IS_LIST, MS_KIND_LIST},
    {MS_TYPE_IS_TUPLE, MS_KIND_TUPLE}, {MS_TYPE_IS_BYTES, MS_KIND_BYTES},
    {MS_TYPE_IS_STR, MS_KIND_STR},     {MS_TYPE_IS_DICT, MS_KIND_DICT},
    {MS_TYPE_IS_TYPE, MS_KIND_TYPE},   {MS_TYPE_IS_EXCEPTION, MS_KIND_EXCEPTION},
};

static char *read_name(struct ms_reader *reader, uint64_t address)
{
    char text[NAME_SIZE_MAX + 1] = {0};
    struct ms_span span = {.address = address, .size = NAME_SIZE_MAX, .into = text};
    return reader->gather(reader, &span, 1) ? ms_strdup(text) : NULL;
}

char *ms_type_name_in_c(struct ms_objects objects, uint64_t type)
{
    return read_name(objects.reader, ms_object_field(objects, type, objects.layout->type_name));
}

char *ms_built_in_name(struct ms_objects objects, uint64_t function)
{
    return read_name(objects.reader, ms_object_word(objects, ms_object_slot(objects, function, 0)));
}

char *ms_type_full_name(struct ms_objects objects, uint64_t type)
{
    const struct ms_layout *layout = objects.layout;
    bool is_on_heap = ms_object_field(objects, type, layout->type_flags) & MS_TYPE_ON_HEAP;
    uint64_t dict = is_on_heap ? ms_object_field(objects, type, layout->type_dict) : 0;
    ms_autofree char *module = ms_str_text(objects, ms_dict_get(objects, dict, "__module__"));
    ms_autofree char *name =
        module ? ms_str_text(objects, ms_object_field(objects, type, layout->type_qualified_name))
               : NULL;
    if (!name)
        return ms_type_name_in_c(objects, type) ?: ms_strdup("?");
    return strcmp(module, "builtins") == 0
               ? ms_format("%.*s", NAME_SIZE_MAX, name)
               : ms_format("%.*s.%.*s", NAME_SIZE_MAX, module, NAME_SIZE_MAX, name);
}

void ms_type_read_members(struct ms_objects objects, uint64_t type, ms_members *ret)
{
    uint64_t members = ms_object_field(objects, type, objects.layout->type_members);
    struct member member;
    for (size_t i = 0;
         members && i < MEMBERS_MAX &&
         ms_peek(objects.reader, members + i * sizeof(member), &member, sizeof(member)) &&
         member.name;
         i++) {
        bool holds_object = member.kind == MEMBER_OBJECT || member.kind == MEMBER_OBJECT_OR_ERROR;
        char *name = holds_object ? read_name(objects.reader, member.name) : NULL;
        if (name)
            ms_vec_push(ret, (struct ms_member){name, (int32_t)member.offset});
    }
}

void ms_members_free(ms_members *members)
{
    ms_vec_each(member, members)
        free(member->name);
    ms_vec_free(members);
}

/* Returns the kind that @type itself introduces, or MS_KIND_OTHER. */
static enum ms_kind own_kind(struct ms_objects objects, const struct ms_type *type)
{
    uint64_t flags = ms_object_field(objects, type->address, objects.layout->type_flags);
    ms_autofree char *name = ms_type_name_in_c(objects, type->address);
    if (name && flags & MS_TYPE_ON_HEAP && !strchr(name, '.'))
        return MS_KIND_OTHER;
    /* Cython's coroutine types may have CPython's names, but only Cython's have these members. */
    if (ms_member_offset(type, "cr_await") || ms_member_offset(type, "gi_yieldfrom"))
        return MS_KIND_COMPILED_COROUTINE;
    bool is_cythons = name && ms_starts_with(name, "_cython_");
    for (size_t i = 0; name && i < MS_COUNT(named_kinds); i++) {
        bool is_alike = is_cythons && named_kinds[i].kind == MS_KIND_AWAIT_WRAPPER;
        if (strcmp(is_alike ? type->short_name : name, named_kinds[i].name) == 0)
            return named_kinds[i].kind;
    }
    for (size_t i = 0; type->kind == MS_KIND_OTHER && i < MS_COUNT(flagged_kinds); i++) {
        if (flags & flagged_kinds[i].flag)
            return flagged_kinds[i].kind;
    }
    return MS_KIND_OTHER;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by BASES_MAX */
static const struct ms_type *type_at(struct ms_object_reader *object_reader, uint64_t address,
                                     int depth)
{
    struct ms_objects objects = object_reader->objects;
    struct ms_type *type = ms_map_get(&object_reader->types, address);
    if (type || depth > BASES_MAX || object_reader->types.count >= TYPES_MAX ||
        address % sizeof(uint64_t) || !ms_object_is(objects, address, MS_TYPE_IS_TYPE))
        return type;

    uint64_t base_address = ms_object_field(objects, address, objects.layout->type_base);
    const struct ms_type *base = type_at(object_reader, base_address, depth + 1);
    if (base_address && !base)
        return NULL;
    type = ms_alloc(sizeof(*type));
    *type = (struct ms_type){
        .address = address,
        .base = base,
        .size = (uint32_t)ms_object_field(objects, address, objects.layout->type_basic_size),
        .kind = base ? base->kind : MS_KIND_OTHER,
        .kind_base = base ? base->kind_base : type,
        .name = ms_type_full_name(objects, address),
    };
    type->short_name = strrchr(type->name, '.') ? strrchr(type->name, '.') + 1 : type->name;
    ms_type_read_members(objects, address, &type->members);
    enum ms_kind kind = own_kind(objects, type);
    if (kind != MS_KIND_OTHER) {
        type->kind = kind;
        type->kind_base = type;
    }
    return ms_map_put(&object_reader->types, address)->pointer = type;
}

const struct ms_type *ms_object_reader_type_of(struct ms_object_reader *object_reader,
                                               uint64_t object)
{
    uint64_t address = object % sizeof(uint64_t)
                           ? 0
                           : ms_object_field(object_reader->objects, object,
                                             object_reader->objects.layout->object_type);
    return address ? type_at(object_reader, address, 0) : NULL;
}

enum ms_kind ms_kind_of(struct ms_object_reader *object_reader, uint64_t object)
{
    const struct ms_type *type = ms_object_reader_type_of(object_reader, object);
    return type ? type->kind : MS_KIND_NO_OBJECT;
}

bool ms_is_instance(struct ms_object_reader *object_reader, uint64_t object, const char *name)
{
    const struct ms_type *type = ms_object_reader_type_of(object_reader, object);
    while (type && strcmp(type->name, name) != 0)
        type = type->base;
    return type;
}

int64_t ms_member_offset(const struct ms_type *type, const char *name)
{
    for (; type; type = type->base) {
        ms_vec_each(member, &type->members) {
            if (strcmp(member->name, name) == 0)
                return member->offset;
        }
    }
    return 0;
}

uint64_t ms_attribute(struct ms_object_reader *object_reader, uint64_t object, const char *name)
{
    const struct ms_type *type = ms_object_reader_type_of(object_reader, object);
    int64_t offset = ms_member_offset(type, name);
    if (offset)
        return ms_object_field(object_reader->objects, object, offset);
    return type ? ms_instance_attribute(object_reader->objects, object, name) : 0;
}

uint64_t ms_class_attribute(struct ms_object_reader *object_reader, const struct ms_type *type,
                            const char *name)
{
    struct ms_objects objects = object_reader->objects;
    uint64_t value = 0;
    for (; type && !value; type = type->base)
        value = ms_dict_get(
            objects, ms_object_field(objects, type->address, objects.layout->type_dict), name);
    return value;
}

void ms_object_reader_clear(struct ms_object_reader *object_reader)
{
    ms_map_each(entry, &object_reader->types) {
        struct ms_type *type = entry->pointer;
        ms_members_free(&type->members);
        free(type->name);
        free(type);
    }
    ms_map_free(&object_reader->types);
}
