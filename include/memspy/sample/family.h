/* The processes that a sampler serves: one, or with its descendants as they come and go. */
#pragma once

#include "memspy/sample/visitor.h"

/* A zeroed one is ready. */
struct ms_family {
    MS_VEC(struct ms_subject *) members; /* the first is the one that was asked for */
    struct ms_map known;                 /* the ids of members, and of those that cannot be read */
    struct ms_map left_out;              /* the ids of those that wait for a descriptor */
    uint64_t shortages;                  /* their count at the last update */
    uint64_t next_search;
    uint64_t next_sweep;
    bool has_searched;
    bool lacks_lists; /* the kernel does not list children */

    ms_gauges gauges; /* read since the caller last emptied it */
    bool ended;
    bool failed; /* the first cannot be read; the visitor has the reason */
};

void ms_family_add(struct ms_family *family, struct ms_subject *subject);
/* Finds new members and their interpreters, follows exec, and removes those that have ended. */
void ms_family_update(struct ms_family *family, struct ms_visitor *visitor, uint64_t now);
struct ms_watched_thread *ms_family_find_thread(const struct ms_family *family, pid_t tid);
void ms_family_free(struct ms_family *family);
