/*
 * Reads the arrays that hold the values of pandas's columns and indexes: ndarrays and extension
 * arrays. For pandas.c.
 */
#pragma once

#include "memspy/base/buffer.h"
#include "memspy/python/type.h"

#define MS_UNKNOWN_LENGTH (-1)

/* Returns the size of the first dimension of @array, or MS_UNKNOWN_LENGTH. */
int64_t ms_pandas_array_length(struct ms_object_reader *object_reader, uint64_t array);
/* Returns how many of a frame's columns @array holds. */
int64_t ms_pandas_array_columns(struct ms_object_reader *object_reader, uint64_t array);
/* Adds the name of the dtype of @array, or of its class if pandas computes the name, or "?". */
void ms_add_pandas_dtype(ms_buffer *out, struct ms_object_reader *object_reader, uint64_t array);
