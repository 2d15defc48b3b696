/*
 * Finds out whether a process has a FUSE file system. sample/ and freeze.c ask before they
 * interrupt a thread. The kernel tells the server of such a file system when a thread that waits
 * for it is interrupted. The server may then give up the flush of a file that is being closed, or
 * the read of a mapped page, and neither can be repeated.
 */
#pragma once

#include "memspy/target/process.h"

enum ms_fuse_access {
    MS_FUSE_NONE,
    MS_FUSE_READ_ONLY,
    MS_FUSE_WRITABLE,
};

/* Caches the answer for one process. A zeroed ms_fuse_check is ready. */
struct ms_fuse_check {
    enum ms_fuse_access access;
    uint64_t valid_until;
};

/* The most that @process can do on such a file system. Writable if that cannot be found out. */
enum ms_fuse_access ms_fuse_access_of(struct ms_fuse_check *check,
                                      const struct ms_process *process);
/* The same for @mounts, the text of a mountinfo file. Modifies @mounts. */
enum ms_fuse_access ms_fuse_access_in(char *mounts);

/* Whether an interrupt could make @process lose what it wrote. */
static inline bool ms_fuse_is_writable(struct ms_fuse_check *check,
                                       const struct ms_process *process)
{
    return ms_fuse_access_of(check, process) == MS_FUSE_WRITABLE;
}
