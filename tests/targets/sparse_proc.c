/*
 * Preloaded into memspy, this makes /proc look like gVisor's. HIDE names what is missing: any of
 * "schedstat", "syscall", and "switches", whose counts in status then read 0.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static bool hides(const char *name)
{
    return strstr(getenv("HIDE") ?: "", name);
}

/* Takes over @status. */
static int without_switches(int status)
{
    char text[8192];
    ssize_t size = read(status, text, sizeof(text) - 1);
    close(status);
    text[size < 0 ? 0 : size] = '\0';
    const char *counts = strstr(text, "voluntary_ctxt_switches");
    int copy = memfd_create("status", MFD_CLOEXEC);
    if (counts)
        dprintf(copy, "%.*svoluntary_ctxt_switches:\t0\nnonvoluntary_ctxt_switches:\t0\n",
                (int)(counts - text), text);
    lseek(copy, 0, SEEK_SET);
    return copy;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved */
int openat(int dir, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : "";
    if ((strcmp(name, "schedstat") == 0 || strcmp(name, "syscall") == 0) && hides(name)) {
        errno = ENOENT;
        return -1;
    }
    int fd = ((__typeof__(&openat))dlsym(RTLD_NEXT, "openat"))(dir, path, flags, mode);
    return fd >= 0 && strcmp(name, "status") == 0 && hides("switches") ? without_switches(fd) : fd;
}
