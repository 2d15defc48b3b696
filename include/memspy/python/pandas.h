/* Reads the size and the dtypes of a DataFrame, a Series or an Index of pandas, for repr.c. */
#pragma once

#include "memspy/base/buffer.h"
#include "memspy/python/type.h"

/*
 * Adds "<pandas.Series length=3 dtype=int64", for the caller to end. *@name gets the object's name,
 * which may be any value, or 0. Returns false, and adds nothing, for any other object.
 */
bool ms_begin_pandas_summary(ms_buffer *out, struct ms_object_reader *object_reader,
                             uint64_t object, uint64_t *name);
