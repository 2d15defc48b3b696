/*
 * Notices that a process which is recorded without --subprocesses has children that run Python, as
 * the master of a server does. process_set.c calls it, and the reports then suggest that option.
 */
#pragma once

#include "memspy/sample/sampled_process.h"

/* A zeroed one is ready. */
struct ms_python_children {
    struct ms_map seen; /* by pid: in how many searches in a row */
    uint64_t next_search;
    unsigned searches;
    bool is_found;
};

/* Searches now and then, until it has set @children->is_found. */
void ms_python_children_search(struct ms_python_children *children,
                               const struct ms_sampled_process *parent, uint64_t now);
