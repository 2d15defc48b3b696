/*
 * Preloaded into memspy, this refuses its opens with EMFILE and its reads with ENOMEM. FAIL_AT
 * picks one call by its number, and FAIL_WHILE all calls for as long as the file of that name
 * exists. The folder "failed" is made once a call has been refused.
 */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#undef _FORTIFY_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/uio.h>
#include <unistd.h>

#define NEXT(function) ((__typeof__(&(function)))dlsym(RTLD_NEXT, #function))

static bool fails(int error)
{
    static atomic_long calls;
    const char *number = getenv("FAIL_AT");
    const char *flag = getenv("FAIL_WHILE");
    if (number ? ++calls != strtol(number, NULL, 10) : !flag || access(flag, F_OK) < 0)
        return false;
    mkdir("failed", 0700);
    errno = error;
    return true;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved */
int openat(int dir, const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    /* Only files that are read are of interest, and "/" only tests for a free descriptor. */
    bool may_fail = (flags & O_ACCMODE) == O_RDONLY && strcmp(path, "/") != 0;
    return may_fail && fails(EMFILE) ? -1 : NEXT(openat)(dir, path, flags, mode);
}

int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    int mode = va_arg(rest, int);
    va_end(rest);
    return openat(AT_FDCWD, path, flags, mode);
}

ssize_t pread(int fd, void *into, size_t size, off_t offset)
{
    return fails(ENOMEM) ? -1 : NEXT(pread)(fd, into, size, offset);
}

ssize_t readlinkat(int dir, const char *path, char *into, size_t size)
{
    return fails(ENOMEM) ? -1 : NEXT(readlinkat)(dir, path, into, size);
}

ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                         const struct iovec *remote, unsigned long remote_count,
                         unsigned long flags)
{
    /* An id that no process has is only a test of the seccomp filter. */
    return pid < 1 << 22 && fails(ENOMEM)
               ? -1
               : NEXT(process_vm_readv)(pid, local, local_count, remote, remote_count, flags);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
