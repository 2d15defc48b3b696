#include "memspy/target/open_files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <unistd.h>

#include "memspy/base/shortage.h"
#include "memspy/base/text.h"
#include "memspy/target/process.h"
#include "memspy/target/status.h"

/* The most descriptors to read on the whole machine, which takes about half a second. */
#define FILES_MAX 200000
/* The most peers of one wait. More than that cannot be shown, nor followed. */
#define PEERS_MAX 1024

static uint64_t key_of(const char *link)
{
    const char *name = ms_basename(link);
    return ms_hash_bytes(name, strlen(name));
}

/* Returns false if the process is there, but may not be read. */
static bool add_process(struct ms_open_files *files, pid_t pid)
{
    ms_autofree char *path = ms_format("/proc/%d/fd", pid);
    ms_autoclose int folder = ms_note_if_short(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    ms_pid_list numbers = {0};
    struct ms_status status;
    if (folder < 0)
        return ms_status_read(pid, &status) < 0 || ms_status_has_ended(&status);
    ms_list_ids(folder, ".", &numbers);
    bool is_readable = true;
    for (size_t i = 0; i < numbers.count && files->all.count < FILES_MAX && is_readable; i++) {
        char name[16];
        char link[PATH_MAX];
        snprintf(name, sizeof(name), "%d", numbers.items[i]);
        ssize_t size = ms_note_if_short(readlinkat(folder, name, link, sizeof(link) - 1));
        is_readable = size >= 0 || errno == ENOENT;
        link[MS_MAX(size, 0)] = '\0';
        if (size > 0)
            ms_vec_push(&files->all, (struct ms_open_file){key_of(link), pid, numbers.items[i]});
    }
    ms_vec_free(&numbers);
    return is_readable;
}

static int by_key_and_place(const void *left, const void *right)
{
    const struct ms_open_file *a = left;
    const struct ms_open_file *b = right;
    return MS_COMPARE(a->key, b->key) ?: MS_COMPARE(a->pid, b->pid) ?: MS_COMPARE(a->fd, b->fd);
}

/* memspy is left out, although it may have inherited the target's pipes. */
static void read_all(struct ms_open_files *files)
{
    struct ms_map seen = {0};
    ms_pid_list others = {0};
    files->was_read = files->is_complete = true;
    ms_map_put(&seen, (uint64_t)getpid())->number = 1;
    ms_vec_each(pid, &files->relatives) {
        if (!ms_map_put(&seen, (uint64_t)*pid)->number++)
            files->is_complete &= add_process(files, *pid);
    }
    ms_list_ids(AT_FDCWD, "/proc", &others);
    ms_vec_each(pid, &others) {
        if (files->all.count < FILES_MAX && !ms_map_find(&seen, (uint64_t)*pid))
            add_process(files, *pid);
    }
    files->is_complete &= files->all.count < FILES_MAX;
    ms_vec_sort(&files->all, by_key_and_place);
    ms_vec_free(&others);
    ms_map_free(&seen);
}

void ms_open_files_find(struct ms_open_files *files, const char *link, ms_open_file_list *ret)
{
    if (!files->was_read)
        read_all(files);
    uint64_t key = key_of(link);
    for (size_t i = key ? ms_vec_count_up_to(&files->all, key - 1) : 0;
         i < files->all.count && files->all.items[i].key == key; i++)
        ms_vec_push(ret, files->all.items[i]);
}

void ms_open_files_free(struct ms_open_files *files)
{
    ms_vec_free(&files->relatives);
    ms_vec_free(&files->all);
}

static bool stat_link(struct ms_open_file file, int flags, struct statx *ret)
{
    ms_autofree char *path = ms_format("/proc/%d/fd/%d", file.pid, file.fd);
    return statx(AT_FDCWD, path, flags, STATX_TYPE | STATX_MODE | STATX_INO, ret) == 0;
}

bool ms_open_file_stat(struct ms_open_file file, struct statx *ret)
{
    return stat_link(file, AT_STATX_DONT_SYNC, ret);
}

bool ms_is_same_file(const struct statx *a, const struct statx *b)
{
    return a->stx_ino == b->stx_ino && a->stx_dev_major == b->stx_dev_major &&
           a->stx_dev_minor == b->stx_dev_minor;
}

unsigned ms_open_file_access(struct ms_open_file file)
{
    struct statx info;
    return stat_link(file, AT_SYMLINK_NOFOLLOW, &info) ? info.stx_mode & (S_IRUSR | S_IWUSR) : 0;
}

void ms_peers_add(struct ms_peers *peers, struct ms_peer peer)
{
    struct ms_status status;
    ms_vec_each(known, &peers->list) {
        if (known->pid == peer.pid && known->tid == peer.tid && known->fd == peer.fd)
            return;
    }
    if (peers->list.count >= PEERS_MAX || (!*peer.name && ms_status_read(peer.pid, &status) < 0)) {
        peers->is_complete = false;
        return;
    }
    if (!*peer.name)
        memcpy(peer.name, status.name, sizeof(peer.name));
    ms_vec_push(&peers->list, peer);
}
