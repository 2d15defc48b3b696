/* Formats a uuid.UUID as Python prints it, for repr.c. */
#pragma once

#include "memspy/base/buffer.h"
#include "memspy/python/type.h"

/* Returns false, and adds nothing, for any other object. */
bool ms_add_uuid(ms_buffer *out, struct ms_object_reader *object_reader, uint64_t object);
