/* The four breakpoints and the CPU clock of one thread, and what each is being used for. The
 * modules of the breakpoint engine share this. */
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
    MS_PROBE_AIMED,      /* for its next window */
    MS_PROBE_CONTINUOUS, /* on a stream, ringing for a share of its hits */
    MS_PROBE_WINDOW,     /* open on a crowded stream, until it rings once */
    MS_PROBE_AFTER_CODE, /* open for the first hit after a gate */
    MS_PROBE_PICKING,    /* waits for a stop, to choose a recycled object */
    MS_PROBE_FOLLOWING,
};

enum ms_pending_alloc_step {
    MS_AWAIT_RETURN,
    MS_AWAIT_FIRST_WRITE,
    MS_AWAIT_TYPE,
    MS_AWAIT_REUSE,
};

/* A sampled call, followed until its block is known. */
struct ms_pending_alloc {
    enum ms_pending_alloc_step step;
    uint64_t since;
    struct ms_alloc_record *record;
    struct ms_site_locator locator;
    struct ms_alloc_source *code_probe; /* that it came through, or NULL */
    double calls;                       /* that it stands for */
    unsigned passed;                    /* calls since a pin, that were not the pin's own */
    bool is_high_rate;
    bool wants_watch;
    uint64_t address;
    uint64_t word; /* that is being watched */
    struct ms_alloc_request request;
};

struct ms_alloc_probe {
    struct ms_perf_event event;
    enum ms_alloc_probe_state state;
    bool is_continuous; /* again, after a catch */
    struct ms_alloc_source *source;
    double chance;  /* of that stream, when it was drawn */
    double spacing; /* the mean number of hits to a ring */
    struct ms_pending_alloc pending;
};

struct ms_probed_thread {
    struct ms_traced_thread traced; /* first, for ms_probed_thread_of */
    struct ms_alloc_probe probes[MS_ALLOC_PROBE_COUNT];
    struct ms_perf_event watches[MS_FREE_WATCH_COUNT];
    struct ms_perf_event clock;
    struct ms_code_places code_places;
    uint64_t rotated_at;
};

static inline struct ms_probed_thread *ms_probed_thread_of(struct ms_traced_thread *traced)
{
    return (struct ms_probed_thread *)traced;
}

/* NULL, with errno set, on failure. */
struct ms_probed_thread *ms_probed_thread_open(pid_t tid, int signal, struct ms_error *err);
void ms_probed_thread_close(struct ms_probed_thread *probed);
bool ms_probed_thread_owns(struct ms_probed_thread *probed, int fd);
/* What its events add to one context switch, in nanoseconds. */
uint64_t ms_probed_thread_switch_cost(const struct ms_costs *costs,
                                      struct ms_traced_thread *traced);
