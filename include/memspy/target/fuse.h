/*
 * Finds out whether a process can write to a FUSE file system. sample/ and freeze.c ask before they
 * interrupt a thread. The kernel tells the server of such a file system when a thread that waits
 * for it is interrupted. The server may then give up the flush of a file that is being closed, and
 * a close cannot be repeated.
 */
#pragma once

#include "memspy/target/process.h"

/* Caches the answer for one process. A zeroed ms_fuse_check is ready. */
struct ms_fuse_check {
    bool was_found;
    uint64_t valid_until;
};

/* Whether an interrupt could make @process lose what it wrote. True if that cannot be found out. */
bool ms_fuse_is_writable(struct ms_fuse_check *check, const struct ms_process *process);
/* Whether @mounts, the text of a mountinfo file, lists such a file system. Modifies @mounts. */
bool ms_fuse_is_listed(char *mounts);
