/*
 * Infers who holds a threading.Lock, for waits.c. A plain Lock records no owner, but the `with`
 * blocks that threads and tasks are inside suggest one. process_locks.c shares the tests of
 * whether a lock may change hands.
 */
#pragma once

#include "memspy/dump/findings.h"
#include "memspy/python/coroutine.h"

/* Whether a frame uses @name, outside the modules of ms_is_in_concurrency_module. */
bool ms_own_code_uses(struct ms_objects objects, const ms_places *places, const char *name);
/* Whether a thread other than @holder refers to @lock, and does not wait for it. */
bool ms_is_in_reach_of_another(struct ms_object_reader *object_reader,
                               const struct ms_explanation *explanation, pid_t holder,
                               uint64_t lock);
/* Sets the owner in each wait for such a lock, if exactly one thread or task seems to hold it. */
void ms_owners_infer(struct ms_frame_reader *reader, struct ms_explanation *explanation);
