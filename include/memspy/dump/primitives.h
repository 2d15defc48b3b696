/*
 * Recognizes the standard library's primitives that are built on a lock, such as Event, Queue and
 * Thread.join. waits.c and inference.c call it.
 */
#pragma once

#include "memspy/dump/findings.h"
#include "memspy/python/lock.h"
#include "memspy/python/managers.h"

/* Fills @wait, if the lock is a known one. Returns the pthread_t of its owner, or 0. */
uint64_t ms_primitive_describe(struct ms_object_reader *object_reader, struct ms_lock lock,
                               const ms_places *places, struct ms_wait *wait);
/* Appends the locks that a thread should hold, going by the `with` blocks that it is inside. */
void ms_primitives_entered(struct ms_frame_reader *reader, const ms_places *places,
                           ms_object_list *ret);
/* Whether a thread may wait for its lock in a call of acquire(), and not at a `with`. */
bool ms_may_call_acquire(struct ms_object_reader *object_reader, const ms_places *places);
