/* The context managers whose `with` blocks a frame is inside. */
#pragma once

#include "memspy/python/coroutine.h"

/* Appends them, and those inside any generator that contextlib has made into one. */
void ms_managers_read(struct ms_frame_reader *reader, const struct ms_place *place,
                      ms_object_list *ret);
