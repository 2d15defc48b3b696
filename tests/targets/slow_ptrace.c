/* Preloaded into memspy, delays it after each ptrace request, as if it had lost its CPU there. */
#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

/* None of the requests that memspy makes needs more of glibc's wrapper than this. */
long ptrace(int request, pid_t pid, void *address, void *data);

long ptrace(int request, pid_t pid, void *address, void *data)
{
    long result = syscall(SYS_ptrace, request, pid, address, data);
    int cause = errno;
    usleep(8000);
    errno = cause;
    return result;
}
