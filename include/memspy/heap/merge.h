/* Adds up the snapshots of several processes, for `memspy heap -s`. */
#pragma once

#include "memspy/heap/snapshot.h"

/*
 * Adds @one to @whole, which starts zeroed. Resident memory that processes share counts once, and
 * their objects count once for each process. The caller lists @one among the processes.
 */
void ms_heap_snapshot_merge(struct ms_heap_snapshot *whole, const struct ms_heap_snapshot *one);
