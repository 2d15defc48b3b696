/* Finds the context managers whose `with` blocks a frame is inside, for dump/. */
#pragma once

#include "memspy/python/coroutine.h"

/* Whether the C method @name is on @frame's value stack. It may be left from an earlier call. */
bool ms_frame_may_call(struct ms_object_reader *object_reader, uint64_t frame, const char *name);
/*
 * Appends the managers that are active at @place, with those nested in an ExitStack or in a
 * @contextmanager generator.
 */
void ms_managers_read(struct ms_frame_reader *reader, const struct ms_place *place,
                      ms_object_list *ret);
