/* Preloaded into memspy, makes each read of pagemap take a millisecond, as large pages can. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static bool is_pagemap(int fd)
{
    char link[32];
    char path[64] = "";
    snprintf(link, sizeof(link), "/proc/self/fd/%d", fd);
    return readlink(link, path, sizeof(path) - 1) > 0 && strstr(path, "/pagemap");
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
ssize_t pread(int fd, void *bytes, size_t size, off_t offset)
{
    /* The other files of /proc are read from their start, and often. */
    if (offset && is_pagemap(fd))
        usleep(1000);
    return syscall(SYS_pread64, fd, bytes, size, offset);
}
