#include "memspy/target/exit_status.h"

#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "memspy/base/alloc.h"
#include "memspy/base/fd_limit.h"
#include "memspy/target/access.h"
#include "memspy/target/kernel.h"

/* PIDFD_GET_INFO, which older headers lack. */
struct pidfd_info {
    uint64_t mask, cgroup;
    uint32_t ids[11];
    int32_t exit_code;
};
#define INFO_REQUEST _IOWR(0xFF, 11, struct pidfd_info)
#define INFO_EXIT 8

int ms_exit_status_open(const struct ms_process *process)
{
    int pidfd =
        ms_own_privileges().may_open_pidfds ? (int)syscall(SYS_pidfd_open, process->pid, 0) : -1;
    if (pidfd >= 0 && !ms_fd_can_spare(pidfd))
        ms_close_at(&pidfd);
    return pidfd;
}

bool ms_exit_status_read(const struct ms_process *process, int pidfd, int *ret)
{
    struct ms_stat stat = ms_process_stat(process);
    bool is_exiting = stat.field[MS_STAT_FLAGS] & MS_TASK_IS_EXITING;
    /* gVisor, which counts no runs, shows 0 whatever the status is. */
    bool is_shown = stat.field[MS_STAT_EXIT_CODE] || ms_kernel_counts_runs();
    struct pidfd_info info = {.mask = INFO_EXIT};
    if (pidfd >= 0 && ioctl(pidfd, INFO_REQUEST, &info) == 0 && info.mask & INFO_EXIT)
        *ret = info.exit_code;
    else if (is_exiting && is_shown)
        *ret = (int)stat.field[MS_STAT_EXIT_CODE];
    else
        return false;
    return true;
}
