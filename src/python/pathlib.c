/*
 * A path has its text only once something has asked for it, so the text is put together here. The
 * work is done on the insides of str literals, since no escape contains a slash or a dot.
 */
#include "memspy/python/pathlib.h"

#include <string.h>

#include "memspy/python/container.h"
#include "memspy/python/literal.h"

#define SEGMENTS_MAX 256
/* The characters in all segments; Linux opens no longer path. */
#define CHARACTERS_MAX 4096

/*
 * A class's rules are a module from 3.12, named `parser` from 3.13. Before, they are an object,
 * which PosixPath gets from a second base and so seems to lack.
 */
static bool has_posix_rules(struct ms_object_reader *object_reader, const struct ms_type *type)
{
    struct ms_objects objects = object_reader->objects;
    uint64_t rules = ms_class_attribute(object_reader, type, "_flavour")
                         ?: ms_class_attribute(object_reader, type, "parser");
    if (ms_kind_of(object_reader, rules) != MS_KIND_MODULE)
        return !rules || ms_is_instance(object_reader, rules, "pathlib._PosixFlavour");
    uint64_t globals = ms_object_field(objects, rules, objects.layout->module_dict);
    return ms_str_equals(objects, ms_dict_get(objects, globals, "__name__"), "posixpath");
}

/* Appends @str to @path as posixpath.join does: escaped, but for its quotes. */
static bool join(ms_buffer *path, struct ms_objects objects, uint64_t str, uint64_t *room)
{
    uint64_t length = ms_object_field(objects, str, objects.layout->str_length);
    ms_buffer literal = {0};
    if (length > *room || !ms_add_str_literal(&literal, objects, str, length))
        return false;
    *room -= length;
    if (literal.items[1] == '/')
        path->count = 0;
    else if (path->count && path->items[path->count - 1] != '/')
        ms_vec_push(path, '/');
    for (size_t i = 1; i + 1 < literal.count; i++) {
        if (literal.items[i] == '\\' && literal.items[++i] != '\'')
            ms_vec_push(path, '\\');
        ms_vec_push(path, literal.items[i]);
    }
    ms_vec_free(&literal);
    return true;
}

/* The segments are parsed up to 3.11, and the constructor's arguments from 3.12. */
static bool join_segments(ms_buffer *path, struct ms_object_reader *object_reader, uint64_t list)
{
    ms_object_list segments = {0};
    uint64_t room = CHARACTERS_MAX;
    uint64_t count = ms_container_read(object_reader, list, SEGMENTS_MAX, &segments);
    bool is_read = ms_kind_of(object_reader, list) == MS_KIND_LIST && count == segments.count;
    ms_vec_each(segment, &segments)
        is_read = is_read && join(path, object_reader->objects, *segment, &room);
    ms_vec_free(&segments);
    ms_vec_push(path, '\0');
    return is_read;
}

/* Leaves out "." and spare slashes. POSIX lets exactly two at the start have their own meaning. */
static void normalize(ms_buffer *out, const char *path)
{
    size_t slashes = strspn(path, "/");
    ms_buffer_add_text(out, slashes == 2 ? "//" : slashes ? "/" : "");
    size_t root = out->count;
    for (path += slashes; *path; path += strspn(path, "/")) {
        size_t length = strcspn(path, "/");
        if (length > 1 || *path != '.') {
            ms_buffer_add_text(out, out->count > root ? "/" : "");
            ms_buffer_add(out, path, length);
        }
        path += length;
    }
    ms_buffer_add_text(out, out->count ? "" : ".");
    ms_vec_push(out, '\0');
}

/* Returns the bytes of the first character or escape of @text. */
static size_t character_size(const char *text)
{
    if (*text == '\\')
        return strnlen(text, text[1] == 'x' ? 4 : text[1] == 'u' ? 6 : text[1] == 'U' ? 10 : 2);
    size_t size = 1;
    while ((text[size] & 0xc0) == 0x80)
        size++;
    return size;
}

static void add_quoted(ms_buffer *out, const char *text, size_t limit)
{
    size_t length = 0;
    size_t kept = 0;
    for (size_t at = 0; text[at];) {
        at += character_size(text + at);
        kept = ++length <= limit ? at : kept;
    }
    char quote = memchr(text, '\'', kept) && !memchr(text, '"', kept) ? '"' : '\'';
    ms_buffer_add(out, &quote, 1);
    for (size_t i = 0; i < kept; i++) {
        ms_buffer_add_text(out, text[i] == quote ? "\\" : "");
        ms_buffer_add(out, text + i, 1);
    }
    ms_buffer_add(out, &quote, 1);
    if (length > limit)
        ms_buffer_add_format(out, "... (%zu characters)", length);
}

bool ms_add_path(ms_buffer *out, struct ms_object_reader *object_reader, uint64_t object,
                 size_t limit)
{
    const struct ms_type *type = ms_object_reader_type_of(object_reader, object);
    if (!type || !(ms_is_instance(object_reader, object, "pathlib.PurePath") ||
                   ms_is_instance(object_reader, object, "pathlib._local.PurePath")))
        return false;
    int64_t offset = ms_member_offset(type, "_raw_paths") ?: ms_member_offset(type, "_parts");
    ms_buffer joined = {0};
    ms_buffer text = {0};
    bool is_read = offset && has_posix_rules(object_reader, type) &&
                   join_segments(&joined, object_reader,
                                 ms_object_field(object_reader->objects, object, offset));
    if (is_read) {
        normalize(&text, (char *)joined.items);
        ms_buffer_add_format(out, "%s(", type->short_name);
        add_quoted(out, (char *)text.items, limit);
        ms_buffer_add_text(out, ")");
    }
    ms_vec_free(&joined);
    ms_vec_free(&text);
    return is_read;
}
