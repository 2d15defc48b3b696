#include "memspy/base/fd_limit.h"

#include <sys/resource.h>

/* Descriptors are handed out lowest first, so a high one means that they are running short. */
bool ms_fd_can_spare(int fd)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_NOFILE, &limit) == 0 && (rlim_t)fd < limit.rlim_cur / 4 * 3;
}
