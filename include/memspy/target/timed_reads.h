/*
 * Makes many reads that might each block for ever, for cli/survey.c. Even a process's command line
 * is read under the lock on its memory map, and its program may be on a file server that is dead.
 * So child processes make the reads: unlike a thread, a blocked one does not keep memspy from
 * ending.
 */
#pragma once

#include "memspy/base/error.h"

/* Runs in a child. It can change @item, and its changes to anything else stay in that child. */
typedef void ms_timed_read(void *item, void *context);

struct ms_timed_reads {
    void *items;
    size_t count;
    size_t item_size;
    ms_timed_read *read;
    void *context;
};

/*
 * Calls @reads.read on each item. A call that has been blocked for a second is given up, and its
 * item stays as that call left it. Call this before there are threads.
 */
int ms_timed_reads_run(struct ms_timed_reads reads, struct ms_error *err);
