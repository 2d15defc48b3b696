/*
 * String helpers for every folder: UTF-8, escaping, and numbers formatted for people. Text from a
 * target is untrusted bytes, and has to be escaped wherever it is shown.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

/* Writes @code_point to @out as up to 4 bytes of UTF-8, and returns how many. */
size_t ms_utf8_encode(uint32_t code_point, char *out);
/* Decodes the UTF-8 sequence at the start of @text. Returns its length, or 0 if it is malformed. */
size_t ms_utf8_decode(const char *text, uint32_t *code_point);

/*
 * Returns a copy of @text with controls, direction overrides, invalid UTF-8 and the characters in
 * @also written as \xNN or \uNNNN. The caller frees it.
 */
char *ms_escape(const char *text, const char *also);
/* Escapes only invalid UTF-8, for formats that have their own quoting. */
char *ms_escape_invalid(const char *text);
/* Returns a copy of @text, cut with "..." after @length bytes. NULL gives NULL. */
char *ms_shorten(const char *text, size_t length);
void ms_put_escaped(FILE *out, const char *text, const char *also);

/* A FILE whose output is collected in a string. */
struct ms_text_stream {
    FILE *file;
    char *text;
    size_t size;
};

FILE *ms_text_stream_open(struct ms_text_stream *stream);
/* Closes @stream and returns its text, which the caller frees. */
char *ms_text_stream_close(struct ms_text_stream *stream);

bool ms_starts_with(const char *text, const char *prefix);
bool ms_ends_with(const char *text, const char *suffix);
const char *ms_basename(const char *path);
/* Returns "s", or "" if @count is 1. */
const char *ms_plural(uint64_t count);

struct ms_size_text {
    char text[16];
};

/* Formats a size for people: "512 KiB", "38.2 MiB", "1.50 GiB". */
struct ms_size_text ms_size_text(uint64_t bytes);

struct ms_count_text {
    char text[28];
};

/* Formats a count with separators: "1,234,567". */
struct ms_count_text ms_count_text(uint64_t count);
