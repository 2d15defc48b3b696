/*
 * The interpreters of a runtime, their thread states, and which kernel thread each belongs to. For
 * thread.c, sample/, memory/, dump/ and heap/.
 */
#pragma once

#include "memspy/base/map.h"
#include "memspy/python/object.h"
#include "memspy/python/runtime.h"
#include "memspy/target/arch.h"

struct ms_interpreter {
    uint64_t address;
    uint64_t id;
    uint64_t gil;
    uint64_t gc;
    bool has_one_state;
};

struct ms_state {
    uint64_t address;
    uint64_t id;
    uint64_t interpreter;
    uint64_t pthread;
    uint64_t tid; /* in the target's PID namespace; 0 where the release does not store it */
};

/* One of the states that have, or once had, the same key in @by_owner. */
struct ms_state_link {
    size_t state; /* an index into known */
    size_t next;  /* an index into links, plus one; 0 at the end */
};

/* A zeroed one is ready. */
struct ms_states {
    MS_VEC(struct ms_interpreter) interpreters; /* newest first */
    MS_VEC(struct ms_state) known;
    struct ms_map by_address; /* to an index into known */
    struct ms_map by_owner;   /* from a thread's id, or the place of its pthread_t, to a link */
    MS_VEC(struct ms_state_link) links;
    MS_VEC(uint64_t) unclaimed; /* states whose threads have yet to start */
    uint64_t generation;        /* changes with the contents of known */
};

/*
 * Brings @states up to date. New states are at the head of their list, so this reads little unless
 * @thorough, which walks whole lists and drops the states that have gone.
 */
int ms_states_update(struct ms_states *states, const struct ms_runtime *runtime,
                     struct ms_reader *reader, bool thorough, struct ms_error *err);
void ms_states_free(struct ms_states *states);

const struct ms_state *ms_states_find(const struct ms_states *states, uint64_t address);

/* Reads the start of a thread state. False if it is no longer the one described by @state. */
bool ms_state_read(struct ms_objects objects, const struct ms_state *state, struct ms_record *ret);

/* What copies of a running thread have shown of its outermost frame, for moving_stack.c. */
struct ms_root_history {
    uint64_t known;
    uint64_t candidate;
    unsigned agreements; /* copies in a row that had @candidate */
    unsigned misses;     /* copies in a row that did not have @known */
    unsigned unchecked;  /* copies still to take on trust */
};

/* A kernel thread's identity, and the thread states that match it. */
struct ms_state_owner {
    uint64_t tid; /* in the target's PID namespace */
    bool is_leader;
    bool goes_by_pthread;  /* match by pthread_t, since its id may be from another namespace */
    uint64_t pthread_hint; /* at, or a little above, its pthread_t; 0 if unknown */
    MS_VEC(struct ms_state) states;
    uint64_t generation; /* of the ms_states that @states came from; 0 forces a new match */
    struct ms_root_history root;
};

bool ms_hint_fits_pthread(uint64_t hint, uint64_t pthread);
void ms_state_owner_set_pthread(struct ms_state_owner *owner, uint64_t hint);
void ms_state_owner_update(struct ms_state_owner *owner, const struct ms_states *states);

struct ms_gil {
    bool exists;     /* false in a free-threaded build that runs without it */
    uint64_t holder; /* a thread state, or 0 */
};

/* Returns how many times the GIL at @gil has passed to another thread. */
uint64_t ms_gil_switches(struct ms_objects objects, uint64_t gil);
struct ms_gil ms_gil_read(struct ms_objects objects, const struct ms_interpreter *interpreter);
/*
 * Whether a thread that sleeps in @call waits for the GIL at @gil. With no reader in @objects, a
 * wait under musl is missed.
 */
bool ms_gil_is_awaited(struct ms_objects objects, uint64_t gil, const struct ms_syscall *call);
