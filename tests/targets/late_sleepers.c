/*
 * Preloaded into memspy, shows each sleeper in a timed futex wait as runnable at first, like a
 * thread that has woken on a busy machine and has yet to get a CPU.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define DELAY_SECONDS 0.1

static int is_timed_futex_wait(const void *bytes, ssize_t size)
{
    char text[256] = "";
    char start[16];
    char timeout[32] = "0x0";
    memcpy(text, bytes, size > 0 && size < (ssize_t)sizeof(text) ? (size_t)size : 0);
    snprintf(start, sizeof(start), "%d 0x", SYS_futex);
    if (strncmp(text, start, strlen(start)) == 0)
        sscanf(text, "%*s %*s %*s %*s %31s", timeout);
    return strcmp(timeout, "0x0") != 0;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
ssize_t pread(int fd, void *into, size_t size, off_t offset)
{
    static double first_seen;
    struct timespec time;
    ssize_t got = syscall(SYS_pread64, fd, into, size, offset);
    if (!is_timed_futex_wait(into, got))
        return got;
    clock_gettime(CLOCK_MONOTONIC, &time);
    double now = (double)time.tv_sec + (double)time.tv_nsec / 1e9;
    first_seen = first_seen ?: now;
    return now - first_seen < DELAY_SECONDS ? snprintf(into, size, "running\n") : got;
}

__typeof__(pread) pread64 __attribute__((alias("pread")));
