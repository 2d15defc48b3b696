/*
 * Infers who holds a lock of multiprocessing, for peers.c. The semaphore records no owner. But each
 * process has an object of its own for it, which counts what that process has acquired.
 */
#pragma once

#include "memspy/dump/related.h"

/* Sets the holder in each wait of @process for such a lock, or that it has none. */
void ms_process_locks_find_holders(struct ms_related *related, struct ms_related_process *process);
