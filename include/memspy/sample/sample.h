/*
 * One sample of one thread, as the sampler hands it to record/ and dump/. Its stack is in trace.h.
 */
#pragma once

#include "memspy/base/vec.h"
#include "memspy/sample/label.h"
#include "memspy/sample/stats.h"

struct ms_trace;

struct ms_sample {
    uint64_t time;     /* of its first tick */
    uint64_t weight;   /* the nanoseconds that it stands for, from @time on */
    uint64_t cpu_time; /* the thread's CPU time that it stands for */
    uint64_t ticks;
    unsigned state; /* a set of enum ms_thread_state */
    uint64_t gil;   /* identifies the GIL that the thread holds, or 0 */
    struct ms_thread_label *thread;
    struct ms_trace *trace; /* NULL if the thread could not be read */
    char *problem;          /* why @trace is NULL */
};

typedef MS_VEC(struct ms_sample) ms_samples;
