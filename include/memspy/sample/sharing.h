/*
 * Counts a process's shared pages from smaps_rollup, and follows how many of them it copies by
 * writing to them. account_thread.c calls it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "memspy/base/vec.h"

/* One reading. Sizes are in bytes. */
struct ms_sharing_reading {
    uint64_t resident;
    uint64_t proportional;
    uint64_t shared_dirty;
    uint64_t private_dirty;
    uint64_t faults;
};

/* A zeroed one is ready. */
struct ms_sharing {
    struct ms_sharing_reading last;
    uint64_t copied;
    /* Since the reading before: the rise of copied, and that of the proportional size alone. */
    uint64_t newly_copied;
    int64_t share_rise;
};

typedef MS_VEC(struct ms_sharing *) ms_sharings;

/* Reads the thread @view of @pid. Returns false if it has ended, or the kernel lacks the file. */
bool ms_sharing_read(pid_t pid, pid_t view, struct ms_sharing_reading *ret);
void ms_sharing_add(struct ms_sharing *sharing, struct ms_sharing_reading reading);
/* Corrects the copies of a tree's processes, after a reading was added to each. */
void ms_sharing_reconcile(const ms_sharings *tree);
/* Whether enough is shared for its copying to matter. */
bool ms_sharing_is_large(const struct ms_sharing *sharing);
