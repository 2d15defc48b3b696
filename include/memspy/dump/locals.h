/* The variables of frames, as text. */
#pragma once

#include "memspy/dump/findings.h"
#include "memspy/python/type.h"

void ms_locals_read(struct ms_object_reader *object_reader, const ms_places *places,
                    ms_locals *ret);
