/*
 * Reads a large JSON text, which may be compressed, one member or item at a time. Jansson parses
 * each, but its tree of a whole text would take up to 80 times the text's size.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "memspy/base/buffer.h"

/* A longer value is malformed. Arrays and objects that are read item by item have no such limit. */
#define MS_JSON_VALUE_SIZE_MAX ((size_t)1 << 20)

struct ms_json_stream {
    struct ms_bytes source; /* what is left of it */
    struct ZSTD_DCtx_s *decompressor;
    ms_buffer window;
    struct ms_bytes text; /* what is at hand and unread */
    bool is_at_end;       /* of the source */
    const char *damage;   /* why the source could not be decompressed, or NULL */
    bool is_malformed;    /* once it is, nothing more is read */
};

/* With @is_compressed, @source is one zstd frame. */
void ms_json_stream_open(struct ms_json_stream *stream, struct ms_bytes source, bool is_compressed);
void ms_json_stream_close(struct ms_json_stream *stream);

/* Takes @mark, such as '[', if it comes next. */
bool ms_json_stream_take(struct ms_json_stream *stream, char mark);
/* The same, but the text is malformed if it does not. */
bool ms_json_stream_expect(struct ms_json_stream *stream, char mark);
/* Whether the array or object that @closing ends has an item after its first @count. */
bool ms_json_stream_has_item(struct ms_json_stream *stream, char closing, size_t count);
/* The next value, which the caller releases; or NULL. */
json_t *ms_json_stream_value(struct ms_json_stream *stream);
/* Expects the end of the text, and decompresses what is left so that damage shows. */
void ms_json_stream_finish(struct ms_json_stream *stream);
