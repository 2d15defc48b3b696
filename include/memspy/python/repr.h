/* A value as Python would print it, from memory alone. No __repr__ is run. */
#pragma once

#include "memspy/python/type.h"

/* Bounded in depth and length; what is left out is marked with "...". The caller frees it. */
char *ms_repr(struct ms_object_reader *object_reader, uint64_t object);
