#include "memspy/target/shared_fd.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "memspy/base/alloc.h"
#include "memspy/base/file.h"
#include "memspy/base/vec.h"

/* The most bytes to read of an fdinfo file. The mount id is in its first lines. */
#define INFO_SIZE_MAX 4096
#define MOUNT_KEY "mnt_id:"

struct identity {
    /* The same folder has other things mounted under it in another mount namespace. */
    uint64_t mount;
    uint64_t device;
    uint64_t inode;
    /* Not every file system keeps its inode numbers unique. Both are 0 for a folder. */
    uint64_t size;
    uint64_t modified;
};

struct shared {
    struct identity identity;
    int fd;
    size_t users;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static MS_VEC(struct shared) files;

static bool identify(int fd, struct identity *ret)
{
    char path[48];
    snprintf(path, sizeof(path), "/proc/thread-self/fdinfo/%d", fd);
    ms_autofree char *text = ms_read_file(AT_FDCWD, path, INFO_SIZE_MAX, NULL);
    const char *mount = text ? strstr(text, MOUNT_KEY) : NULL;
    struct stat info;
    if (!mount || fstat(fd, &info) < 0)
        return false;
    *ret = (struct identity){
        .mount = strtoull(mount + strlen(MOUNT_KEY), NULL, 10),
        .device = info.st_dev,
        .inode = info.st_ino,
        .size = S_ISDIR(info.st_mode) ? 0 : (uint64_t)info.st_size,
        .modified = S_ISDIR(info.st_mode) ? 0 : (uint64_t)info.st_mtime,
    };
    return true;
}

int ms_shared_fd_add(int fd)
{
    struct identity identity;
    if (fd < 0 || !identify(fd, &identity))
        return fd;
    ms_autoclose int duplicate = -1;
    pthread_mutex_lock(&lock);
    ms_vec_each(file, &files) {
        if (memcmp(&file->identity, &identity, sizeof(identity)) == 0) {
            duplicate = fd;
            fd = file->fd;
            file->users++;
            break;
        }
    }
    if (duplicate < 0)
        ms_vec_push(&files, (struct shared){.identity = identity, .fd = fd, .users = 1});
    pthread_mutex_unlock(&lock);
    return fd;
}

void ms_shared_fd_release(int *fd)
{
    pthread_mutex_lock(&lock);
    for (size_t i = 0; i < files.count; i++) {
        if (files.items[i].fd != *fd)
            continue;
        if (--files.items[i].users)
            *fd = -1;
        else
            ms_vec_remove(&files, i);
        break;
    }
    pthread_mutex_unlock(&lock);
    ms_close_at(fd);
}
