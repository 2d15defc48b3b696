/* From a copy of a process to its census. */
#pragma once

#include "memspy/heap/heap_input.h"
#include "memspy/heap/snapshot.h"

struct ms_analysis_options {
    bool shows_keys;
    void (*tell)(const char *stage, uint64_t objects); /* may be NULL */
};

/* Adds to @snapshot. Frees the copy as soon as it is not needed, to make room for the last tables.
 */
void ms_heap_analyse(struct ms_heap_input *input, const struct ms_analysis_options *options,
                     struct ms_heap_snapshot *snapshot);
