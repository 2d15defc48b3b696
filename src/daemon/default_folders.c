#include "memspy/daemon/default_folders.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/file.h"
#include "memspy/base/text.h"
#include "memspy/daemon/detach.h"
#include "memspy/daemon/ring.h"

/*
 * This file marks a default folder. It has the age in seconds and the folder's name, so that a copy
 * under another name is the user's.
 */
#define AGE_FILE ".max-age"
#define AGE_SIZE_MAX 64

static char *default_parent(void)
{
    const char *state = getenv("XDG_STATE_HOME");
    if (state && *state == '/')
        return ms_format("%s/memspy", state);
    if (geteuid() == 0)
        return ms_strdup("/var/lib/memspy");
    return ms_format("%s/.local/state/memspy", getenv("HOME") ?: ".");
}

char *ms_default_folder(int pid)
{
    ms_autofree char *parent = default_parent();
    return ms_format("%s/%d", parent, pid);
}

static bool is_number(const char *name)
{
    return *name && !name[strspn(name, "0123456789")];
}

void ms_default_folder_mark(const char *path, bool is_default, uint64_t age)
{
    if (!is_number(ms_basename(path)))
        return;
    unlink(AGE_FILE);
    ms_autoclose int fd =
        is_default ? open(AGE_FILE, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600) : -1;
    if (fd >= 0)
        dprintf(fd, "%" PRIu64 " %s", (age - 1) / MS_SECOND + 1, ms_basename(path));
}

static bool is_own_file(int folder, const char *name, struct stat *ret)
{
    bool has_name =
        ms_is_daemons_file(name) || strcmp(name, MS_LOG_NAME) == 0 || strcmp(name, AGE_FILE) == 0;
    return has_name && fstatat(folder, name, ret, AT_SYMLINK_NOFOLLOW) == 0 &&
           S_ISREG(ret->st_mode) && ret->st_uid == geteuid();
}

static bool is_past_its_age(DIR *listing, const char *name)
{
    ms_autofree char *text = ms_read_file(dirfd(listing), AGE_FILE, AGE_SIZE_MAX, NULL);
    char *rest = text;
    uint64_t seconds = text ? strtoull(text, &rest, 10) : 0;
    if (!seconds || *rest != ' ' || strcmp(rest + 1, name) != 0)
        return false;
    time_t newest = 0;
    for (struct dirent *entry; (entry = readdir(listing));) {
        struct stat info;
        if (is_own_file(dirfd(listing), entry->d_name, &info))
            newest = MS_MAX(newest, info.st_mtime);
    }
    return newest && newest < time(NULL) && (uint64_t)(time(NULL) - newest) > seconds;
}

/* A folder in which the user has saved anything else stays, with only that. */
static void remove_if_old(int parent, const char *name)
{
    int folder = openat(parent, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    DIR *listing = folder < 0 ? NULL : fdopendir(folder);
    struct stat info;
    if (!listing) {
        ms_close_at(&folder);
        return;
    }
    if (fstat(folder, &info) == 0 && info.st_uid == geteuid() && is_past_its_age(listing, name) &&
        flock(folder, LOCK_EX | LOCK_NB) == 0) {
        rewinddir(listing);
        for (struct dirent *entry; (entry = readdir(listing));) {
            if (is_own_file(folder, entry->d_name, &info))
                unlinkat(folder, entry->d_name, 0);
        }
        unlinkat(parent, name, AT_REMOVEDIR);
    }
    closedir(listing);
}

void ms_default_folders_remove_old(void)
{
    ms_autofree char *path = default_parent();
    DIR *parent = opendir(path);
    for (struct dirent *entry; parent && (entry = readdir(parent));) {
        if (is_number(entry->d_name))
            remove_if_old(dirfd(parent), entry->d_name);
    }
    if (parent)
        closedir(parent);
}
