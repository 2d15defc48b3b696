/*
 * The lock is on one byte of the folder, at an offset that the file's name decides. That leaves no
 * lock file behind after kill -9, and works across containers that share the folder.
 */
#include "memspy/base/output_lock.h"

#include <fcntl.h>
#include <libgen.h>
#include <unistd.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/base/map.h"
#include "memspy/base/text.h"
#include "memspy/base/vec.h"

/*
 * Commands that collide retry after a random wait. Both limits are low, to report a real conflict
 * soon.
 */
#define TRIES_MAX 5
#define BACKOFF_MAX (10 * MS_MILLISECOND)

static MS_VEC(int) locked_folders;

/* A folder supports only shared locks, so this takes one and then checks for any other. */
static bool try_lock(int folder, off_t offset)
{
    struct flock own = {.l_type = F_RDLCK, .l_start = offset, .l_len = 1};
    struct flock other = {.l_type = F_WRLCK, .l_start = offset, .l_len = 1};
    if (fcntl(folder, F_OFD_SETLK, &own) < 0 || fcntl(folder, F_OFD_GETLK, &other) < 0 ||
        other.l_type == F_UNLCK || other.l_len != 1)
        return true;
    own.l_type = F_UNLCK;
    fcntl(folder, F_OFD_SETLK, &own);
    return false;
}

bool ms_output_lock(const char *path)
{
    ms_autofree char *resolved = realpath(path, NULL) ?: ms_strdup(path);
    const char *name = ms_basename(resolved);
    off_t offset = (off_t)(ms_hash_bytes(name, strlen(name)) >> 2);
    int folder = open(dirname(resolved), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder < 0)
        return true;
    /* Two commands that start at the same moment can each see the other's lock. */
    for (int tries = 0; tries < TRIES_MAX; tries++) {
        if (try_lock(folder, offset)) {
            ms_vec_push(&locked_folders, folder);
            return true;
        }
        ms_sleep(ms_hash_pair(ms_now(), (uint64_t)getpid()) % BACKOFF_MAX);
    }
    close(folder);
    return false;
}

void ms_output_unlock_all(void)
{
    ms_vec_each(folder, &locked_folders)
        close(*folder);
    ms_vec_free(&locked_folders);
}
