/* Preloaded into memspy, makes each read of a target take a millisecond, as on a busy machine. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
ssize_t process_vm_readv(pid_t pid, const struct iovec *local, unsigned long local_count,
                         const struct iovec *remote, unsigned long remote_count,
                         unsigned long flags)
{
    usleep(1000);
    return syscall(SYS_process_vm_readv, pid, local, local_count, remote, remote_count, flags);
}
