/*
 * Reads the memory and CPU limits of a process's cgroup, in version 1 or 2. headroom.c asks about
 * memspy's own, and sample/ about a target's.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct ms_cgroup {
    const char *mount;
    char *path; /* under @mount; the caller frees it. NULL if the process has no such cgroup. */
};

/* Returns the cgroup that limits the memory of @pid. */
struct ms_cgroup ms_cgroup_of(pid_t pid);

struct ms_cgroup_limit {
    uint64_t limit; /* 0 if there is none */
    uint64_t room;  /* below it, with idle file cache counted as free */
};

/*
 * Returns the limit that has the least room, of the cgroup and its ancestors. Past a soft limit a
 * process is only slowed down.
 */
struct ms_cgroup_limit ms_cgroup_limit(struct ms_cgroup cgroup, bool with_soft);

/*
 * How many processes the OOM killer has killed in a cgroup, and in its parent. A cgroup is often
 * removed or made anew as soon as its process has died, and then only the parent's count is left.
 */
struct ms_oom_counters {
    struct ms_oom_counter {
        uint64_t inode; /* of the cgroup's folder, or 0 for the whole machine */
        uint64_t kills;
    } items[2];
    size_t count;
};

struct ms_oom_counters ms_cgroup_oom_counters(struct ms_cgroup cgroup);
/* Returns the rise of the innermost counter that both readings have, or 0 if there is none. */
uint64_t ms_oom_kills_between(const struct ms_oom_counters *before,
                              const struct ms_oom_counters *after);

/*
 * Returns the folder of the cgroup with the lowest CPU limit on @pid, which the caller frees, and
 * gets that limit in thousandths of a CPU. NULL if there is none.
 */
char *ms_cgroup_cpu_limit(pid_t pid, uint64_t *ret);

struct ms_cgroup_throttling {
    uint64_t periods; /* of its quota, in which it ran */
    uint64_t throttled;
};

struct ms_cgroup_throttling ms_cgroup_throttling(const char *folder);
