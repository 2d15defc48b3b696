#include "memspy/target/headroom.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "memspy/base/alloc.h"
#include "memspy/base/file.h"

/* The most bytes to read of a /proc or cgroup file. Those read here are far smaller. */
#define FILE_SIZE_MAX ((size_t)64 << 10)

/* The files for cgroup v2's hard and soft limits, and for v1's limit. */
static const struct {
    const char *limit;
    const char *usage;
    const char *idle_cache;
} limit_files[] = {
    {"memory.max", "memory.current", "\ninactive_file "},
    {"memory.high", "memory.current", "\ninactive_file "},
    {"memory.limit_in_bytes", "memory.usage_in_bytes", "\ntotal_inactive_file "},
};

/* Returns the number after @key in the file @folder/@name, or @otherwise. */
static uint64_t read_number(const char *folder, const char *name, const char *key,
                            uint64_t otherwise)
{
    ms_autofree char *path = ms_format("%s/%s", folder, name);
    ms_autofree char *text = ms_read_file(AT_FDCWD, path, FILE_SIZE_MAX, NULL);
    const char *place = text ? strstr(text, key) : NULL;
    if (!place)
        return otherwise;
    char *end;
    uint64_t number = strtoull(place + strlen(key), &end, 10);
    return end == place + strlen(key) ? otherwise : number;
}

uint64_t ms_cgroup_headroom(const char *mount, const char *path)
{
    uint64_t least = UINT64_MAX;
    ms_autofree char *folder = ms_format("%s%s/", mount, path);
    for (char *slash; (slash = strrchr(folder + strlen(mount), '/'));) {
        *slash = '\0';
        for (size_t i = 0; i < MS_COUNT(limit_files); i++) {
            uint64_t limit = read_number(folder, limit_files[i].limit, "", UINT64_MAX);
            if (limit == UINT64_MAX)
                continue;
            uint64_t usage = read_number(folder, limit_files[i].usage, "", 0);
            uint64_t idle = read_number(folder, "memory.stat", limit_files[i].idle_cache, 0);
            usage -= MS_MIN(usage, idle);
            least = MS_MIN(least, limit - MS_MIN(limit, usage));
        }
    }
    return least;
}

/*
 * Returns the headroom of memspy's cgroups. /proc/self/cgroup has "NUMBER:CONTROLLERS:PATH" lines.
 */
static uint64_t own_cgroup_headroom(void)
{
    ms_autofree char *text = ms_read_file(AT_FDCWD, "/proc/self/cgroup", FILE_SIZE_MAX, NULL);
    uint64_t least = UINT64_MAX;
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (!line || (*controllers && !strstr(controllers, "memory")))
            continue;
        uint64_t left =
            ms_cgroup_headroom(*controllers ? "/sys/fs/cgroup/memory" : "/sys/fs/cgroup", line);
        least = MS_MIN(least, left);
    }
    return least;
}

struct ms_headroom ms_memory_headroom(void)
{
    uint64_t machine = read_number("/proc", "meminfo", "\nMemAvailable:", 0) << 10;
    uint64_t cgroup = own_cgroup_headroom();
    return cgroup < machine
               ? (struct ms_headroom){.bytes = cgroup, .bound = "under the cgroup's limit"}
               : (struct ms_headroom){.bytes = machine, .bound = "on this machine"};
}

uint64_t ms_disk_headroom(const char *folder)
{
    struct statfs info;
    if (access(folder, W_OK) < 0 || statfs(folder, &info) < 0 || info.f_type == TMPFS_MAGIC ||
        info.f_type == RAMFS_MAGIC)
        return 0;
    return info.f_bavail * (uint64_t)info.f_bsize;
}

void ms_volunteer_for_oom_kill(void)
{
    ms_autoclose int fd = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    (void)!write(fd, "1000", 4);
}
