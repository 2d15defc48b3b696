#include "memspy/target/transfer.h"

#include <fcntl.h>
#include <limits.h>
#include <linux/aio_abi.h>
#include <linux/major.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/xattr.h>

#include "memspy/base/alloc.h"
#include "memspy/base/file.h"
#include "memspy/base/text.h"
#include "memspy/target/low_water_mark.h"

/* The most bytes that the kernel moves in one call: its MAX_RW_COUNT. */
#define TRANSFER_MAX UINT64_C(0x7ffff000)
/* The most bytes to read of /proc/PID/net/unix, which has a line for each socket. */
#define SOCKET_TABLE_SIZE_MAX ((size_t)64 << 20)

struct descriptor_path {
    char text[48];
};

static struct descriptor_path path_of(pid_t tid, uint64_t fd)
{
    struct descriptor_path path;
    snprintf(path.text, sizeof(path.text), "/proc/%d/fd/%d", tid, (int)fd);
    return path;
}

/*
 * Returns the type and inode of a thread's @fd, or zeros. It does not ask a file server, which may
 * be the very thread that is stopped.
 */
static struct statx describe(pid_t tid, uint64_t fd)
{
    struct statx file = {0};
    statx(AT_FDCWD, path_of(tid, fd).text, AT_STATX_DONT_SYNC, STATX_TYPE | STATX_INO, &file);
    return file;
}

/* Before Linux 5.15 all Unix sockets have one protocol name, and only this table has their type. */
static bool is_listed_as_stream(pid_t tid, uint64_t inode)
{
    ms_autofree char *path = ms_format("/proc/%d/net/unix", tid);
    ms_autofree char *table = ms_read_file(AT_FDCWD, path, SOCKET_TABLE_SIZE_MAX, NULL);
    ms_autofree char *columns = ms_format(" %04X 03 %5lu", SOCK_STREAM, inode);
    const char *row = table ? strstr(table, columns) : NULL;
    return row && strchr(" \n", row[strlen(columns)]);
}

/* MSG_WAITALL means nothing to a datagram socket, where going on would join two messages. */
static bool is_stream(pid_t tid, uint64_t fd)
{
    char name[32] = "";
    getxattr(path_of(tid, fd).text, "system.sockprotoname", name, sizeof(name) - 1);
    if (strcmp(name, "UNIX") == 0)
        return is_listed_as_stream(tid, describe(tid, fd).stx_ino);
    return strstr(name, "TCP") || strstr(name, "STREAM");
}

static bool copy_from(pid_t tid, uint64_t address, void *into, size_t size)
{
    struct iovec local = {into, size};
    struct iovec remote = {(void *)address, size}; /* NOLINT(performance-no-int-to-ptr) */
    return process_vm_readv(tid, &local, 1, &remote, 1, 0) == (ssize_t)size;
}

static uint64_t socket_flags(const struct ms_syscall *call)
{
    return call->arguments[call->number == SYS_sendmsg || call->number == SYS_recvmsg ? 2 : 3];
}

bool ms_transfer_only_peeks(const struct ms_syscall *call)
{
    return (call->number == SYS_recvfrom || call->number == SYS_recvmsg) &&
           socket_flags(call) & MSG_PEEK;
}

/* A Unix socket ends a message where descriptors are attached, whatever the flags say. */
static bool received_control_data(pid_t tid, const struct ms_syscall *call)
{
    struct msghdr message;
    return call->number == SYS_recvmsg &&
           (!copy_from(tid, call->arguments[1], &message, sizeof(message)) ||
            message.msg_controllen);
}

/*
 * Makes the call for the rest of an iovec list. A shorter list would have to be written into the
 * target, so each call takes one buffer.
 */
static bool rest_of_list(pid_t tid, uint64_t list, uint64_t count, uint64_t done,
                         struct ms_syscall *ret)
{
    struct iovec buffers[IOV_MAX];
    if (count > IOV_MAX || !copy_from(tid, list, buffers, count * sizeof(*buffers)))
        return false;
    for (size_t i = 0; i < count; done -= buffers[i++].iov_len) {
        if (done >= buffers[i].iov_len)
            continue;
        ret->arguments[1] = (uintptr_t)buffers[i].iov_base + done;
        ret->arguments[2] = buffers[i].iov_len - done;
        return true;
    }
    return false;
}

/* Whether the message at @index of a sendmmsg was sent only in part, which a stream allows. */
static bool sent_in_part(pid_t tid, const struct ms_syscall *call, uint64_t index)
{
    struct mmsghdr message;
    struct ms_syscall ignored;
    return !copy_from(tid, call->arguments[1] + index * sizeof(message), &message,
                      sizeof(message)) ||
           rest_of_list(tid, (uintptr_t)message.msg_hdr.msg_iov, message.msg_hdr.msg_iovlen,
                        message.msg_len, &ignored);
}

/* The kernel stores the time that is left in the caller's timeout. */
static bool has_timed_out(pid_t tid, uint64_t timeout)
{
    struct timespec left;
    return timeout &&
           (!copy_from(tid, timeout, &left, sizeof(left)) || !(left.tv_sec || left.tv_nsec));
}

static bool waits_for_all(pid_t tid, const struct ms_syscall *call)
{
    const uint64_t *arguments = call->arguments;
    struct statx file;
    switch (call->number) {
    case SYS_write:
    case SYS_writev:
    case SYS_pwritev2:
        return !S_ISREG(describe(tid, arguments[0]).stx_mode);
    case SYS_read:
    case SYS_pread64:
    case SYS_readv:
        /* Only /dev/zero and the random devices. /dev/kmsg has their major number too. */
        file = describe(tid, arguments[0]);
        return S_ISCHR(file.stx_mode) && file.stx_rdev_major == MEM_MAJOR &&
               file.stx_rdev_minor <= 9;
    case SYS_recvfrom:
    case SYS_recvmsg:
        return (socket_flags(call) & (MSG_WAITALL | MSG_DONTWAIT | MSG_OOB)) == MSG_WAITALL &&
               is_stream(tid, arguments[0]) && !received_control_data(tid, call);
    case SYS_recvmmsg:
        return !(arguments[3] & (MSG_WAITFORONE | MSG_DONTWAIT)) &&
               !has_timed_out(tid, arguments[4]);
    case SYS_io_getevents:
        return !arguments[4];
    /* Into a pipe, these two move only what fits. */
    case SYS_sendfile:
        return !S_ISFIFO(describe(tid, arguments[0]).stx_mode);
    case SYS_splice:
        return !S_ISFIFO(describe(tid, arguments[2]).stx_mode);
    default:
        return true;
    }
}

/* Returns how many bytes a read that does not wait for all still waits for. */
static uint64_t least_to_read(pid_t tid, const struct ms_syscall *call)
{
    bool is_receive = call->number == SYS_recvfrom || call->number == SYS_recvmsg;
    if (is_receive
            ? socket_flags(call) & (MSG_DONTWAIT | MSG_OOB) || received_control_data(tid, call)
            : call->number != SYS_read && call->number != SYS_readv)
        return 0;
    return ms_low_water_mark(tid, (int)call->arguments[0],
                             describe(tid, call->arguments[0]).stx_mode);
}

uint64_t ms_transfer_goal(pid_t tid, const struct ms_syscall *call)
{
    struct ms_syscall rest;
    if (call->result <= 0 || !ms_transfer_rest(tid, call, TRANSFER_MAX, &rest))
        return 0;
    return waits_for_all(tid, call) ? TRANSFER_MAX : least_to_read(tid, call);
}

/* Reduces argument number @size by @done. Calls between descriptors move their own offsets. */
static bool rest_of_size(unsigned size, uint64_t done, struct ms_syscall *ret)
{
    uint64_t total = MS_MIN(ret->arguments[size], TRANSFER_MAX);
    ret->arguments[size] = total - done;
    return done < total;
}

static bool rest_of_buffer(unsigned buffer, uint64_t done, struct ms_syscall *ret)
{
    ret->arguments[buffer] += done;
    return rest_of_size(buffer + 1, done, ret);
}

/* Makes @ret a sendto or recvfrom. The address and any control data went with the first part. */
static void make_socket_call(long number, const struct ms_syscall *call, struct ms_syscall *ret)
{
    ret->number = number;
    ret->arguments[3] = socket_flags(call) & ~(uint64_t)MSG_FASTOPEN;
    ret->arguments[4] = ret->arguments[5] = 0;
}

/* Advances the array in argument number @array by @done items of @size bytes. */
static bool rest_of_array(unsigned array, size_t size, unsigned count, uint64_t done,
                          struct ms_syscall *ret)
{
    ret->arguments[array] += done * size;
    return rest_of_size(count, done, ret);
}

static bool whole_rest(pid_t tid, const struct ms_syscall *call, uint64_t done,
                       struct ms_syscall *ret)
{
    const uint64_t *arguments = call->arguments;
    struct msghdr message;
    *ret = *call;
    switch (call->number) {
    case SYS_read:
    case SYS_pread64:
    case SYS_write:
        return rest_of_buffer(1, done, ret);
    case SYS_getrandom:
        return rest_of_buffer(0, done, ret);
    case SYS_sendto:
    case SYS_recvfrom:
        make_socket_call(call->number, call, ret);
        return rest_of_buffer(1, done, ret);
    case SYS_readv:
    case SYS_writev:
    case SYS_pwritev2:
        ret->number = call->number == SYS_readv ? SYS_read : SYS_write;
        return rest_of_list(tid, arguments[1], arguments[2], done, ret);
    case SYS_sendmsg:
    case SYS_recvmsg:
        make_socket_call(call->number == SYS_sendmsg ? SYS_sendto : SYS_recvfrom, call, ret);
        return copy_from(tid, arguments[1], &message, sizeof(message)) &&
               rest_of_list(tid, (uintptr_t)message.msg_iov, message.msg_iovlen, done, ret);
    case SYS_sendfile:
        return rest_of_size(3, done, ret);
    case SYS_splice:
        /* The call ends when its pipe is empty, and so must the rest. */
        ret->arguments[5] |= SPLICE_F_NONBLOCK;
        return rest_of_size(4, done, ret);
    case SYS_copy_file_range:
        return rest_of_size(4, done, ret);
    case SYS_sendmmsg:
        ret->arguments[2] = MS_MIN((uint32_t)arguments[2], IOV_MAX);
        return !sent_in_part(tid, call, done - 1) &&
               rest_of_array(1, sizeof(struct mmsghdr), 2, done, ret);
    case SYS_recvmmsg:
        ret->arguments[2] = (uint32_t)arguments[2];
        return rest_of_array(1, sizeof(struct mmsghdr), 2, done, ret);
    case SYS_io_getevents:
        return rest_of_size(1, done, ret) &&
               rest_of_array(3, sizeof(struct io_event), 2, done, ret);
    default:
        return false;
    }
}

bool ms_transfer_rest(pid_t tid, const struct ms_syscall *call, uint64_t goal,
                      struct ms_syscall *ret)
{
    uint64_t done = (uint64_t)call->result;
    if (done >= goal || !whole_rest(tid, call, done, ret))
        return false;
    /* A read that may not take more than is missing does not wait for its low-water mark anew. */
    if (ret->number == SYS_read || ret->number == SYS_write || ret->number == SYS_recvfrom ||
        ret->number == SYS_sendto)
        ret->arguments[2] = MS_MIN(ret->arguments[2], goal - done);
    return true;
}
