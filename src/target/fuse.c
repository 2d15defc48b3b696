#include "memspy/target/fuse.h"

#include "memspy/base/clock.h"
#include "memspy/base/text.h"

/* The least time for which an answer is reused, since mounts seldom change. */
#define CHECK_INTERVAL MS_SECOND
/* A long mount table is read less often, so that reading it takes 1/CHECK_SHARE of the time. */
#define CHECK_SHARE 5000

/*
 * Whether @type is one that desktops and container hosts always have, and that ignores interrupts.
 */
static bool ignores_interrupts(const char *type)
{
    static const char *const types[] = {"fuse.lxcfs ", "fuse.portal ", "fuse.gvfsd-fuse ",
                                        "fuse.fuse-overlayfs "};
    for (size_t i = 0; i < MS_COUNT(types); i++) {
        if (ms_starts_with(type, types[i]))
            return true;
    }
    return false;
}

/* A line ends in " - TYPE SOURCE OPTIONS". The kernel escapes the spaces in names. */
enum ms_fuse_access ms_fuse_access_in(char *mounts)
{
    enum ms_fuse_access access = MS_FUSE_NONE;
    for (char *line; (line = strsep(&mounts, "\n"));) {
        const char *separator = strstr(line, " - fuse");
        const char *type = separator ? separator + strlen(" - ") : NULL;
        if (!type || ms_starts_with(type, "fusectl ") || ignores_interrupts(type))
            continue;
        if (!ms_starts_with(strrchr(line, ' '), " ro"))
            return MS_FUSE_WRITABLE;
        access = MS_FUSE_READ_ONLY;
    }
    return access;
}

enum ms_fuse_access ms_fuse_access_of(struct ms_fuse_check *check, const struct ms_process *process)
{
    uint64_t now = ms_now();
    if (now < check->valid_until)
        return check->access;
    uint64_t cpu_time = ms_own_cpu_time();
    ms_autofree char *mounts = ms_process_read_file(process, "mountinfo", NULL);
    check->access = mounts ? ms_fuse_access_in(mounts) : MS_FUSE_WRITABLE;
    check->valid_until = now + MS_MAX(CHECK_INTERVAL, (ms_own_cpu_time() - cpu_time) * CHECK_SHARE);
    return check->access;
}
