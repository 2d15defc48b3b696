/*
 * Byte strings: ms_bytes borrows its data, and ms_buffer owns it and grows. The report writers, the
 * capture code and net/ build their output in these.
 */
#pragma once

#include <stdint.h>

#include "memspy/base/alloc.h"
#include "memspy/base/vec.h"

struct ms_bytes {
    const uint8_t *data;
    size_t size;
};

typedef MS_VEC(uint8_t) ms_buffer;

void ms_buffer_add(ms_buffer *buffer, const void *data, size_t size);
void ms_buffer_add_text(ms_buffer *buffer, const char *text);
void ms_buffer_add_format(ms_buffer *buffer, const char *format, ...) MS_PRINTF(2, 3);
void ms_buffer_add_decimal(ms_buffer *buffer, uint64_t number);
/* Replaces the contents by their gzip form, made for speed more than for size. */
void ms_buffer_gzip(ms_buffer *buffer);
