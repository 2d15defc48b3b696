/* NOLINTBEGIN(misc-no-recursion): bounded by DEPTH_MAX */
#include "memspy/python/repr.h"

#include <inttypes.h>
#include <string.h>

#include "memspy/python/container.h"
#include "memspy/python/literal.h"
#include "memspy/python/numpy.h"
#include "memspy/python/pandas.h"
#include "memspy/python/pathlib.h"
#include "memspy/python/torch.h"
#include "memspy/python/uuid.h"

#define DEPTH_MAX 5
/* Most of a program is reachable from an instance, so instances have a lower depth limit. */
#define INSTANCE_DEPTH_MAX 2
#define ATTRIBUTES_MAX 4096
#define ITEMS_MAX 50
/* Past this many bytes no further item is begun. */
#define LENGTH_MAX 400
/* The most characters to show of a str on its own, and of a value inside a container. */
#define TEXT_MAX 200
#define INNER_TEXT_MAX 80
#define DIGITS_MAX 1000
#define GENERATOR_NAME_SLOT_MAX 5

struct printer {
    struct ms_object_reader *object_reader;
    struct ms_objects objects;
    ms_buffer out;
    ms_object_list path; /* the containers that are being printed */
    unsigned instances;  /* how many of them are instances */
};

static void add_value(struct printer *printer, uint64_t object);

static void add(struct printer *printer, const char *text)
{
    ms_buffer_add_text(&printer->out, text);
}

static void add_name(struct printer *printer, uint64_t str)
{
    ms_autofree char *text = ms_str_text(printer->objects, str);
    ms_buffer_add_format(&printer->out, "%.*s", TEXT_MAX, text ?: "?");
}

static size_t text_limit(const struct printer *printer)
{
    return printer->path.count ? INNER_TEXT_MAX : TEXT_MAX;
}

/* Enters a container. Returns false, and adds "...", if it is too deep or contains itself. */
static bool enter(struct printer *printer, uint64_t object)
{
    bool goes_on = printer->path.count < DEPTH_MAX;
    ms_vec_each(outer, &printer->path)
        goes_on &= *outer != object;
    if (goes_on)
        ms_vec_push(&printer->path, object);
    else
        add(printer, "...");
    return goes_on;
}

static void leave(struct printer *printer)
{
    printer->path.count--;
}

enum key_style {
    NO_KEYS,
    AS_VALUES,
    AS_NAMES,
};

/* Prints and frees @items, which are the first of the container's @count. */
static void add_items(struct printer *printer, uint64_t object, ms_dict_items *items,
                      uint64_t count, enum key_style style)
{
    if (count && enter(printer, object)) {
        size_t shown = 0;
        for (; shown < items->count && (!shown || printer->out.count < LENGTH_MAX); shown++) {
            add(printer, shown ? ", " : "");
            if (style != NO_KEYS) {
                (style == AS_NAMES ? add_name : add_value)(printer, items->items[shown].key);
                add(printer, style == AS_NAMES ? "=" : ": ");
            }
            add_value(printer, items->items[shown].value);
        }
        if (shown < count)
            ms_buffer_add_format(&printer->out, "%s... (%" PRIu64 " more)", shown ? ", " : "",
                                 count - shown);
        leave(printer);
    }
    ms_vec_free(items);
}

/* Prints a sequence's items and returns its length. @names, unless 0, is a tuple of their names. */
static uint64_t add_sequence(struct printer *printer, uint64_t object, uint64_t names)
{
    ms_object_list values = {0};
    ms_dict_items items = {0};
    uint64_t count = ms_container_read(printer->object_reader, object, ITEMS_MAX, &values);
    for (size_t i = 0; i < values.count; i++)
        ms_vec_push(&items, (struct ms_dict_item){ms_tuple_item(printer->objects, names, i),
                                                  values.items[i]});
    ms_vec_free(&values);
    add_items(printer, object, &items, count, names ? AS_NAMES : NO_KEYS);
    return count;
}

static void add_collection(struct printer *printer, uint64_t object, const struct ms_type *type)
{
    bool is_set = type->kind == MS_KIND_SET || type->kind == MS_KIND_FROZENSET;
    bool is_empty_set =
        is_set && !ms_object_field(printer->objects, object, printer->objects.layout->set_used);
    bool is_named = type != type->kind_base || is_empty_set || type->kind == MS_KIND_FROZENSET ||
                    type->kind == MS_KIND_DEQUE;
    uint64_t fields = type->kind == MS_KIND_TUPLE && is_named
                          ? ms_class_attribute(printer->object_reader, type, "_fields")
                          : 0;
    fields = ms_kind_of(printer->object_reader, fields) == MS_KIND_TUPLE ? fields : 0;
    const char *brackets = is_set ? "{}" : type->kind == MS_KIND_TUPLE ? "()" : "[]";
    bool has_brackets = !fields && !is_empty_set;
    ms_buffer_add_format(&printer->out, "%s%s%.*s", is_named ? type->short_name : "",
                         is_named ? "(" : "", has_brackets, brackets);
    if (add_sequence(printer, object, fields) == 1 && type->kind == MS_KIND_TUPLE && !fields)
        add(printer, ",");
    ms_buffer_add_format(&printer->out, "%.*s%s", has_brackets, brackets + 1, is_named ? ")" : "");
}

static void add_dict(struct printer *printer, uint64_t object, const struct ms_type *type)
{
    bool is_named = type != type->kind_base || type->kind != MS_KIND_DICT;
    if (is_named)
        ms_buffer_add_format(&printer->out, "%s(", type->short_name);
    if (type->kind == MS_KIND_DEFAULT_DICT && enter(printer, object)) {
        uint64_t factory = ms_attribute(printer->object_reader, object, "default_factory");
        factory ? add_value(printer, factory) : add(printer, "None");
        add(printer, ", ");
        leave(printer);
    }
    ms_dict_items items = {0};
    uint64_t count = ms_mapping_read(printer->object_reader, object, ITEMS_MAX, &items);
    add(printer, "{");
    add_items(printer, object, &items, count, AS_VALUES);
    add(printer, is_named ? "})" : "}");
}

static void add_members(struct printer *printer, uint64_t object, const struct ms_type *type,
                        size_t start)
{
    if (type->base)
        add_members(printer, object, type->base, start);
    ms_vec_each(member, &type->members) {
        uint64_t value = ms_object_field(printer->objects, object, member->offset);
        if (!value || strncmp(member->name, "__", 2) == 0)
            continue;
        add(printer, printer->out.count > start ? ", " : "");
        if (printer->out.count >= LENGTH_MAX) {
            add(printer, "...");
            return;
        }
        ms_buffer_add_format(&printer->out, "%s=", member->name);
        add_value(printer, value);
    }
}

static void add_instance(struct printer *printer, uint64_t object, const struct ms_type *type)
{
    ms_buffer_add_format(&printer->out, "<%s ", type->name);
    size_t start = printer->out.count;
    if (printer->instances < INSTANCE_DEPTH_MAX && enter(printer, object)) {
        ms_dict_items attributes = {0};
        ms_instance_read(printer->objects, object, ATTRIBUTES_MAX, &attributes);
        printer->instances++;
        add_members(printer, object, type, start);
        leave(printer);
        add(printer, attributes.count && printer->out.count > start ? ", " : "");
        add_items(printer, object, &attributes, attributes.count, AS_NAMES);
        printer->instances--;
    }
    if (printer->out.count == start)
        ms_buffer_add_format(&printer->out, "object at 0x%" PRIx64, object);
    add(printer, ">");
}

static void add_wrapped(struct printer *printer, uint64_t object, const char *opening,
                        uint64_t content, const char *closing)
{
    add(printer, opening);
    if (enter(printer, object)) {
        add_value(printer, content);
        leave(printer);
    }
    add(printer, closing);
}

static void add_complex(struct printer *printer, const double parts[2])
{
    uint64_t real_bits;
    memcpy(&real_bits, parts, sizeof(real_bits));
    if (real_bits) {
        add(printer, "(");
        ms_add_float_literal(&printer->out, parts[0], false);
        add(printer, __builtin_signbit(parts[1]) && parts[1] == parts[1] ? "" : "+");
    }
    ms_add_float_literal(&printer->out, parts[1], false);
    add(printer, real_bits ? "j)" : "j");
}

/* Prints a date, a time or a Decimal. Returns false, with nothing added, if it cannot. */
static bool add_date_or_decimal(struct printer *printer, uint64_t object,
                                const struct ms_type *type)
{
    bool is_decimal = type->kind == MS_KIND_DECIMAL;
    size_t start = printer->out.count;
    if (type->kind < MS_KIND_DATE || type->kind > MS_KIND_DECIMAL)
        return false;
    ms_buffer_add_format(&printer->out, "%s(", is_decimal ? type->short_name : type->name);
    bool is_read = is_decimal
                       ? ms_add_decimal_literal(&printer->out, printer->objects, object)
                       : ms_add_time_arguments(&printer->out, printer->objects, object, type->kind);
    add(printer, ")");
    if (!is_read)
        printer->out.count = start;
    return is_read;
}

static void add_exception(struct printer *printer, uint64_t object, const struct ms_type *type)
{
    ms_dict_items attributes = {0};
    if (printer->instances < INSTANCE_DEPTH_MAX)
        ms_instance_read(printer->objects, object, ATTRIBUTES_MAX, &attributes);
    ms_buffer_add_format(&printer->out, "%s(", type->short_name);
    if (add_sequence(printer, ms_object_slot(printer->objects, object, 1), 0) && attributes.count)
        add(printer, ", ");
    printer->instances++;
    add_items(printer, object, &attributes, attributes.count, AS_NAMES);
    printer->instances--;
    add(printer, ")");
}

/* Prints a number, a text or a constant. Returns false, with nothing added, if it cannot. */
static bool add_scalar(struct printer *printer, uint64_t object, const struct ms_type *type)
{
    struct ms_objects objects = printer->objects;
    const struct ms_layout *layout = objects.layout;
    size_t limit = text_limit(printer);
    uint64_t size = ms_object_field(objects, object, layout->object_size);
    double parts[2];
    switch (type->kind) {
    case MS_KIND_NONE:
    case MS_KIND_ELLIPSIS:
    case MS_KIND_NOT_IMPLEMENTED:
        add(printer, type->kind == MS_KIND_NONE       ? "None"
                     : type->kind == MS_KIND_ELLIPSIS ? "Ellipsis"
                                                      : "NotImplemented");
        return true;
    case MS_KIND_BOOL:
        add(printer, ms_int_size(objects, object) ? "True" : "False");
        return true;
    case MS_KIND_INT:
        return ms_add_int_literal(&printer->out, objects, object,
                                  printer->path.count ? INNER_TEXT_MAX : DIGITS_MAX);
    case MS_KIND_FLOAT:
    case MS_KIND_COMPLEX:
        if (!ms_peek(objects.reader, object + layout->object_size, parts,
                     type->kind == MS_KIND_FLOAT ? sizeof(*parts) : sizeof(parts)))
            return false;
        type->kind == MS_KIND_FLOAT ? ms_add_float_literal(&printer->out, parts[0], true)
                                    : add_complex(printer, parts);
        return true;
    case MS_KIND_STR:
        return ms_add_str_literal(&printer->out, objects, object, limit);
    case MS_KIND_BYTES:
        return ms_add_bytes_literal(&printer->out, objects.reader, object + layout->bytes_data,
                                    size, limit);
    case MS_KIND_BYTEARRAY:
        return ms_add_bytes_literal(&printer->out, objects.reader,
                                    ms_object_field(objects, object, layout->bytearray_start), size,
                                    limit);
    default:
        return false;
    }
}

/* A subclass shows its name, since its own __repr__ may say something else. */
static void add_plain(struct printer *printer, uint64_t object, const struct ms_type *type)
{
    bool is_named = type != type->kind_base || type->kind == MS_KIND_BYTEARRAY;
    if (is_named)
        ms_buffer_add_format(&printer->out, "%s%s(", ms_numpy_prefix(printer->objects, type),
                             type->short_name);
    if (!add_scalar(printer, object, type))
        ms_buffer_add_format(&printer->out, "<unreadable %s at 0x%" PRIx64 ">", type->name, object);
    add(printer, is_named ? ")" : "");
}

/* Prints a member of an enum. Returns false, with nothing added, for any other object. */
static bool add_enum(struct printer *printer, uint64_t object, const struct ms_type *type)
{
    if (!ms_is_instance(printer->object_reader, type->address, "enum.EnumMeta") &&
        !ms_is_instance(printer->object_reader, type->address, "enum.EnumType"))
        return false;
    uint64_t name = ms_attribute(printer->object_reader, object, "_name_");
    ms_buffer_add_format(&printer->out, "<%s", type->short_name);
    if (ms_kind_of(printer->object_reader, name) == MS_KIND_STR) {
        add(printer, ".");
        add_name(printer, name);
    }
    add_wrapped(printer, object, ": ", ms_attribute(printer->object_reader, object, "_value_"),
                ">");
    return true;
}

static void add_range(struct printer *printer, uint64_t object)
{
    uint64_t step = 0;
    add_wrapped(printer, object, "range(", ms_object_slot(printer->objects, object, 0), "");
    add_wrapped(printer, object, ", ", ms_object_slot(printer->objects, object, 1), "");
    if (!ms_int_read(printer->objects, ms_object_slot(printer->objects, object, 2), &step) ||
        step != 1)
        add_wrapped(printer, object, ", ", ms_object_slot(printer->objects, object, 2), "");
    add(printer, ")");
}

/*
 * Returns the name of a code object, or a generator's qualified name. A generator's name and
 * qualified name are its first str fields, whose offset varies by release.
 */
static uint64_t name_of_code(struct printer *printer, uint64_t object, const struct ms_type *type)
{
    struct ms_objects objects = printer->objects;
    if (type->kind == MS_KIND_CODE)
        return ms_object_field(objects, object, objects.layout->code_name);
    for (unsigned slot = 0; slot < GENERATOR_NAME_SLOT_MAX; slot++) {
        if (ms_kind_of(printer->object_reader, ms_object_slot(objects, object, slot)) ==
            MS_KIND_STR)
            return ms_object_slot(objects, object, slot + 1);
    }
    return 0;
}

/*
 * Prints a class, module, frame, code object, generator or function. Returns false, with nothing
 * added, for any other object.
 */
static bool add_definition(struct printer *printer, uint64_t object, const struct ms_type *type)
{
    struct ms_objects objects = printer->objects;
    uint64_t function = type->kind == MS_KIND_METHOD ? ms_object_slot(objects, object, 0) : object;
    if (type->kind == MS_KIND_TYPE) {
        ms_autofree char *name = ms_type_full_name(objects, object);
        ms_buffer_add_format(&printer->out, "<class '%s'>", name);
    } else if (type->kind == MS_KIND_MODULE) {
        uint64_t globals = ms_object_field(objects, object, objects.layout->module_dict);
        add_wrapped(printer, object, "<module ", ms_dict_get(objects, globals, "__name__"), ">");
    } else if (type->kind == MS_KIND_FRAME) {
        ms_buffer_add_format(&printer->out, "<frame at 0x%" PRIx64 ">", object);
    } else if (type->kind >= MS_KIND_CODE && type->kind <= MS_KIND_ASYNC_GENERATOR) {
        ms_buffer_add_format(&printer->out, "<%s object ", type->name);
        add_name(printer, name_of_code(printer, object, type));
        ms_buffer_add_format(&printer->out, " at 0x%" PRIx64 ">", object);
    } else if (type->kind == MS_KIND_BUILT_IN) {
        ms_autofree char *name = ms_built_in_name(objects, object);
        uint64_t self = ms_object_slot(objects, object, 1);
        const struct ms_type *owner = ms_object_reader_type_of(printer->object_reader, self);
        if (owner && owner->kind != MS_KIND_MODULE)
            ms_buffer_add_format(&printer->out,
                                 "<built-in method %s of %s object at 0x%" PRIx64 ">", name ?: "?",
                                 owner->name, self);
        else
            ms_buffer_add_format(&printer->out, "<built-in function %s>", name ?: "?");
    } else if (ms_kind_of(printer->object_reader, function) == MS_KIND_FUNCTION) {
        add(printer, function == object ? "<function " : "<bound method ");
        add_name(printer, ms_object_field(objects, function, objects.layout->function_name));
        if (function == object)
            ms_buffer_add_format(&printer->out, " at 0x%" PRIx64 ">", object);
        else
            add_wrapped(printer, object, " of ", ms_object_slot(objects, object, 1), ">");
    } else {
        return false;
    }
    return true;
}

/* Prints a value of a library that memspy knows. Returns false, with nothing added, if it cannot.
 */
static bool add_library_value(struct printer *printer, uint64_t object)
{
    struct ms_object_reader *object_reader = printer->object_reader;
    ms_buffer *out = &printer->out;
    uint64_t name;
    if (ms_begin_pandas_summary(out, object_reader, object, &name)) {
        name ? add_wrapped(printer, object, " name=", name, ">") : add(printer, ">");
        return true;
    }
    return ms_add_numpy_array(out, object_reader, object) ||
           ms_add_numpy_scalar(out, object_reader, object) ||
           ms_add_tensor(out, object_reader, object) || ms_add_uuid(out, object_reader, object) ||
           ms_add_path(out, object_reader, object, text_limit(printer));
}

static void add_value(struct printer *printer, uint64_t object)
{
    const struct ms_type *type = ms_object_reader_type_of(printer->object_reader, object);
    if (!type) {
        ms_buffer_add_format(&printer->out, "<unreadable at 0x%" PRIx64 ">", object);
    } else if (add_enum(printer, object, type) || add_definition(printer, object, type)) {
        return;
    } else if (type->kind >= MS_KIND_NONE && type->kind <= MS_KIND_BYTEARRAY) {
        add_plain(printer, object, type);
    } else if (type->kind >= MS_KIND_TUPLE && type->kind <= MS_KIND_FROZENSET) {
        add_collection(printer, object, type);
    } else if (type->kind >= MS_KIND_DICT && type->kind <= MS_KIND_DEFAULT_DICT) {
        add_dict(printer, object, type);
    } else if (type->kind == MS_KIND_RANGE) {
        add_range(printer, object);
    } else if (type->kind == MS_KIND_CELL) {
        uint64_t content = ms_object_slot(printer->objects, object, 0);
        content ? add_wrapped(printer, object, "<cell: ", content, ">")
                : add(printer, "<cell: empty>");
    } else if (type->kind == MS_KIND_EXCEPTION) {
        add_exception(printer, object, type);
    } else if (!add_date_or_decimal(printer, object, type) && !add_library_value(printer, object)) {
        add_instance(printer, object, type);
    }
}

char *ms_repr(struct ms_object_reader *object_reader, uint64_t object)
{
    struct printer printer = {.object_reader = object_reader, .objects = object_reader->objects};
    add_value(&printer, object);
    ms_vec_push(&printer.out, '\0');
    ms_vec_free(&printer.path);
    return ms_resize(printer.out.items, printer.out.count, 1);
}
/* NOLINTEND(misc-no-recursion) */
