/* Everything Python knows about one kernel thread at one moment. */
#pragma once

#include "memspy/python/stack.h"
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
    uint64_t wanted_gil; /* likewise */
    bool attached;       /* may run Python code: holds the GIL, or needs none */
    enum ms_collecting collecting;
    uint64_t collecting_interpreter;
};

struct ms_thread_query {
    struct ms_state_owner *owner;
    struct ms_range native_stack; /* empty if unknown */
    const struct ms_syscall *call;
    bool may_move; /* meanwhile, so that nothing lasting may be concluded from its frames */
};

/* The first step of stack.h, for all the states of a thread that cannot move meanwhile. */
int ms_python_walk_thread(struct ms_python *python, struct ms_reader *reader,
                          struct ms_thread_query query, struct ms_python_stack *stack,
                          struct ms_python_activity *ret, struct ms_error *err);
