#include "memspy/target/low_water_mark.h"

#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <termios.h>
#include <unistd.h>

#include "memspy/base/alloc.h"
#include "memspy/target/access.h"
#include "memspy/target/kernel_file.h"
#include "memspy/target/status.h"

static char *read_cgroups(pid_t id)
{
    ms_autofree char *folder = ms_format("/proc/%d", id);
    return ms_kernel_file_read(folder, "cgroup");
}

/* Duplicating a socket gives it the traffic class and priority of memspy's own cgroups. */
static bool shares_network_cgroups(pid_t tid)
{
    ms_autofree char *ours = read_cgroups(getpid());
    ms_autofree char *theirs = read_cgroups(tid);
    if (!ours || !theirs)
        return false;
    for (char *rest = ours, *line; (line = strsep(&rest, "\n"));) {
        ms_autofree char *whole = ms_format("%s\n", line);
        if ((strstr(line, "net_cls") || strstr(line, "net_prio")) && !strstr(theirs, whole))
            return false;
    }
    return true;
}

static int duplicate(pid_t tid, int fd)
{
    struct ms_status status;
    if (!ms_own_privileges().may_borrow_descriptors || ms_status_read(tid, &status) < 0)
        return -1;
    ms_autoclose int process = (int)syscall(SYS_pidfd_open, status.process, 0);
    return (int)syscall(SYS_pidfd_getfd, process, fd, 0);
}

static int socket_option(int fd, int name)
{
    int value = 0;
    getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof(value)});
    return value;
}

uint64_t ms_low_water_mark(pid_t tid, int fd, mode_t mode)
{
    if (S_ISSOCK(mode) && shares_network_cgroups(tid)) {
        ms_autoclose int socket = duplicate(tid, fd);
        return socket_option(socket, SO_TYPE) == SOCK_STREAM
                   ? (uint64_t)socket_option(socket, SO_RCVLOWAT)
                   : 0;
    }
    ms_autoclose int terminal = S_ISCHR(mode) ? duplicate(tid, fd) : -1;
    struct termios modes;
    unsigned number;
    /* A pseudoterminal's master end shows the other end's modes. With VTIME, any count can come. */
    bool waits = tcgetattr(terminal, &modes) == 0 && ioctl(terminal, TIOCGPTN, &number) < 0 &&
                 !(modes.c_lflag & ICANON) && !modes.c_cc[VTIME];
    return waits ? modes.c_cc[VMIN] : 0;
}
