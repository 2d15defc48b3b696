/*
 * Infers who holds a threading.Lock, for waits.c. A plain Lock records no owner, but the `with`
 * blocks that threads and tasks are inside suggest one.
 */
#pragma once

#include "memspy/dump/findings.h"
#include "memspy/python/coroutine.h"

/* Sets the owner in each wait for such a lock, if exactly one thread or task seems to hold it. */
void ms_owners_infer(struct ms_frame_reader *reader, struct ms_explanation *explanation);
