/* Preloaded into memspy, makes each probe of pagemap take a millisecond, as large pages can. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <sys/syscall.h>
#include <unistd.h>

/* The bytes that ms_pagemap_probe reads. */
#define PROBE_SIZE 152

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
ssize_t pread(int fd, void *bytes, size_t size, off_t offset)
{
    if (size == PROBE_SIZE)
        usleep(1000);
    return syscall(SYS_pread64, fd, bytes, size, offset);
}
