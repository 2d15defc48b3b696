/* Formats pathlib's POSIX paths as Python prints them, for repr.c. */
#pragma once

#include "memspy/base/buffer.h"
#include "memspy/python/type.h"

/*
 * Adds "PosixPath('/srv')", with at most @limit characters of the path. Returns false, and adds
 * nothing, for any other object.
 */
bool ms_add_path(ms_buffer *out, struct ms_object_reader *object_reader, uint64_t object,
                 size_t limit);
