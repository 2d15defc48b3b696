#include "memspy/report/json_writer.h"

#define INDENT 2
/* Pending text is written once it has this many bytes, which keeps system calls few. */
#define PENDING_MAX ((size_t)64 << 10)

static void add_new_line(ms_buffer *text, size_t depth)
{
    size_t spaces = depth * INDENT;
    ms_vec_reserve(text, text->count + 1 + spaces);
    text->items[text->count++] = '\n';
    memset(text->items + text->count, ' ', spaces);
    text->count += spaces;
}

static void flush(struct ms_json_writer *writer)
{
    fwrite(writer->pending.items, 1, writer->pending.count, writer->out);
    writer->pending.count = 0;
}

static void begin_item(struct ms_json_writer *writer, const char *key)
{
    ms_buffer *text = &writer->pending;
    if (text->count >= PENDING_MAX)
        flush(writer);
    if (writer->has_items)
        ms_vec_push(text, ',');
    if (writer->depth)
        add_new_line(text, writer->depth);
    if (key) {
        ms_vec_push(text, '"');
        ms_buffer_add_text(text, key);
        ms_buffer_add_text(text, "\": ");
    }
    writer->has_items = true;
}

void ms_json_open(struct ms_json_writer *writer, const char *key, char bracket)
{
    begin_item(writer, key);
    ms_vec_push(&writer->pending, (uint8_t)bracket);
    writer->depth++;
    writer->has_items = false;
}

void ms_json_close(struct ms_json_writer *writer, char bracket)
{
    writer->depth--;
    if (writer->has_items)
        add_new_line(&writer->pending, writer->depth);
    ms_vec_push(&writer->pending, (uint8_t)bracket);
    writer->has_items = true;
    if (writer->depth)
        return;
    ms_vec_push(&writer->pending, '\n');
    flush(writer);
    ms_vec_free(&writer->pending);
}

struct rendering {
    ms_buffer *text;
    size_t depth;
};

/* Jansson escapes a newline in a string, so each one here starts a line. */
static int add_indented(const char *part, size_t size, void *context)
{
    const struct rendering *rendering = context;
    for (const char *end; (end = memchr(part, '\n', size)); part = end + 1) {
        ms_buffer_add(rendering->text, part, (size_t)(end - part));
        add_new_line(rendering->text, rendering->depth);
        size -= (size_t)(end + 1 - part);
    }
    ms_buffer_add(rendering->text, part, size);
    return 0;
}

static void render(ms_buffer *text, size_t depth, json_t *value)
{
    json_dump_callback(value, add_indented, &(struct rendering){.text = text, .depth = depth},
                       MS_JSON_PRINT_FLAGS | JSON_ENCODE_ANY);
    json_decref(value);
}

void ms_json_add(struct ms_json_writer *writer, const char *key, json_t *value)
{
    begin_item(writer, key);
    render(&writer->pending, writer->depth, value);
}

void ms_json_add_members(struct ms_json_writer *writer, json_t *object)
{
    const char *key;
    json_t *value;
    json_object_foreach(object, key, value) ms_json_add(writer, key, json_incref(value));
    json_decref(object);
}

char *ms_json_render(const struct ms_json_writer *writer, json_t *value)
{
    ms_buffer text = {0};
    render(&text, writer->depth, value);
    ms_vec_push(&text, '\0');
    return (char *)text.items;
}

void ms_json_add_rendered(struct ms_json_writer *writer, const char *key, const char *text)
{
    begin_item(writer, key);
    ms_buffer_add_text(&writer->pending, text);
}
