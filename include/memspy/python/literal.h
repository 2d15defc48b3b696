/* Numbers and text as Python writes them. Each function appends to @out. */
#pragma once

#include "memspy/base/buffer.h"
#include "memspy/python/type.h"

/* These are false, with nothing added, if the object cannot be read. @limit is in characters. */
bool ms_add_int_literal(ms_buffer *out, struct ms_objects objects, uint64_t address, size_t limit);
bool ms_add_str_literal(ms_buffer *out, struct ms_objects objects, uint64_t address, size_t limit);
bool ms_add_bytes_literal(ms_buffer *out, struct ms_reader *reader, uint64_t data, uint64_t size,
                          size_t limit);
/* These two add what stands in the brackets. The first is for the types of the datetime module. */
bool ms_add_time_arguments(ms_buffer *out, struct ms_objects objects, uint64_t address,
                           enum ms_kind kind);
bool ms_add_decimal_literal(ms_buffer *out, struct ms_objects objects, uint64_t address);

/* Without @marks_whole, 2.0 is "2", as in a complex number. */
void ms_add_float_literal(ms_buffer *out, double value, bool marks_whole);
