/*
 * Reads a large JSON text, which may be compressed, one member or item at a time, for
 * snapshot_file.c. Jansson parses each item; its tree of a whole text would take up to 80 times the
 * text's size.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "memspy/base/buffer.h"

/* A longer value is malformed. Arrays and objects that are read item by item have no such limit. */
#define MS_JSON_VALUE_SIZE_MAX ((size_t)1 << 20)

struct ms_json_stream {
    struct ms_bytes source; /* compressed input that is not yet consumed */
    struct ZSTD_DCtx_s *decompressor;
    ms_buffer window;
    struct ms_bytes text; /* decompressed text that is not yet parsed */
    bool is_at_end;       /* all of the source is decompressed */
    const char *damage;   /* why the source could not be decompressed, or NULL */
    bool is_malformed;    /* once set, nothing more is read */
};

/* With @is_compressed, @source is one zstd frame. */
void ms_json_stream_open(struct ms_json_stream *stream, struct ms_bytes source, bool is_compressed);
void ms_json_stream_close(struct ms_json_stream *stream);

/* Consumes @mark, such as '[', if it comes next. Returns whether it did. */
bool ms_json_stream_take(struct ms_json_stream *stream, char mark);
/* Like ms_json_stream_take, but marks the text as malformed if @mark does not come next. */
bool ms_json_stream_expect(struct ms_json_stream *stream, char mark);
/* Whether the array or object that @closing ends has an item after its first @count. */
bool ms_json_stream_has_item(struct ms_json_stream *stream, char closing, size_t count);
/* Returns the next value, which the caller releases, or NULL if the text is malformed. */
json_t *ms_json_stream_value(struct ms_json_stream *stream);
/* Expects the end of the text, and decompresses what is left so that damage shows. */
void ms_json_stream_finish(struct ms_json_stream *stream);
