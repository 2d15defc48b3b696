#include "memspy/target/cgroup.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "memspy/base/alloc.h"
#include "memspy/target/kernel_file.h"

/* Version 1 shows a number above this when there is no limit. */
#define NO_LIMIT_MIN (UINT64_C(1) << 60)

/* The files for version 2's hard and soft limits, and for version 1's limit. */
static const struct {
    const char *limit;
    const char *usage;
    const char *idle_cache;
    bool is_soft;
} limit_files[] = {
    {.limit = "memory.max", .usage = "memory.current", .idle_cache = "inactive_file "},
    {.limit = "memory.high",
     .usage = "memory.current",
     .idle_cache = "inactive_file ",
     .is_soft = true},
    {.limit = "memory.limit_in_bytes",
     .usage = "memory.usage_in_bytes",
     .idle_cache = "total_inactive_file "},
};

static bool is_listed(const char *list, const char *word)
{
    ms_autofree char *padded = ms_format(",%s,", list);
    ms_autofree char *wanted = ms_format(",%s,", word);
    return strstr(padded, wanted);
}

/* The file has a line "NUMBER:CONTROLLERS:PATH" for each hierarchy, with version 2's last. */
static struct ms_cgroup find_cgroup(pid_t pid, const char *controller, const char *version_1_mount)
{
    ms_autofree char *folder = ms_format("/proc/%d", pid);
    ms_autofree char *text = ms_kernel_file_read(folder, "cgroup");
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        /* A path that starts with ".." is outside memspy's cgroup namespace, and so not mounted. */
        if (line && (!*controllers || is_listed(controllers, controller)))
            return (struct ms_cgroup){.mount = *controllers ? version_1_mount : "/sys/fs/cgroup",
                                      .path = strstr(line, "/..") ? NULL : ms_strdup(line)};
    }
    return (struct ms_cgroup){0};
}

struct ms_cgroup ms_cgroup_of(pid_t pid)
{
    return find_cgroup(pid, "memory", "/sys/fs/cgroup/memory");
}

/*
 * Shortens @folder to its parent, unless it is the mount. A container may have its own cgroup
 * mounted as the root, while its path is still the host's.
 */
static bool go_up(char *folder, struct ms_cgroup cgroup)
{
    char *slash = strrchr(folder + strlen(cgroup.mount), '/');
    if (slash)
        *slash = '\0';
    return slash;
}

struct ms_cgroup_limit ms_cgroup_limit(struct ms_cgroup cgroup, bool with_soft)
{
    struct ms_cgroup_limit least = {0};
    ms_autofree char *folder = cgroup.path ? ms_format("%s%s/", cgroup.mount, cgroup.path) : NULL;
    while (folder && go_up(folder, cgroup)) {
        for (size_t i = 0; i < MS_COUNT(limit_files); i++) {
            uint64_t limit = limit_files[i].is_soft && !with_soft
                                 ? 0
                                 : ms_kernel_file_number(folder, limit_files[i].limit, "", 0);
            if (!limit || limit >= NO_LIMIT_MIN)
                continue;
            uint64_t usage = ms_kernel_file_number(folder, limit_files[i].usage, "", 0);
            uint64_t idle =
                ms_kernel_file_number(folder, "memory.stat", limit_files[i].idle_cache, 0);
            uint64_t room = limit - MS_MIN(limit, usage - MS_MIN(usage, idle));
            if (!least.limit || room < least.room)
                least = (struct ms_cgroup_limit){.limit = limit, .room = room};
        }
    }
    return least;
}

struct ms_oom_counters ms_cgroup_oom_counters(struct ms_cgroup cgroup)
{
    struct ms_oom_counters counters = {0};
    ms_autofree char *folder = cgroup.path ? ms_format("%s%s/", cgroup.mount, cgroup.path) : NULL;
    while (folder && counters.count < MS_COUNT(counters.items) && go_up(folder, cgroup)) {
        struct stat status;
        uint64_t kills = ms_kernel_file_number(folder, "memory.events", "oom_kill ", UINT64_MAX);
        kills = ms_kernel_file_number(folder, "memory.oom_control", "oom_kill ", kills);
        if (kills != UINT64_MAX && stat(folder, &status) == 0)
            counters.items[counters.count++] = (struct ms_oom_counter){status.st_ino, kills};
    }
    /* Version 2's root cgroup has no counter of its own. */
    if (folder && !counters.count) {
        counters.items[0].kills = ms_kernel_file_number("/proc", "vmstat", "oom_kill ", UINT64_MAX);
        counters.count = counters.items[0].kills != UINT64_MAX;
    }
    return counters;
}

uint64_t ms_oom_kills_between(const struct ms_oom_counters *before,
                              const struct ms_oom_counters *after)
{
    for (size_t i = 0; i < before->count; i++) {
        for (size_t j = 0; j < after->count; j++) {
            if (before->items[i].inode == after->items[j].inode)
                return after->items[j].kills -
                       MS_MIN(after->items[j].kills, before->items[i].kills);
        }
    }
    return 0;
}

/* Version 2 has "QUOTA PERIOD" or "max PERIOD" in one file. Version 1 has a quota of -1 for none.
 */
static uint64_t cpu_limit_in(const char *folder)
{
    ms_autofree char *both = ms_kernel_file_read(folder, "cpu.max");
    char *rest = both;
    uint64_t quota =
        both ? strtoull(both, &rest, 10) : ms_kernel_file_number(folder, "cpu.cfs_quota_us", "", 0);
    if (!quota || quota > UINT32_MAX)
        return 0;
    uint64_t period =
        both ? strtoull(rest, NULL, 10) : ms_kernel_file_number(folder, "cpu.cfs_period_us", "", 0);
    return period ? quota * 1000 / period : 0;
}

char *ms_cgroup_cpu_limit(pid_t pid, uint64_t *ret)
{
    struct ms_cgroup cgroup = find_cgroup(pid, "cpu", "/sys/fs/cgroup/cpu");
    ms_autofree char *path = cgroup.path;
    ms_autofree char *folder = path ? ms_format("%s%s/", cgroup.mount, path) : NULL;
    char *lowest = NULL;
    while (folder && go_up(folder, cgroup)) {
        uint64_t limit = cpu_limit_in(folder);
        if (!limit || (lowest && limit >= *ret))
            continue;
        free(lowest);
        lowest = ms_strdup(folder);
        *ret = limit;
    }
    return lowest;
}

struct ms_cgroup_throttling ms_cgroup_throttling(const char *folder)
{
    ms_autofree char *text = ms_kernel_file_read(folder, "cpu.stat");
    return (struct ms_cgroup_throttling){.periods = ms_kernel_text_number(text, "nr_periods ", 0),
                                         .throttled =
                                             ms_kernel_text_number(text, "nr_throttled ", 0)};
}
