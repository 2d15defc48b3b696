/*
 * Writes one JSON document in parts, with the same layout as ms_json_print, for dump_json.c. As one
 * Jansson value, a dump of many tasks would take several times the memory of its text.
 */
#pragma once

#include <stdbool.h>

#include "memspy/base/buffer.h"
#include "memspy/report/json.h"

/* To initialize it, set @out and zero the rest. */
struct ms_json_writer {
    FILE *out;
    ms_buffer pending;
    size_t depth;
    bool has_items; /* the innermost open object or array */
};

/* Each @key must need no escaping. It is NULL in an array, and for the document itself. */
void ms_json_open(struct ms_json_writer *writer, const char *key, char bracket);
/* Closing the document also writes what is pending, and frees the writer's memory. */
void ms_json_close(struct ms_json_writer *writer, char bracket);
/* Both release the value. The second adds each member of @object to the open object. */
void ms_json_add(struct ms_json_writer *writer, const char *key, json_t *value);
void ms_json_add_members(struct ms_json_writer *writer, json_t *object);

/*
 * For a value that is added many times at one depth: returns its text as an item of the open object
 * or array, and releases it. The caller frees the text.
 */
char *ms_json_render(const struct ms_json_writer *writer, json_t *value);
void ms_json_add_rendered(struct ms_json_writer *writer, const char *key, const char *text);
