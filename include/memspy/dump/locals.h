/* Formats the variables of Python frames as text, for the threads and tasks of `dump --locals`. */
#pragma once

#include "memspy/dump/findings.h"
#include "memspy/python/type.h"

void ms_locals_read(struct ms_object_reader *object_reader, const ms_places *places,
                    ms_locals *ret);
