/*
 * Finds which processes have a pipe, a socket or a file open, from the links in /proc/PID/fd, for
 * other_end.c and file_locks.c. It opens none of them: another reader or writer of a pipe would
 * change what the target's calls return.
 */
#pragma once

#include <sys/stat.h>

#include "memspy/base/map.h"
#include "memspy/target/descriptions.h"

struct ms_open_file {
    uint64_t key; /* first, for searching: a hash of the last part of the link */
    pid_t pid;
    int fd;
};

typedef MS_VEC(struct ms_open_file) ms_open_file_list;

/* A zeroed one is ready. All processes are read at the first search. */
struct ms_open_files {
    ms_pid_list relatives; /* set by the caller: these are read first, and must all be readable */
    ms_open_file_list all;
    bool was_read;
    bool is_complete;
};

/* Appends the descriptors whose link ends in the same name as @link. */
void ms_open_files_find(struct ms_open_files *files, const char *link, ms_open_file_list *ret);
void ms_open_files_free(struct ms_open_files *files);

/* Gets the type and the identity of the file, with no request to a file server that may be dead. */
bool ms_open_file_stat(struct ms_open_file file, struct statx *ret);
bool ms_is_same_file(const struct statx *a, const struct statx *b);
/* Returns S_IRUSR, S_IWUSR or both, for how the file was opened. */
unsigned ms_open_file_access(struct ms_open_file file);

/* Adds @peer, unless it is there already, and reads its name if it has none. */
void ms_peers_add(struct ms_peers *peers, struct ms_peer peer);
