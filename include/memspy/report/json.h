/* A target's text in JSON. */
#pragma once

#include <jansson.h>

/* As it is, but for invalid UTF-8. NULL gives null. */
json_t *ms_json_text(const char *text);
/* As a terminal would show it, for viewers that put names on one line. */
json_t *ms_json_shown_text(const char *text);
/* For text that is safe already, which it frees. */
json_t *ms_json_label(char *label);
/* Releases @value. The caller frees the result, which is ASCII. */
char *ms_json_source(json_t *value);
/* Writes that. */
void ms_json_put(FILE *out, json_t *value);
/* The same, laid out for people, and with a newline. */
void ms_json_print(FILE *out, json_t *value);
