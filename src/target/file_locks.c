#include "memspy/target/file_locks.h"

#include <fcntl.h>

#include "memspy/base/alloc.h"
#include "memspy/base/file.h"

/* In bytes. Each locked range has a line. */
#define INFO_SIZE_MAX ((size_t)1 << 20)

/* Parses "lock:\t1: FLOCK  ADVISORY  WRITE 4242 fd:01:5678 0 EOF". */
static bool parse_lock(char *line, struct ms_lock_request *ret)
{
    enum {
        KIND = 2,
        MODE = 4,
        FIRST = 7,
        LAST,
        COUNT
    };
    const char *fields[COUNT];
    char *rest;
    for (size_t i = 0; i < COUNT; i++) {
        fields[i] = strtok_r(i ? NULL : line, " \t", &rest);
        if (!fields[i] || strcmp(fields[0], "lock:") != 0)
            return false;
    }
    *ret = (struct ms_lock_request){
        .kind = strcmp(fields[KIND], "FLOCK") == 0    ? MS_FILE_LOCK_FLOCK
                : strcmp(fields[KIND], "POSIX") == 0  ? MS_FILE_LOCK_POSIX
                : strcmp(fields[KIND], "OFDLCK") == 0 ? MS_FILE_LOCK_OFD
                                                      : MS_FILE_LOCK_NONE,
        .is_shared = strcmp(fields[MODE], "READ") == 0,
        .first = strtoull(fields[FIRST], NULL, 10),
        .last = strcmp(fields[LAST], "EOF") == 0 ? UINT64_MAX : strtoull(fields[LAST], NULL, 10)};
    return ret->kind != MS_FILE_LOCK_NONE;
}

static bool conflict(struct ms_lock_request a, struct ms_lock_request b)
{
    return (a.kind == MS_FILE_LOCK_FLOCK) == (b.kind == MS_FILE_LOCK_FLOCK) &&
           !(a.is_shared && b.is_shared) && a.first <= b.last && b.first <= a.last;
}

static bool is_in_the_way(struct ms_open_file file, struct ms_open_file waiter,
                          struct ms_lock_request wanted)
{
    ms_autofree char *path = ms_format("/proc/%d/fdinfo/%d", file.pid, file.fd);
    ms_autofree char *text = ms_read_file(AT_FDCWD, path, INFO_SIZE_MAX, NULL);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        struct ms_lock_request held;
        if (!parse_lock(line, &held) || !conflict(held, wanted))
            continue;
        /* A POSIX lock belongs to the process, and the others to the open file. */
        bool is_own = held.kind == wanted.kind && file.pid == waiter.pid &&
                      (held.kind == MS_FILE_LOCK_POSIX || file.fd == waiter.fd);
        if (!is_own)
            return true;
    }
    return false;
}

void ms_file_lock_find_holders(struct ms_open_files *files, pid_t pid,
                               const struct ms_call_description *call, struct ms_peers *ret)
{
    const struct ms_named_descriptor *descriptor = call->descriptors.items;
    struct ms_open_file waiter = {.pid = pid, .fd = descriptor->number};
    ms_open_file_list others = {0};
    struct statx locked;
    if (!descriptor->target || !ms_open_file_stat(waiter, &locked))
        return;
    ms_open_files_find(files, descriptor->target, &others);
    ret->is_complete = files->is_complete;
    ms_vec_each(other, &others) {
        struct statx info;
        if (is_in_the_way(*other, waiter, call->lock) && ms_open_file_stat(*other, &info) &&
            ms_is_same_file(&info, &locked))
            ms_peers_add(ret, (struct ms_peer){.pid = other->pid, .fd = other->fd});
    }
    ret->is_complete &= ret->list.count > 0;
    ms_vec_free(&others);
}
