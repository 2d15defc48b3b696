/*
 * The kernel hands out the lowest free descriptor, so a new one's number shows how many are open.
 */
#include "memspy/base/fd_limit.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>

#include "memspy/base/alloc.h"

/* Descriptors that only save time get 1/SHARE of the limit. So does the reserve, within bounds. */
#define SHARE 4
/*
 * The smallest reserve, in descriptors. Opening a target's file takes one for each folder of its
 * path.
 */
#define RESERVE_MIN 16
/* The largest reserve, in descriptors. A daemon serves up to 64 clients on each of two sockets. */
#define RESERVE_MAX 192

static struct rlimit inherited;
static bool is_raised;

void ms_fd_limit_raise(void)
{
    is_raised = getrlimit(RLIMIT_NOFILE, &inherited) == 0 &&
                setrlimit(RLIMIT_NOFILE, &(struct rlimit){.rlim_cur = inherited.rlim_max,
                                                          .rlim_max = inherited.rlim_max}) == 0;
}

void ms_fd_limit_restore(void)
{
    if (is_raised)
        setrlimit(RLIMIT_NOFILE, &inherited);
}

uint64_t ms_fd_limit(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 ? limit.rlim_cur : UINT64_MAX;
}

bool ms_fd_can_spare(int fd)
{
    return (uint64_t)fd < ms_fd_limit() / SHARE;
}

bool ms_fd_has_room(void)
{
    ms_autoclose int next = open("/", O_PATH | O_CLOEXEC);
    if (next < 0)
        return errno != EMFILE;
    uint64_t limit = ms_fd_limit();
    return (uint64_t)next + MS_MIN(MS_MAX(limit / SHARE, RESERVE_MIN), RESERVE_MAX) < limit;
}
