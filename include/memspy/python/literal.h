/*
 * Formats numbers, text and dates as Python writes them, for repr.c. Each function appends to @out.
 * Those that return a bool return false, and add nothing, if the object cannot be read.
 */
#pragma once

#include "memspy/base/buffer.h"
#include "memspy/python/type.h"

/* @limit is the most digits, characters or bytes to show. */
bool ms_add_int_literal(ms_buffer *out, struct ms_objects objects, uint64_t address, size_t limit);
bool ms_add_str_literal(ms_buffer *out, struct ms_objects objects, uint64_t address, size_t limit);
bool ms_add_bytes_literal(ms_buffer *out, struct ms_reader *reader, uint64_t data, uint64_t size,
                          size_t limit);
/* Adds the arguments in the repr of a datetime object: "2020, 1, 2" for a date. */
bool ms_add_time_arguments(ms_buffer *out, struct ms_objects objects, uint64_t address,
                           enum ms_kind kind);
/* Adds the quoted argument in the repr of a Decimal. */
bool ms_add_decimal_literal(ms_buffer *out, struct ms_objects objects, uint64_t address);

/* Without @marks_whole, 2.0 is "2", as in a complex number. */
void ms_add_float_literal(ms_buffer *out, double value, bool marks_whole);
