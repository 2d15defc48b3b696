/* C code that would notice a profiler: it counts signals, EINTRs and late timeouts. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

atomic_int signals_seen, signals_out_of_order, interruptions, waits_done, longest_wait_ms;

static void count_signal(int number, siginfo_t *info, void *context)
{
    (void)number;
    (void)context;
    signals_out_of_order += info->si_value.sival_int != signals_seen++;
}

/* Each SIGRTMAX must carry the number of those before it. */
void count_signals(void)
{
    sigaction(
        SIGRTMAX,
        &(struct sigaction){.sa_sigaction = count_signal, .sa_flags = SA_SIGINFO | SA_RESTART},
        NULL);
}

static long milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

enum {
    EPOLL,
    SIGTIMEDWAIT,
    SOCKET,
    SELECT,
    POLL,
    NANOSLEEP
};

static int wait_once(int kind, int timeout)
{
    static _Thread_local int epoll, sockets[2];
    struct timespec length = {timeout / 1000, timeout % 1000 * 1000000L};
    struct timeval coarse = {length.tv_sec, length.tv_nsec / 1000};
    struct epoll_event event;
    sigset_t none;
    sigemptyset(&none);
    if (!epoll && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0)
        epoll = epoll_create1(0);

    switch (kind) {
    case EPOLL:
        return epoll_wait(epoll, &event, 1, timeout);
    case SIGTIMEDWAIT:
        return sigtimedwait(&none, NULL, &length);
    case SOCKET:
        setsockopt(sockets[0], SOL_SOCKET, SO_RCVTIMEO, &coarse, sizeof(coarse));
        return (int)recv(sockets[0], &event, 1, 0);
    case SELECT:
        return select(0, NULL, NULL, NULL, &coarse);
    case POLL:
        return poll(&(struct pollfd){sockets[0], POLLIN, -1}, 1, timeout);
    default:
        return nanosleep(&length, &length);
    }
}

void wait_in(int kind, int timeout)
{
    long start = milliseconds();
    interruptions += wait_once(kind, timeout) < 0 && errno == EINTR;
    longest_wait_ms =
        milliseconds() - start > longest_wait_ms ? (int)(milliseconds() - start) : longest_wait_ms;
    waits_done++;
}

static char block[1 << 20];

void drain(int fd)
{
    while (read(fd, block, sizeof(block)) > 0)
        continue;
}

void write_in_one_call(int fd)
{
    interruptions += write(fd, block, sizeof(block)) != sizeof(block);
    waits_done++;
}

/* The parent of a vfork sleeps uninterruptibly until its child ends. */
void sleep_uninterruptibly(int seconds)
{
    /* NOLINTBEGIN: the child makes nothing but system calls */
    if (vfork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        sleep((unsigned)seconds);
        _exit(0);
    }
    /* NOLINTEND */
}

void end_this_thread(void)
{
    syscall(SYS_exit, 0);
}

/* Makes reading these pages block for ever. Returns -1 if that is not allowed here. */
int make_bottomless(char *start, size_t size)
{
    int fd = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
    struct uffdio_api api = {.api = UFFD_API};
    struct uffdio_register range = {{(unsigned long)start, size}, UFFDIO_REGISTER_MODE_MISSING, 0};
    return ioctl(fd, UFFDIO_API, &api) || ioctl(fd, UFFDIO_REGISTER, &range)
               ? -1
               : madvise(start, size, MADV_DONTNEED);
}
