/* The processes that a sampler serves: one, or with its descendants as they come and go. */
#pragma once

#include "memspy/sample/tick_context.h"

/* A zeroed one is ready. */
struct ms_process_set {
    MS_VEC(struct ms_sampled_process *) members; /* the first is the one that was asked for */
    struct ms_map known;    /* the ids of members, and of those that cannot be read */
    struct ms_map left_out; /* the ids of those that wait for a descriptor */
    uint64_t shortages;     /* their count at the last update */
    uint64_t next_search;
    uint64_t next_sweep;
    bool has_searched;
    bool lacks_lists; /* the kernel does not list children */

    ms_gauges gauges; /* read since the caller last emptied it */
    bool ended;
    bool failed; /* the first cannot be read; the visitor has the reason */
};

void ms_process_set_add(struct ms_process_set *processes, struct ms_sampled_process *sampled);
/* Finds new members and their interpreters, follows exec, and removes those that have ended. */
void ms_process_set_update(struct ms_process_set *processes, struct ms_tick_context *tick_context,
                           uint64_t now);
struct ms_watched_thread *ms_process_set_find_thread(const struct ms_process_set *processes,
                                                     pid_t tid);
void ms_process_set_free(struct ms_process_set *processes);
