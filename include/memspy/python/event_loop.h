/*
 * Tells whether a thread is inside a callback of asyncio, uvloop or gevent, for
 * sample/pause_marks.c. All three switch the thread's contextvars context for each callback, and
 * CPython counts the switches. So two samples with the same count are of one callback.
 */
#pragma once

#include "memspy/python/stack.h"

/* The count of a thread that has never switched. */
#define MS_FIRST_CONTEXT_SWITCHES 1

struct ms_thread_context {
    uint64_t state; /* the addresses of the thread state, and of its current context */
    uint64_t context;
    uint64_t switches;
};

struct ms_thread_context ms_thread_context_of(const struct ms_layout *layout, uint64_t state,
                                              const struct ms_record *record);

/* Returns the asyncio loop that the thread of @state is running, or 0. */
uint64_t ms_running_loop(struct ms_objects objects, uint64_t state);

/* What earlier samples of one thread showed. A zeroed one is ready. */
struct ms_loop_history {
    bool runs_gevent;
    uint64_t next_gevent_search;
    bool has_running_loop;
    uint64_t switches; /* at which @has_running_loop was read */
};

struct ms_callback_query {
    struct ms_thread_context context;
    const struct ms_python_stack *stack; /* a finished one */
    bool is_main_thread;
    bool is_in_epoll;
};

bool ms_is_in_callback(struct ms_objects objects, struct ms_callback_query query,
                       struct ms_loop_history *history);
