/*
 * The search for leaks in one process. Each active thread has four breakpoints: two are posts that
 * catch allocations, and two keep vigil over caught blocks to see whether they are freed.
 * docs/memory.md explains the method.
 */
#pragma once

#include "memspy/memory/budget.h"
#include "memspy/memory/clerk.h"
#include "memspy/memory/overhead.h"
#include "memspy/memory/sites.h"
#include "memspy/memory/streams.h"
#include "memspy/sample/visitor.h"

#define MS_VIGIL_COUNT (MS_BREAKPOINT_COUNT - MS_POST_COUNT)

enum {
    MS_ROVING_POST,
    MS_LOOKOUT_POST,
    MS_POST_COUNT,
};

/* What all hunts share. */
struct ms_kit {
    struct ms_visitor *visitor;
    struct ms_costs costs;
    uint64_t random;
    size_t crowding; /* by how much the busy processes must thin their samples to share memspy */
    struct ms_stack_copy copy;
    struct ms_birth *undecoded; /* whose stack is in that copy */
    struct ms_snapshot scratch;
    struct ms_python_stack scratch_stack;
    struct ms_unwinder *unwinder;
    struct ms_pool_copy pool;
    struct ms_memory_news outbox;
};

/* From 0 to 1, and neither. */
double ms_kit_lot(struct ms_kit *kit);

enum ms_post_state {
    MS_POST_IDLE,
    MS_POST_AIMED,    /* for its next window */
    MS_POST_STANDING, /* on a stream, ringing for a share of its hits */
    MS_POST_WINDOW,   /* open on a crowded stream, until it rings once */
    MS_POST_GATED,    /* open for the first hit after a gate */
    MS_POST_PICKING,  /* waits for a stop, to choose a recycled object */
    MS_POST_CATCHING,
};

enum ms_catch_step {
    MS_AWAIT_RETURN,
    MS_AWAIT_FIRST_WRITE,
    MS_AWAIT_TYPE,
    MS_AWAIT_REBIRTH,
};

/* A sampled call, followed until its block is known. */
struct ms_catch {
    enum ms_catch_step step;
    uint64_t since;
    struct ms_birth *birth;
    struct ms_lead lead;
    struct ms_stream *gate; /* that it came through, or NULL */
    double calls;           /* that it stands for */
    unsigned passed;        /* calls since a pin, that were not the pin's own */
    bool is_crowded;
    bool wants_vigil;
    uint64_t address;
    uint64_t size;
    uint64_t old_size; /* of a block that it resizes */
    uint64_t word;     /* that is being watched */
    uint64_t return_sp;
    uint64_t result_place; /* where the block's address is stored, if it is not returned */
    bool for_malloc;       /* a mapping that malloc makes */
};

struct ms_post {
    struct ms_alarm alarm;
    enum ms_post_state state;
    bool stands; /* again, after a catch */
    struct ms_stream *stream;
    double chance;  /* of that stream, when it was drawn */
    double spacing; /* the mean number of hits to a ring */
    struct ms_catch catch;
};

#define MS_SCOUT_PLACES 8

/* A Python frame that the thread was seen in. */
struct ms_scout_place {
    uint64_t position;    /* the address of the word that says where it is */
    struct ms_range code; /* its bytecode around there */
};

/* One thread's alarms. */
struct ms_rig {
    pid_t tid;
    int signal;
    struct ms_post posts[MS_POST_COUNT];
    struct ms_alarm vigils[MS_VIGIL_COUNT];
    struct ms_alarm clock;
    struct ms_scout_place scout_places[MS_SCOUT_PLACES];
    size_t scout_place_count;
    bool is_held;
    bool has_begun_fragile_wait; /* since the last look */
    uint64_t hold_from;
    bool is_running; /* at the last look */
    uint64_t run_count;

    uint64_t stirred_at;
    uint64_t turned_at;
    uint64_t next_signal_check;
};

enum ms_vigil_kind {
    MS_VIGIL_FIRST_WORD, /* of a block from a pool, which freeing it overwrites */
    MS_VIGIL_REFCOUNT,
    MS_VIGIL_TYPE,
    MS_VIGIL_CHUNK,
    MS_VIGIL_MUNMAP, /* with no stops */
};

struct ms_vigil {
    struct ms_block block; /* with no birth while there is none */
    struct ms_lead lead;
    enum ms_vigil_kind kind;
    uint64_t offset; /* of the object in the block */
    bool is_spread;  /* to the other threads */
    bool grows;      /* the block has been resized, and will move again */
    bool is_blind;   /* in some thread */
    uint64_t last_value;
    unsigned hits;
    unsigned band; /* that its age is in, as far as that has been reported */
    uint64_t deadline;
    uint64_t moving_since; /* while realloc has it */
    uint64_t return_sp;
    struct ms_block successor; /* takes its place, if it is freed by this deadline */
    uint64_t succession_deadline;
};

/* How often the roving posts take a turn. The sums are of seconds, and fade. */
struct ms_pace {
    uint64_t next_turn;
    uint64_t reviewed_at;
    uint64_t cpu_time;  /* then */
    uint64_t own_time;  /* memspy's */
    uint64_t spent;     /* of the budget, then */
    unsigned new_turns; /* since then */
    double seconds;
    double busy_seconds;
    double turns;
    double turned_seconds; /* of CPU time, that those turns stand for */
    double cost;           /* of those turns */
    double cpu_per_turn;
    double reluctance; /* stretches the clocks */
};

struct ms_hunt {
    struct ms_kit *kit;
    struct ms_subject *subject;
    struct ms_account *account;
    struct ms_survey survey;
    ms_blocks for_roster;
    unsigned blind_spots;

    struct ms_budget budget;
    struct ms_overhead overhead;
    uint64_t switch_cost; /* in all */
    bool is_resting;      /* to pay back a debt, with every thread released */
    struct ms_streams streams;
    struct ms_sites sites;
    MS_VEC(struct ms_rig *) rigs;
    struct ms_map refused; /* threads that cannot have a rig, to when they are tried again */
    struct ms_vigil vigils[MS_VIGIL_COUNT];

    uint64_t recycling_pools[MS_SIZE_CLASS_COUNT]; /* where dead objects were last found */

    struct ms_pace pace;
    uint64_t looked_at;
    uint64_t resumed_at;
    uint64_t due;
};

static inline struct ms_reader *ms_hunt_reader(const struct ms_hunt *hunt)
{
    return &hunt->subject->process.reader;
}

/* 0 if it cannot be read. */
uint64_t ms_hunt_word(const struct ms_hunt *hunt, uint64_t address);

struct ms_hunt *ms_hunt_create(struct ms_kit *kit, struct ms_subject *subject,
                               struct ms_account *account);
void ms_hunt_destroy(struct ms_hunt *hunt);
/* Does what is due, and returns when there will be more. */
uint64_t ms_hunt_act(struct ms_hunt *hunt, uint64_t now);
/* Deals with an alarm, resumes the thread, and goes on while more alarms follow at once. */
void ms_hunt_serve(struct ms_hunt *hunt, struct ms_rig *rig, struct ms_stop stop, bool was_awaited);
/* Pays for a stop that the thread makes only because it is held. */
void ms_hunt_note_stop(struct ms_hunt *hunt);
