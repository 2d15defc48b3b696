#include "memspy/heap/json_stream.h"

#include <zstd.h>

#include "memspy/base/alloc.h"

#define WINDOW_SIZE (4 * MS_JSON_VALUE_SIZE_MAX)
/* Accept zstd windows of up to 32 MiB, to bound memory. memspy writes with 2 MiB. */
#define ZSTD_WINDOW_LOG_MAX 25

void ms_json_stream_open(struct ms_json_stream *stream, struct ms_bytes source, bool is_compressed)
{
    *stream = (struct ms_json_stream){.text = source, .is_at_end = true};
    if (!is_compressed)
        return;
    *stream = (struct ms_json_stream){.source = source, .decompressor = ZSTD_createDCtx()};
    if (!stream->decompressor)
        ms_out_of_memory();
    ZSTD_DCtx_setParameter(stream->decompressor, ZSTD_d_windowLogMax, ZSTD_WINDOW_LOG_MAX);
    ms_vec_reserve(&stream->window, WINDOW_SIZE);
    stream->text.data = stream->window.items;
}

void ms_json_stream_close(struct ms_json_stream *stream)
{
    ZSTD_freeDCtx(ms_steal(stream->decompressor));
    ms_vec_free(&stream->window);
}

static void advance(struct ms_bytes *bytes, size_t size)
{
    bytes->data += size;
    bytes->size -= size;
}

/* Decompresses until the window can hold the longest value allowed, or the source ends. */
static void refill(struct ms_json_stream *stream)
{
    if (stream->is_at_end || stream->text.size >= MS_JSON_VALUE_SIZE_MAX)
        return;
    memmove(stream->window.items, stream->text.data, stream->text.size);
    ZSTD_outBuffer output = {stream->window.items, WINDOW_SIZE, stream->text.size};
    ZSTD_inBuffer input = {stream->source.data, stream->source.size, 0};
    size_t left = ZSTD_decompressStream(stream->decompressor, &output, &input);
    advance(&stream->source, input.pos);
    stream->text = (struct ms_bytes){stream->window.items, output.pos};
    if (ZSTD_isError(left))
        stream->damage = ZSTD_getErrorName(left);
    else if (left && output.pos < output.size)
        stream->damage = "its end is missing";
    else if (!left && stream->source.size)
        stream->damage = "something follows its end";
    stream->is_at_end = !left || stream->damage;
}

static void skip_spaces(struct ms_json_stream *stream)
{
    for (refill(stream); stream->text.size && *stream->text.data <= ' '; refill(stream))
        advance(&stream->text, 1);
}

bool ms_json_stream_take(struct ms_json_stream *stream, char mark)
{
    skip_spaces(stream);
    if (stream->is_malformed || !stream->text.size || *stream->text.data != (uint8_t)mark)
        return false;
    advance(&stream->text, 1);
    return true;
}

bool ms_json_stream_expect(struct ms_json_stream *stream, char mark)
{
    stream->is_malformed = !ms_json_stream_take(stream, mark);
    return !stream->is_malformed;
}

bool ms_json_stream_has_item(struct ms_json_stream *stream, char closing, size_t count)
{
    return !stream->is_malformed && !ms_json_stream_take(stream, closing) &&
           (!count || ms_json_stream_expect(stream, ','));
}

json_t *ms_json_stream_value(struct ms_json_stream *stream)
{
    json_error_t progress;
    skip_spaces(stream);
    json_t *value = stream->is_malformed
                        ? NULL
                        : json_loadb((const char *)stream->text.data,
                                     MS_MIN(stream->text.size, MS_JSON_VALUE_SIZE_MAX),
                                     JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &progress);
    stream->is_malformed = !value;
    if (value)
        advance(&stream->text, (size_t)progress.position);
    return value;
}

void ms_json_stream_finish(struct ms_json_stream *stream)
{
    skip_spaces(stream);
    stream->is_malformed |= stream->text.size > 0;
    while (!stream->is_at_end) {
        stream->text.size = 0;
        refill(stream);
    }
}
