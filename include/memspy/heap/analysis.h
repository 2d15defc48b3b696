/*
 * Turns a copy of a process into a heap snapshot, one stage after another. For cli/heap_source.c.
 */
#pragma once

#include "memspy/heap/heap_input.h"
#include "memspy/heap/snapshot.h"

struct ms_analysis_options {
    bool shows_keys;
    /* If set, the containers are listed too, and the lines of code in the files that it accepts. */
    bool (*is_own_file)(const char *file);
    void (*tell)(const char *stage, uint64_t objects); /* reports progress; may be NULL */
};

/*
 * Analyses @input and adds the results to @snapshot. Frees the copy as soon as it is not needed, to
 * make room for the last tables.
 */
void ms_heap_analyse(struct ms_heap_input *input, const struct ms_analysis_options *options,
                     struct ms_heap_snapshot *snapshot);
