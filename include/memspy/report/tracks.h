/* Each thread's samples in order, as stacks of functions, for chrome.c and speedscope.c. */
#pragma once

#include "memspy/report/report.h"

struct ms_track {
    uint32_t thread;
    uint64_t weight;
    ms_timed_samples samples;
};

struct ms_tracks {
    MS_VEC(struct ms_track) list; /* heaviest first */
    struct ms_stack_tree stacks;  /* whose frames are indexes into functions */
    ms_ids functions;             /* one frame of each function */
};

struct ms_tracks ms_tracks_build(const struct ms_report *report);
void ms_tracks_free(struct ms_tracks *tracks);
