/* Preloaded into memspy, holds up its first two reads of children, as a busy machine can. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#define DELAY_MICROSECONDS 300000

static bool lists_children(int fd)
{
    char link[32];
    char path[64] = "";
    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof(path) - 1) > 0 && strstr(path, "/children");
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
ssize_t read(int fd, void *bytes, size_t size)
{
    static _Atomic int delays;
    if (delays < 2 && lists_children(fd)) {
        delays++;
        usleep(DELAY_MICROSECONDS);
    }
    return syscall(SYS_read, fd, bytes, size);
}
