/* Reads the shape, dtype and device of a torch.Tensor, for repr.c. */
#pragma once

#include "memspy/base/buffer.h"
#include "memspy/python/type.h"

/*
 * Adds "<torch.Tensor shape=(3, 4) dtype=float32 device=cpu>". Returns false, and adds nothing, for
 * any other object, and for a tensor whose shape is not sure.
 */
bool ms_add_tensor(ms_buffer *out, struct ms_object_reader *object_reader, uint64_t object);
