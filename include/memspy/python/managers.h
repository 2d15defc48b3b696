/* The context managers whose `with` blocks a frame is inside. */
#pragma once

#include "memspy/python/coroutine.h"

/* Whether a C method of that name is on the stack of @frame, where it may be left from earlier. */
bool ms_frame_may_call(struct ms_object_reader *object_reader, uint64_t frame, const char *name);
/* Appends them, and those inside an ExitStack or a generator that contextlib has made into one. */
void ms_managers_read(struct ms_frame_reader *reader, const struct ms_place *place,
                      ms_object_list *ret);
