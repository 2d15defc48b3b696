/*
 * Reads coroutines and generators that are not on any thread's stack, and what they await. For
 * dump/ and managers.c.
 */
#pragma once

#include "memspy/python/frame.h"
#include "memspy/python/place.h"
#include "memspy/python/stack.h"

enum ms_coroutine_state {
    MS_COROUTINE_OVER, /* finished, or not a coroutine */
    MS_COROUTINE_NEW,
    MS_COROUTINE_SUSPENDED,
    MS_COROUTINE_RUNNING,
};

/* Reads frames one at a time. To initialize it, zero it and set @object_reader and @codes. */
struct ms_frame_reader {
    struct ms_object_reader *object_reader;
    struct ms_code_cache *codes; /* ms_code_cache_begin_sample must have been called */
    struct ms_python_stack stack;
};

/*
 * Returns @object if it is a coroutine, or else the only coroutine among its attributes, as in a
 * tracing library's wrapper, or else 0.
 */
uint64_t ms_coroutine_unwrap(struct ms_object_reader *object_reader, uint64_t object);
/*
 * Appends the frames of @coroutine and of all that it awaits in turn; only its own if it is
 * running. Fails with MS_ERR_TORN.
 */
int ms_coroutine_read(struct ms_frame_reader *reader, uint64_t coroutine, ms_places *places,
                      enum ms_coroutine_state *ret, struct ms_error *err);
