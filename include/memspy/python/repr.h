/*
 * Formats a value as Python would print it, from memory alone: no __repr__ is run. For
 * dump/locals.c.
 */
#pragma once

#include "memspy/python/type.h"

/* Returns text of bounded depth and length, with "..." for omissions. The caller frees it. */
char *ms_repr(struct ms_object_reader *object_reader, uint64_t object);
