/* One sample of one thread, as the sampler hands it on. Its stack is described in trace.h. */
#pragma once

#include "memspy/base/vec.h"
#include "memspy/sample/label.h"
#include "memspy/sample/stats.h"

struct ms_trace;

struct ms_sample {
    uint64_t time;   /* of its first tick */
    uint64_t weight; /* the time that it stands for, from then on */
    uint64_t ticks;
    unsigned state; /* of enum ms_thread_state */
    uint64_t gil;   /* tells apart the GILs that threads hold */
    struct ms_thread_label *thread;
    struct ms_trace *trace; /* NULL if the thread could not be read */
    char *problem;          /* in that case */
};

typedef MS_VEC(struct ms_sample) ms_samples;
