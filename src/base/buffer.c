#include "memspy/base/buffer.h"

#include <libdeflate.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "memspy/base/alloc.h"

/* On libdeflate's scale of 1 to 12. Low, because speed matters more than size here. */
#define GZIP_LEVEL 2

void ms_buffer_add(ms_buffer *buffer, const void *data, size_t size)
{
    if (!size)
        return;
    ms_vec_reserve(buffer, buffer->count + size);
    memcpy(buffer->items + buffer->count, data, size);
    buffer->count += size;
}

void ms_buffer_add_text(ms_buffer *buffer, const char *text)
{
    ms_buffer_add(buffer, text, strlen(text));
}

void ms_buffer_add_format(ms_buffer *buffer, const char *format, ...)
{
    char *text;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        ms_out_of_memory();
    ms_buffer_add(buffer, text, (size_t)length);
    free(text);
}

void ms_buffer_add_decimal(ms_buffer *buffer, uint64_t number)
{
    char digits[20];
    size_t first = sizeof(digits);
    do {
        digits[--first] = (char)('0' + number % 10);
    } while (number /= 10);
    ms_buffer_add(buffer, digits + first, sizeof(digits) - first);
}

void ms_buffer_gzip(ms_buffer *buffer)
{
    struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(GZIP_LEVEL);
    if (!compressor)
        ms_out_of_memory();
    ms_buffer packed = {0};
    size_t room = libdeflate_gzip_compress_bound(compressor, buffer->count);
    ms_vec_reserve(&packed, room);
    ms_vec_reserve(buffer, 1);
    packed.count =
        libdeflate_gzip_compress(compressor, buffer->items, buffer->count, packed.items, room);
    libdeflate_free_compressor(compressor);
    ms_vec_free(buffer);
    *buffer = packed;
}
