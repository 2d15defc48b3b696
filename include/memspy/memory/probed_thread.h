/* The four breakpoints and the CPU clock of one thread, and what each is being used for. The
 * modules of the breakpoint engine share this. */
#pragma once

#include "memspy/memory/calls.h"
#include "memspy/memory/gates.h"
#include "memspy/memory/rigs.h"
#include "memspy/memory/streams.h"

#define MS_VIGIL_COUNT (MS_BREAKPOINT_COUNT - MS_POST_COUNT)

enum {
    MS_ROVING_POST,
    MS_LOOKOUT_POST,
    MS_POST_COUNT,
};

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
    uint64_t word; /* that is being watched */
    struct ms_alloc_request request;
};

struct ms_post {
    struct ms_perf_event event;
    enum ms_post_state state;
    bool stands; /* again, after a catch */
    struct ms_stream *stream;
    double chance;  /* of that stream, when it was drawn */
    double spacing; /* the mean number of hits to a ring */
    struct ms_catch catch;
};

struct ms_probed_thread {
    struct ms_rig traced; /* first, for ms_probed_thread_of */
    struct ms_post posts[MS_POST_COUNT];
    struct ms_perf_event vigils[MS_VIGIL_COUNT];
    struct ms_perf_event clock;
    struct ms_scout_places scout_places;
    uint64_t turned_at;
};

static inline struct ms_probed_thread *ms_probed_thread_of(struct ms_rig *traced)
{
    return (struct ms_probed_thread *)traced;
}

/* NULL, with errno set, on failure. */
struct ms_probed_thread *ms_probed_thread_open(pid_t tid, int signal, struct ms_error *err);
void ms_probed_thread_close(struct ms_probed_thread *probed);
bool ms_probed_thread_owns(struct ms_probed_thread *probed, int fd);
/* What its events add to one context switch, in nanoseconds. */
uint64_t ms_probed_thread_switch_cost(const struct ms_costs *costs, struct ms_rig *traced);
