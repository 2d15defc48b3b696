/*
 * Searches the objects that a thread's frames lead to in a few steps. A descriptor or a lock
 * belongs to a whole process, and this tells which threads could use it. For inference.c and
 * the search for hangs across processes.
 */
#pragma once

#include "memspy/python/place.h"
#include "memspy/python/type.h"

struct ms_reference_test {
    bool (*matches)(struct ms_object_reader *object_reader, uint64_t object, uint64_t wanted);
    uint64_t wanted;
};

/* Returns the nearest object that passes @test, or 0. */
uint64_t ms_references_find(struct ms_object_reader *object_reader, const ms_places *places,
                            struct ms_reference_test test);
bool ms_refers_to_object(struct ms_object_reader *object_reader, const ms_places *places,
                         uint64_t object);
/*
 * Whether the frames lead only to plain values and built-in functions, as those of a heartbeat do.
 * Any other thread may reach an object through calls, which the search above does not follow.
 */
bool ms_is_self_contained(struct ms_object_reader *object_reader, const ms_places *places);
/* A file, a socket or a plain number counts. */
bool ms_refers_to_descriptor(struct ms_object_reader *object_reader, const ms_places *places,
                             int fd);
