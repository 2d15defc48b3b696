/* Jansson helpers that make a target's text safe in JSON. For report/, cli/status.c and daemon/. */
#pragma once

#include <jansson.h>

/* ASCII output keeps a target's names from sending control sequences to the terminal. */
#define MS_JSON_PRINT_FLAGS (JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(6))

/* Returns @text as a JSON string, escaping only invalid UTF-8. NULL gives null. */
json_t *ms_json_text(const char *text);
/* Returns @text escaped as for a terminal, for viewers that put names on one line. */
json_t *ms_json_shown_text(const char *text);
/* Returns @label, which must be escaped already, as a JSON string, and frees it. */
json_t *ms_json_label(char *label);
/* Serializes @value as compact ASCII, and releases it. The caller frees the result. */
char *ms_json_source(json_t *value);
/* Writes @value as ms_json_source would serialize it, and releases it. */
void ms_json_put(FILE *out, json_t *value);
/* Like ms_json_put, but indented and with a final newline. */
void ms_json_print(FILE *out, json_t *value);
