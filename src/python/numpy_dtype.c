/* Names a dtype as numpy does. Implements part of numpy.h. */
/* NOLINTBEGIN(misc-no-recursion): bounded by NESTING_MAX */
#include <inttypes.h>
#include <string.h>

#include "memspy/python/container.h"
#include "memspy/python/extension.h"
#include "memspy/python/literal.h"
#include "memspy/python/numpy.h"

/* The levels of records and subarrays, and the bytes of text, after which no field is begun. */
#define NESTING_MAX 4
#define LENGTH_MAX 200
#define FIELD_NAME_MAX 40
/* The most entries to search in a record's dict of fields, which has titles as well as names. */
#define FIELD_ENTRIES_MAX 256

/* numpy's own dtypes, but for StringDType, have numbers below this. */
#define BUILT_IN_COUNT 24
/* Those that other libraries register in the old way have numbers in this range. */
#define REGISTERED_FIRST 256
#define REGISTERED_END 1024
/* A time's unit follows an NpyAuxData. */
#define UNIT_OFFSET 32

/* The start of PyArray_Descr, which numpy 1 and 2 share. */
struct head {
    uint64_t scalar_type;
    char kind;
    char code;
    char byte_order;
    char flags;
    uint32_t number;
};

/*
 * The rest, in words after the object's header. The size of numpy.dtype tells the two apart: numpy
 * 2 keeps the last four fields in its subclasses.
 */
static const struct descr_layout {
    uint64_t base_size;
    uint64_t item_size_mask;
    unsigned item_size, subarray, fields, names, unit;
} layouts[] = {
    {80, UINT32_MAX, 2, 3, 4, 5, 8},
    {72, UINT64_MAX, 3, 9, 10, 11, 12},
};

struct writer {
    struct ms_object_reader *object_reader;
    ms_buffer *out;
    size_t start;
};

static bool add_dtype(const struct writer *writer, uint64_t dtype, unsigned depth);

const char *ms_numpy_unit_name(struct ms_numpy_unit unit)
{
    static const char *const names[] = {"Y",  "M",  "W",  NULL, "D",  "h",  "m", "s",
                                        "ms", "us", "ns", "ps", "fs", "as", ""};
    return unit.base < MS_COUNT(names) && unit.multiple > 0 ? names[unit.base] : NULL;
}

static bool add_unit(const struct writer *writer, uint64_t metadata)
{
    struct ms_numpy_unit unit;
    if (!ms_peek(writer->object_reader->objects.reader, metadata + UNIT_OFFSET, &unit,
                 sizeof(unit)))
        return false;
    const char *name = ms_numpy_unit_name(unit);
    if (name && *name && unit.multiple > 1)
        ms_buffer_add_format(writer->out, "[%d%s]", unit.multiple, name);
    else if (name && *name)
        ms_buffer_add_format(writer->out, "[%s]", name);
    return name;
}

/* Adds the item type and the shape of a field that is an array. */
static bool add_subarray(const struct writer *writer, uint64_t subarray, unsigned depth)
{
    struct ms_objects objects = writer->object_reader->objects;
    uint64_t sizes = ms_object_word(objects, subarray + sizeof(uint64_t));
    struct ms_dimensions shape = {.count =
                                      ms_object_field(objects, sizes, objects.layout->object_size)};
    if (ms_kind_of(writer->object_reader, sizes) != MS_KIND_TUPLE ||
        shape.count > MS_DIMENSIONS_MAX)
        return false;
    for (size_t i = 0; i < shape.count; i++) {
        if (!ms_int_read(objects, ms_tuple_item(objects, sizes, i), (uint64_t *)&shape.sizes[i]))
            return false;
    }
    if (!add_dtype(writer, ms_object_word(objects, subarray), depth + 1))
        return false;
    ms_buffer_add_text(writer->out, ", ");
    ms_add_dimensions(writer->out, &shape);
    return true;
}

/* Returns the dtype of the field @name. Renaming leaves the same strs in the names and the dict. */
static uint64_t field_dtype(struct ms_objects objects, const ms_dict_items *fields, uint64_t name)
{
    ms_vec_each(field, fields) {
        if (field->key == name)
            return ms_tuple_item(objects, field->value, 0);
    }
    return 0;
}

static bool add_record(const struct writer *writer, uint64_t names, uint64_t dict, unsigned depth)
{
    struct ms_objects objects = writer->object_reader->objects;
    ms_buffer *out = writer->out;
    ms_dict_items fields = {0};
    ms_dict_read(objects, dict, FIELD_ENTRIES_MAX, &fields);
    bool is_read = ms_kind_of(writer->object_reader, names) == MS_KIND_TUPLE;
    uint64_t count = ms_object_field(objects, names, objects.layout->object_size);
    uint64_t shown = 0;
    ms_buffer_add_text(out, "[");
    for (;
         is_read && shown < count && depth < NESTING_MAX && out->count - writer->start < LENGTH_MAX;
         shown++) {
        uint64_t name = ms_tuple_item(objects, names, shown);
        ms_buffer_add_text(out, shown ? ", (" : "(");
        is_read = ms_add_str_literal(out, objects, name, FIELD_NAME_MAX);
        ms_buffer_add_text(out, ", ");
        is_read = is_read && add_dtype(writer, field_dtype(objects, &fields, name), depth + 1);
        ms_buffer_add_text(out, ")");
    }
    if (shown < count)
        ms_buffer_add_format(out, "%s... (%" PRIu64 " more)", shown ? ", " : "", count - shown);
    ms_buffer_add_text(out, "]");
    ms_vec_free(&fields);
    return is_read;
}

/* Adds a name such as "float64". Returns false for the dtypes that have only a code. */
static bool add_name(ms_buffer *out, const struct head *head, uint64_t size)
{
    static const char kinds[] = "iufcMmbO";
    static const char *const words[] = {"int",      "uint",      "float", "complex",
                                        "datetime", "timedelta", "bool",  "object"};
    const char *kind = memchr(kinds, head->kind, MS_COUNT(words));
    if (!kind || head->byte_order == '>')
        return false;
    ms_buffer_add_text(out, words[kind - kinds]);
    if (*kind != 'b' && *kind != 'O')
        ms_buffer_add_decimal(out, size * 8);
    return true;
}

/* Adds a code such as "<f8". Inside a record, numpy leaves out the "|" that means no byte order. */
static void add_code(ms_buffer *out, const struct head *head, uint64_t size, bool is_field)
{
    const char *order = head->byte_order == '>'   ? ">"
                        : head->byte_order != '|' ? "<"
                        : is_field                ? ""
                                                  : "|";
    if (head->kind == 'b' || head->kind == 'O')
        ms_buffer_add_text(out, head->kind == 'b' ? "?" : "O");
    else
        ms_buffer_add_format(out, "%s%c%" PRIu64, order, head->kind,
                             head->kind == 'U' ? size / sizeof(uint32_t) : size);
}

static bool add_built_in(const struct writer *writer, uint64_t dtype, const struct head *head,
                         const struct descr_layout *layout, unsigned depth)
{
    struct ms_objects objects = writer->object_reader->objects;
    uint64_t size = ms_object_slot(objects, dtype, layout->item_size) & layout->item_size_mask;
    uint64_t subarray = ms_object_slot(objects, dtype, layout->subarray);
    uint64_t names = ms_object_slot(objects, dtype, layout->names);
    if (!head->kind || !strchr("biufcMmOSUV", head->kind) || size > INT64_MAX)
        return false;
    if (subarray)
        return depth <= NESTING_MAX && add_subarray(writer, subarray, depth);
    if (names)
        return add_record(writer, names, ms_object_slot(objects, dtype, layout->fields), depth);
    ms_buffer_add_text(writer->out, depth ? "'" : "");
    if (depth || !add_name(writer->out, head, size))
        add_code(writer->out, head, size, depth);
    bool is_read = (head->kind != 'M' && head->kind != 'm') ||
                   add_unit(writer, ms_object_slot(objects, dtype, layout->unit));
    ms_buffer_add_text(writer->out, depth ? "'" : "");
    return is_read;
}

static bool add_dtype(const struct writer *writer, uint64_t dtype, unsigned depth)
{
    struct ms_objects objects = writer->object_reader->objects;
    const struct ms_type *type = ms_object_reader_type_of(writer->object_reader, dtype);
    const struct ms_type *base = ms_extension_base(writer->object_reader, dtype, "numpy.dtype");
    struct head head;
    if (!type || !ms_extension_read(objects, dtype, base, &head, sizeof(head)))
        return false;
    if (head.number >= REGISTERED_FIRST && head.number < REGISTERED_END) {
        ms_autofree char *name = ms_type_full_name(objects, head.scalar_type);
        ms_buffer_add_text(writer->out, strrchr(name, '.') ? strrchr(name, '.') + 1 : name);
        return true;
    }
    if (head.number >= BUILT_IN_COUNT) {
        ms_buffer_add_text(writer->out, type->short_name);
        return true;
    }
    for (size_t i = 0; i < MS_COUNT(layouts); i++) {
        if (ms_extension_size(objects, base) == layouts[i].base_size)
            return add_built_in(writer, dtype, &head, &layouts[i], depth);
    }
    return false;
}

bool ms_add_numpy_dtype(ms_buffer *out, struct ms_object_reader *object_reader, uint64_t dtype)
{
    struct writer writer = {object_reader, out, out->count};
    bool is_read = add_dtype(&writer, dtype, 0);
    if (!is_read)
        out->count = writer.start;
    return is_read;
}
/* NOLINTEND(misc-no-recursion) */
