/* What every thread of a process was doing at one time. */
#pragma once

#include "memspy/profile/profile.h"

struct ms_dumped_thread {
    struct ms_thread thread;
    unsigned state; /* of enum ms_thread_state */
    uint32_t stack;
    const char *problem; /* why there is no stack, or NULL */
};

struct ms_dump {
    const struct ms_profile *profile; /* holds the stacks and the strings */
    struct ms_profiled_process process;
    MS_VEC(struct ms_dumped_thread) threads;
    size_t hidden_threads; /* that run no Python */
};
