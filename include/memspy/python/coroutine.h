/* Coroutines and generators that are not on any thread's stack, and what they await. */
#pragma once

#include "memspy/python/frame.h"
#include "memspy/python/place.h"
#include "memspy/python/stack.h"

enum ms_coroutine_state {
    MS_COROUTINE_OVER, /* or it is no coroutine */
    MS_COROUTINE_NEW,
    MS_COROUTINE_SUSPENDED,
    MS_COROUTINE_RUNNING,
};

/* Reads frames one at a time. A zeroed one with its lens and cache is ready. */
struct ms_frame_reader {
    struct ms_object_reader *object_reader;
    struct ms_code_cache *codes; /* on which a sample has been begun */
    struct ms_python_stack stack;
};

/* @object if it is a coroutine; or the only one among its attributes, as in a tracer's wrapper; or
 * 0. */
uint64_t ms_coroutine_unwrap(struct ms_object_reader *object_reader, uint64_t object);
/*
 * Appends @coroutine and all that it awaits in turn; if it is running, only itself. Fails with
 * MS_ERR_TORN.
 */
int ms_coroutine_read(struct ms_frame_reader *reader, uint64_t coroutine, ms_places *places,
                      enum ms_coroutine_state *ret, struct ms_error *err);
