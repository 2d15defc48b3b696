/* Reads one kernel thread's Python stack, GIL state and GC state, for sample/stack_copy.c. */
#pragma once

#include "memspy/python/collector.h"
#include "memspy/python/event_loop.h"
#include "memspy/python/moving_stack.h"
#include "memspy/target/arch.h"

/* One running CPython, with what has been learned about it. */
struct ms_python {
    struct ms_runtime runtime;
    struct ms_states states;
    struct ms_code_cache codes;
};

void ms_python_free(struct ms_python *python);

enum ms_collecting {
    MS_COLLECTING_NO,
    MS_COLLECTING_YES,
    MS_COLLECTING_SOMEONE, /* a collection is under way, but CPython does not say on which thread */
};

struct ms_python_activity {
    bool has_state;
    uint64_t held_gil;   /* the address of the GIL that it holds, or 0 */
    uint64_t wanted_gil; /* the address of the GIL that it waits for, or 0 */
    bool attached;       /* may run Python code: holds the GIL, or needs none */
    enum ms_collecting collecting;
    uint64_t collecting_interpreter;
    struct ms_collection collection; /* whichever thread runs it */
    struct ms_thread_context context;
};

struct ms_thread_query {
    struct ms_state_owner *owner;
    struct ms_range native_stack; /* empty if unknown */
    const struct ms_syscall *call;
    bool may_move; /* the thread is not stopped, so its frames must not validate the code cache */
    struct ms_moving_stack *moving; /* to check the frames of a thread that runs, or NULL */
};

/* Walks and identifies the frames of all of a thread's states: the first step in stack.h. */
int ms_python_walk_thread(struct ms_python *python, struct ms_reader *reader,
                          struct ms_thread_query query, struct ms_python_stack *stack,
                          struct ms_python_activity *ret, struct ms_error *err);
