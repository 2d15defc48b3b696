/* Takes one heap snapshot of a process or a core, for heap_source.c and for `memspy leak`. */
#pragma once

#include "memspy/cli/options.h"
#include "memspy/heap/snapshot.h"
#include "memspy/sample/sampled_process.h"

struct ms_heap_request {
    const struct ms_options *options;
    bool is_for_leak; /* shows no progress, and also lists containers and the user's lines */
    /* Is called once no thread is stopped any more, before the analysis. Signals are still caught.
     */
    void (*after_copy)(void *context, uint64_t pause);
    void *context;
};

/* The caller frees @ret, even on failure. */
int ms_heap_snapshot_take(const struct ms_heap_request *request, struct ms_sampled_process *sampled,
                          struct ms_heap_snapshot *ret, struct ms_error *err);
int ms_heap_snapshot_take_by_id(const struct ms_heap_request *request, pid_t pid,
                                struct ms_heap_snapshot *ret, struct ms_error *err);
