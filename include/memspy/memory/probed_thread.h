/*
 * The four breakpoints and the CPU clock of one thread, and what each is being used for.
 * breakpoint_engine.c opens and closes them, and the engine's other modules share this state.
 */
#pragma once

#include "memspy/memory/alloc_sources.h"
#include "memspy/memory/calls.h"
#include "memspy/memory/code_probes.h"
#include "memspy/memory/traced_threads.h"

#define MS_FREE_WATCH_COUNT (MS_BREAKPOINT_COUNT - MS_ALLOC_PROBE_COUNT)

enum {
    MS_ROTATING_PROBE,
    MS_MMAP_PROBE,
    MS_ALLOC_PROBE_COUNT,
};

enum ms_alloc_probe_state {
    MS_PROBE_IDLE,
    MS_PROBE_AIMED,      /* set for its next window, but disabled */
    MS_PROBE_CONTINUOUS, /* enabled, and firing for a share of its hits */
    MS_PROBE_WINDOW,     /* enabled on a high-rate source, until it fires once */
    MS_PROBE_AFTER_CODE, /* waits for the first allocation after a code probe */
    MS_PROBE_PICKING,    /* waits for a stop, to choose a recycled object */
    MS_PROBE_FOLLOWING,  /* waits for the next step of its pending sample */
};

enum ms_pending_alloc_step {
    MS_AWAIT_RETURN,      /* of the libc call, with the block's address */
    MS_AWAIT_FIRST_WRITE, /* to the pymalloc block that is about to be given out */
    MS_AWAIT_TYPE,        /* a write of the type pointer after a GC header */
    MS_AWAIT_REUSE,       /* a write of a dead object's reference count */
};

/* A sampled call, followed until its block is known. */
struct ms_pending_alloc {
    enum ms_pending_alloc_step step;
    uint64_t since; /* when the current wait began */
    struct ms_alloc_record *record;
    struct ms_site_locator locator;
    struct ms_alloc_source *code_probe; /* that it came through, or NULL */
    double calls;                       /* that it stands for; 0 if unknown */
    unsigned passed;                    /* calls skipped since a line probe fired */
    bool is_high_rate;
    bool wants_watch;
    uint64_t address; /* of the block */
    uint64_t word;    /* the address of the current step's breakpoint */
    struct ms_alloc_request request;
};

struct ms_alloc_probe {
    struct ms_perf_event event;
    enum ms_alloc_probe_state state;
    bool is_continuous; /* it returns to that state after each sample */
    struct ms_alloc_source *source;
    double chance;  /* of that source, when it was drawn */
    double spacing; /* the mean number of hits for each one that fires */
    struct ms_pending_alloc pending;
};

struct ms_probed_thread {
    struct ms_traced_thread traced; /* first, for ms_probed_thread_of */
    struct ms_alloc_probe probes[MS_ALLOC_PROBE_COUNT];
    struct ms_perf_event watches[MS_FREE_WATCH_COUNT];
    struct ms_perf_event clock; /* stops the thread after some CPU time */
    struct ms_code_places code_places;
    uint64_t rotated_at;
};

static inline struct ms_probed_thread *ms_probed_thread_of(struct ms_traced_thread *traced)
{
    return (struct ms_probed_thread *)traced;
}

/* Opens the thread's perf events, which send @signal. Returns NULL, with errno set, on failure. */
struct ms_probed_thread *ms_probed_thread_open(pid_t tid, int signal, struct ms_error *err);
void ms_probed_thread_close(struct ms_probed_thread *probed);
const struct ms_perf_event *ms_probed_thread_event(struct ms_probed_thread *probed, int fd);
/* Returns what the thread's events add to one context switch, in nanoseconds. */
uint64_t ms_probed_thread_switch_cost(const struct ms_costs *costs,
                                      struct ms_traced_thread *traced);
