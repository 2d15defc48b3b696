/* The sampler's vocabulary, for code that must know nothing of how samples are taken. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum ms_mode {
    MS_MODE_CPU,  /* threads that are on a CPU, or were taken off one in mid-work */
    MS_MODE_WALL, /* all threads */
    MS_MODE_GIL,  /* threads that hold a GIL, or run Python in a build that needs none */
};

enum ms_thread_state {
    MS_STATE_ACTIVE = 1,
    MS_STATE_PYTHON = 2, /* has a thread state in some interpreter */
    MS_STATE_HAS_GIL = 4,
    MS_STATE_WANTS_GIL = 8,
    MS_STATE_ATTACHED = 16,
    MS_STATE_IN_GC = 32,
    MS_STATE_MAYBE_IN_GC = 64, /* some thread is collecting, and it could be this one */
};

enum ms_drop_reason {
    MS_DROP_TORN,
    MS_DROP_NO_STOP,
    MS_DROP_REFUSED,
    MS_DROP_BACKLOG,
    MS_DROP_REASON_COUNT,
};

/* How a recording has gone so far. Times are in nanoseconds. */
struct ms_figures {
    uint64_t ticks;
    uint64_t missed_ticks;
    uint64_t time; /* that those two together stand for */
    uint64_t samples;
    uint64_t outside_python; /* samples left out because the thread had no Python frames */
    uint64_t retaken;
    uint64_t dropped[MS_DROP_REASON_COUNT];
    uint64_t stops;
    uint64_t paused;
    uint64_t longest_pause;

    uint64_t threads;      /* at the last tick */
    uint64_t active_ticks; /* in which some thread ran */
    uint64_t gil_ticks;    /* in which some thread held a GIL, if gauges were asked for */
    bool free_threaded;
    bool without_gil;
    char python_version[24]; /* empty until an interpreter has been seen */
};
