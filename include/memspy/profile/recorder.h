/* Turns the sampler's traces into a profile's stacks, naming each native address once. */
#pragma once

#include "memspy/native/symbolizer.h"
#include "memspy/profile/profile.h"
#include "memspy/sample/trace.h"

/* A zeroed one with its profile is ready. */
struct ms_recorder {
    struct ms_profile *profile;
    bool shows_plumbing;
    bool by_thread;
    struct ms_debuginfod *debuginfod; /* NULL to stay off the network */

    struct ms_symbolizer *symbolizer;
    struct ms_map named;    /* from a hash of an entry to where its frames start in runs */
    ms_frame_ids runs;      /* each a count, then that many frames */
    struct ms_map wrappers; /* the frames that give way to a callee of the same name */
};

uint32_t ms_recorder_stack(struct ms_recorder *recorder, struct ms_trace *trace);
uint32_t ms_recorder_thread(struct ms_recorder *recorder, const struct ms_thread_label *label);
void ms_recorder_add(struct ms_recorder *recorder, const struct ms_sample *sample);
void ms_recorder_free(struct ms_recorder *recorder);
