/*
 * Finds who holds the lock that flock or fcntl waits for, for dump/peers.c. It reads each
 * descriptor's own record. /proc/locks names the process that took a lock, which may have ended and
 * left it to a child, and names nobody for a lock of an open file description.
 */
#pragma once

#include "memspy/target/open_files.h"

/* @call is a call of process @pid that has a lock request. */
void ms_file_lock_find_holders(struct ms_open_files *files, pid_t pid,
                               const struct ms_call_description *call, struct ms_peers *ret);
