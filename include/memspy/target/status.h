/*
 * Parses the parts of /proc/PID/status that memspy needs: ids, credentials, context switches and
 * signal masks. target/, sample/, memory/ and the commands use it.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The most supplementary groups to keep, so that the struct has a fixed size. */
#define MS_GROUPS_MAX 256

struct ms_identity {
    uid_t uid;
    gid_t gid;
    gid_t groups[MS_GROUPS_MAX];
    size_t group_count;
};

struct ms_status {
    char name[32];
    char state;
    pid_t process;
    pid_t parent;
    pid_t tracer;
    pid_t inner_id; /* the id in the task's own PID namespace */
    uid_t real_uid;
    struct ms_identity identity; /* for file access */
    uint64_t capabilities;       /* the effective set */
    uint64_t switches;           /* context switches */
    uint64_t preemptions;        /* involuntary context switches */
    uint64_t caught_signals;     /* bit N - 1 stands for signal N */
    uint64_t blocked_signals;
    uint64_t ignored_signals;
    uint64_t pending_signals; /* those for the whole process */
    uint64_t own_pending_signals;
    bool seccomp;
};

/* Parses the text of a status file, and changes it. Returns -1 if it names no process. */
int ms_status_parse(char *text, struct ms_status *ret);
/* Reads the status file at @path under @dir. Returns -1 with errno set on failure. */
int ms_status_read_at(int dir, const char *path, struct ms_status *ret);
int ms_status_read(pid_t id, struct ms_status *ret);
/* Returns the process that the thread @id belongs to, or @id if there is no such thread. */
pid_t ms_process_of_thread(pid_t id);
/*
 * Returns the mask of signals that the kernel drops as they are sent, unless the thread is traced.
 */
uint64_t ms_status_discarded_signals(const struct ms_status *status);
bool ms_status_has_ended(const struct ms_status *status);
