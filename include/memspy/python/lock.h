/*
 * Finds which Python lock a blocked thread waits for, for dump/waits.c. Every answer is verified
 * against the futex's address.
 */
#pragma once

#include "memspy/python/place.h"
#include "memspy/python/states.h"
#include "memspy/python/type.h"

enum ms_lock_kind {
    MS_LOCK_UNKNOWN,
    MS_LOCK_INNER,  /* one of the interpreter's own, which has no object */
    MS_LOCK_IMPORT, /* the global import lock */
    MS_LOCK_OBJECT,
};

struct ms_lock {
    enum ms_lock_kind kind;
    uint64_t address; /* of the object, if there is one */
    uint64_t owner;   /* a pthread_t; 0 if the lock records none */
};

struct ms_blocked_thread {
    uint64_t futex;
    struct ms_range native_stack;
    const ms_places *places;
};

struct ms_lock ms_lock_find(struct ms_object_reader *object_reader,
                            const struct ms_runtime *runtime, const struct ms_states *states,
                            struct ms_blocked_thread sleeper);
