#include "memspy/target/syscalls.h"

#include <errno.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>

#define CALL(name, operand) [SYS_##name] = {#name, MS_ON_##operand}

static const struct ms_syscall_form forms[] = {
    CALL(read, INPUT),
    CALL(readv, INPUT),
    CALL(pread64, DESCRIPTOR),
    CALL(preadv, DESCRIPTOR),
    CALL(preadv2, DESCRIPTOR),
    CALL(write, OUTPUT),
    CALL(writev, OUTPUT),
    CALL(pwrite64, DESCRIPTOR),
    CALL(pwritev, DESCRIPTOR),
    CALL(pwritev2, DESCRIPTOR),
    CALL(recvfrom, INPUT),
    CALL(recvmsg, INPUT),
    CALL(recvmmsg, INPUT),
    CALL(sendto, OUTPUT),
    CALL(sendmsg, OUTPUT),
    CALL(sendmmsg, OUTPUT),
    CALL(accept, DESCRIPTOR),
    CALL(accept4, DESCRIPTOR),
    CALL(connect, DESCRIPTOR),
    CALL(sendfile, OUTPUT),
    CALL(splice, DESCRIPTOR),
    CALL(copy_file_range, DESCRIPTOR),
    CALL(flock, FLOCK),
    CALL(fcntl, FCNTL),
    CALL(ioctl, DESCRIPTOR),
    CALL(fsync, DESCRIPTOR),
    CALL(fdatasync, DESCRIPTOR),
    CALL(ftruncate, DESCRIPTOR),
    CALL(fstat, DESCRIPTOR),
    CALL(getdents64, DESCRIPTOR),
    CALL(close, DESCRIPTOR),
    CALL(io_uring_enter, DESCRIPTOR),
    CALL(mq_timedsend, DESCRIPTOR),
    CALL(mq_timedreceive, DESCRIPTOR),
    CALL(ppoll, POLL_LIST),
    CALL(pselect6, SELECT_SETS),
    CALL(epoll_pwait, EPOLL),
    CALL(epoll_pwait2, EPOLL),
    CALL(wait4, CHILD),
    CALL(waitid, CHOSEN_CHILD),
    CALL(statfs, PATH),
    CALL(execve, PATH),
    CALL(openat, PATH_IN_FOLDER),
    CALL(newfstatat, PATH_IN_FOLDER),
    CALL(statx, PATH_IN_FOLDER),
    CALL(unlinkat, PATH_IN_FOLDER),
    CALL(faccessat, PATH_IN_FOLDER),
    CALL(renameat, PATH_IN_FOLDER),
    CALL(mkdirat, PATH_IN_FOLDER),
    CALL(readlinkat, PATH_IN_FOLDER),
    CALL(futex, NOTHING),
    CALL(nanosleep, NOTHING),
    CALL(clock_nanosleep, NOTHING),
    CALL(restart_syscall, NOTHING),
    CALL(rt_sigsuspend, NOTHING),
    CALL(rt_sigtimedwait, NOTHING),
    CALL(semop, NOTHING),
    CALL(semtimedop, NOTHING),
    CALL(msgsnd, NOTHING),
    CALL(msgrcv, NOTHING),
    CALL(io_getevents, NOTHING),
    CALL(getrandom, NOTHING),
    CALL(clone, NOTHING),
    CALL(clone3, NOTHING),
    CALL(mmap, NOTHING),
    CALL(munmap, NOTHING),
    CALL(msync, NOTHING),
    CALL(sync, NOTHING),
    CALL(kill, NOTHING),
    CALL(tgkill, NOTHING),
#ifdef SYS_poll /* aarch64 has only the newer forms of these */
    CALL(poll, POLL_LIST),
    CALL(select, SELECT_SETS),
    CALL(epoll_wait, EPOLL),
    CALL(pause, NOTHING),
    CALL(vfork, NOTHING),
    CALL(open, PATH),
    CALL(stat, PATH),
    CALL(lstat, PATH),
    CALL(access, PATH),
    CALL(unlink, PATH),
    CALL(rename, PATH),
    CALL(mkdir, PATH),
    CALL(readlink, PATH),
#endif
};

struct ms_syscall_form ms_syscall_form(const struct ms_syscall *call)
{
    return (size_t)call->number < MS_COUNT(forms) ? forms[call->number]
                                                  : (struct ms_syscall_form){0};
}

bool ms_syscall_was_blocked(const struct ms_syscall *call)
{
    return call->number != MS_NO_SYSCALL &&
           (call->result == -EINTR ||
            (call->result <= -MS_ERESTARTSYS && call->result >= -MS_ERESTART_RESTARTBLOCK));
}

bool ms_syscall_is(const struct ms_syscall *call, enum ms_syscall_trait trait)
{
    enum {
        SLEEP = MS_SYSCALL_WAITS | MS_SYSCALL_RESUMES,
        FRAGILE_WAIT = MS_SYSCALL_WAITS | MS_SYSCALL_FRAGILE,
    };
    static const uint8_t traits[] = {
        [SYS_futex] = SLEEP | MS_SYSCALL_ON_FUTEX,
        [SYS_restart_syscall] = SLEEP | MS_SYSCALL_ON_FUTEX | MS_SYSCALL_RESTARTED,
        [SYS_nanosleep] = SLEEP,
        [SYS_clock_nanosleep] = SLEEP,
        [SYS_wait4] = SLEEP,
        [SYS_waitid] = SLEEP,
        [SYS_pselect6] = SLEEP,
        [SYS_ppoll] = SLEEP,
        [SYS_epoll_pwait] = FRAGILE_WAIT,
        [SYS_epoll_pwait2] = FRAGILE_WAIT,
        [SYS_rt_sigtimedwait] = FRAGILE_WAIT,
        [SYS_semop] = FRAGILE_WAIT,
        [SYS_semtimedop] = FRAGILE_WAIT,
        [SYS_io_getevents] = FRAGILE_WAIT,
        [SYS_io_uring_enter] = MS_SYSCALL_FRAGILE,
        /* The following calls fail with EINTR on a socket that has a timeout. */
        [SYS_read] = MS_SYSCALL_FRAGILE | MS_SYSCALL_READS,
        [SYS_readv] = MS_SYSCALL_FRAGILE,
        [SYS_recvfrom] = MS_SYSCALL_FRAGILE,
        [SYS_recvmsg] = MS_SYSCALL_FRAGILE,
        [SYS_recvmmsg] = MS_SYSCALL_FRAGILE,
        [SYS_accept] = MS_SYSCALL_FRAGILE,
        [SYS_accept4] = MS_SYSCALL_FRAGILE,
        [SYS_connect] = MS_SYSCALL_FRAGILE,
        [SYS_write] = MS_SYSCALL_FRAGILE,
        [SYS_writev] = MS_SYSCALL_FRAGILE,
        [SYS_sendto] = MS_SYSCALL_FRAGILE,
        [SYS_sendmsg] = MS_SYSCALL_FRAGILE,
        [SYS_sendmmsg] = MS_SYSCALL_FRAGILE,
        [SYS_sendfile] = MS_SYSCALL_FRAGILE,
        [SYS_splice] = MS_SYSCALL_FRAGILE,
#ifdef SYS_poll
        [SYS_poll] = SLEEP,
        [SYS_pause] = SLEEP,
        [SYS_select] = SLEEP,
        [SYS_epoll_wait] = FRAGILE_WAIT,
#endif
    };
    return call->number >= 0 && (size_t)call->number < MS_COUNT(traits) &&
           (traits[call->number] & trait);
}

/* No call has these numbers, which let the code below name the older calls on every CPU. */
#ifndef SYS_poll
enum {
    SYS_poll = -5,
    SYS_pause,
    SYS_select,
    SYS_epoll_wait
};
#endif

bool ms_syscall_waits_for_ever(const struct ms_syscall *call)
{
    if (call->number == SYS_rt_sigtimedwait)
        return !call->arguments[2];
    return (call->number == SYS_epoll_wait || call->number == SYS_epoll_pwait) &&
           (int)call->arguments[3] < 0;
}

bool ms_syscall_polls_with_timeout(const struct ms_syscall *call)
{
    switch (call->number) {
    case SYS_poll:
        return (int)call->arguments[2] >= 0;
    case SYS_ppoll:
        return call->arguments[2];
    case SYS_select:
    case SYS_pselect6:
        return call->arguments[4];
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
        return (int)call->arguments[3] >= 0;
    case SYS_epoll_pwait2:
        return call->arguments[3];
    default:
        return false;
    }
}

bool ms_syscall_may_fall_short(const struct ms_syscall *call)
{
    switch (call->number) {
    case SYS_recvfrom:
        return call->arguments[3] & MSG_WAITALL;
    case SYS_recvmsg:
        return call->arguments[2] & MSG_WAITALL;
    case SYS_read:
    case SYS_accept:
    case SYS_accept4:
        return false;
    default:
        return ms_syscall_is(call, MS_SYSCALL_FRAGILE) && !ms_syscall_is(call, MS_SYSCALL_WAITS);
    }
}

static bool poll_results_are_clear(const struct ms_syscall *call, struct ms_reader *reader)
{
    struct pollfd files[256];
    uint32_t count = (uint32_t)call->arguments[1];
    bool clear = count <= MS_COUNT(files) &&
                 ms_peek(reader, call->arguments[0], files, count * sizeof(*files));
    for (size_t i = 0; clear && i < count; i++)
        clear = !files[i].revents;
    return clear;
}

bool ms_syscall_only_sleeps(const struct ms_syscall *call)
{
    switch (call->number) {
    case SYS_nanosleep:
    case SYS_clock_nanosleep:
    case SYS_pause:
        return true;
    /* Up to 3.10, time.sleep is a select with no descriptors. */
    case SYS_select:
    case SYS_pselect6:
        return !call->arguments[0];
    /* This is how libc makes a pause where there is no such call. */
    case SYS_ppoll:
        return !call->arguments[1];
    case SYS_restart_syscall:
        return call->arguments[0] < MS_PAGE_SIZE;
    default:
        return false;
    }
}

bool ms_syscall_writes_if_interrupted(const struct ms_syscall *call, struct ms_reader *reader)
{
    const uint64_t *arguments = call->arguments;
    switch (call->number) {
    case SYS_select:
    case SYS_pselect6:
        return arguments[4];
    case SYS_poll:
        return !poll_results_are_clear(call, reader);
    case SYS_ppoll:
        return arguments[2] || !poll_results_are_clear(call, reader);
    case SYS_nanosleep:
        return arguments[1];
    case SYS_clock_nanosleep:
        return arguments[3] && !(arguments[1] & TIMER_ABSTIME);
    case SYS_waitid:
        return arguments[2];
    case SYS_restart_syscall:
        /*
         * restart_syscall keeps the arguments of the original call. Only clock_nanosleep has a
         * clock id first, and only nanosleep has a pointer second.
         */
        return arguments[0] < MS_PAGE_SIZE ? arguments[3] : arguments[1] >= MS_PAGE_SIZE;
    default:
        return false;
    }
}
