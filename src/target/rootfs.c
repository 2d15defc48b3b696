#include "memspy/target/rootfs.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/magic.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "memspy/base/alloc.h"
#include "memspy/base/shortage.h"
#include "memspy/base/text.h"
#include "memspy/target/shared_fd.h"
#include "memspy/target/status.h"

/* The most symbolic links to follow in one path, as in the kernel. */
#define LINKS_MAX 40
/* The most folders in one path. Each takes a descriptor while the path is resolved. */
#define FOLDER_DEPTH_MAX 128

struct ms_rootfs {
    atomic_uint references;
    int fd;
    char *outer_path; /* where memspy sees the root: not "/" for a chroot */
    char *working_folder;
    struct ms_identity user;
    bool user_reads_all; /* has CAP_DAC_OVERRIDE or CAP_DAC_READ_SEARCH */
};

struct ms_rootfs *ms_rootfs_of_folder(const char *path)
{
    int fd = ms_note_if_short(open(path, O_PATH | O_DIRECTORY | O_CLOEXEC));
    if (fd < 0)
        return NULL;
    struct ms_rootfs *root = ms_alloc(sizeof(*root));
    *root = (struct ms_rootfs){
        .references = 1, .fd = fd, .user.uid = geteuid(), .user_reads_all = true};
    return root;
}

struct ms_rootfs *ms_rootfs_open(const struct ms_process *process)
{
    if (process->core)
        return ms_rootfs_share(process->core_ops->root(process->core));
    struct ms_rootfs *root = ms_alloc(sizeof(*root));
    struct ms_status status;
    root->references = 1;
    root->fd = -1;
    if (ms_status_read(process->view, &status) == 0) {
        root->user = status.identity;
        root->user_reads_all =
            status.capabilities & (1 << CAP_DAC_OVERRIDE | 1 << CAP_DAC_READ_SEARCH);
        root->fd = ms_shared_fd_add(ms_process_open_file(process, "root", O_PATH | O_DIRECTORY));
    }
    root->outer_path = ms_process_read_link(process, "root");
    root->working_folder = ms_process_read_link(process, "cwd");
    return root;
}

struct ms_rootfs *ms_rootfs_share(struct ms_rootfs *root)
{
    if (root)
        root->references++;
    return root;
}

void ms_rootfs_release(struct ms_rootfs *root)
{
    if (!root || --root->references)
        return;
    ms_shared_fd_release(&root->fd);
    free(root->outer_path);
    free(root->working_folder);
    free(root);
}

const char *ms_rootfs_inner_path(const struct ms_rootfs *root, const char *path)
{
    if (!root || !root->outer_path || !ms_starts_with(path, root->outer_path))
        return path;
    const char *rest = path + strlen(root->outer_path);
    return *rest == '/' || !*rest ? rest : path;
}

/* Whether the mode of @fd lets @user read it or, for a folder, pass through it. */
static bool mode_allows(const struct ms_identity *user, int fd)
{
    struct stat info;
    if (ms_note_if_short(fstat(fd, &info)) < 0)
        return false;
    bool in_group = info.st_gid == user->gid;
    for (size_t i = 0; i < user->group_count; i++)
        in_group |= info.st_gid == user->groups[i];
    mode_t bits = info.st_mode >> (info.st_uid == user->uid ? 6 : in_group ? 3 : 0);
    return bits & (S_ISDIR(info.st_mode) ? S_IXOTH : S_IROTH);
}

/*
 * Resolves one name at a time, since the kernel would follow an absolute link from our own root.
 * Returns an O_PATH descriptor, which is harmless even on a device or a FIFO. Modes are checked
 * here for @user, unless that is NULL.
 */
static int resolve(int root, const char *path, const struct ms_identity *user)
{
    int folders[FOLDER_DEPTH_MAX + 1] = {root};
    size_t depth = 0;
    unsigned links = 0;
    ms_autofree char *text = ms_strdup(path);
    bool failed = false;
    for (char *rest = text; rest && !failed;) {
        const char *name = strsep(&rest, "/");
        char link[PATH_MAX];
        ssize_t length;
        if (!*name || strcmp(name, ".") == 0)
            continue;
        if (strcmp(name, "..") == 0) {
            if (depth)
                close(folders[depth--]);
        } else if ((length = ms_note_if_short(
                        readlinkat(folders[depth], name, link, sizeof(link)))) > 0) {
            while (link[0] == '/' && depth)
                close(folders[depth--]);
            rest = ms_format("%.*s/%s", (int)length, link, rest ?: "");
            free(text);
            text = rest;
            failed = ++links > LINKS_MAX;
        } else {
            int next = depth < FOLDER_DEPTH_MAX
                           ? ms_note_if_short(
                                 openat(folders[depth], name, O_PATH | O_NOFOLLOW | O_CLOEXEC))
                           : -1;
            if (next >= 0)
                folders[++depth] = next;
            failed = next < 0 || (user && !mode_allows(user, next));
        }
    }
    int result = !failed && depth ? folders[depth--] : -1;
    while (depth)
        close(folders[depth--]);
    return result;
}

/* Turns an O_PATH descriptor, which it closes, into a readable one if it is an ordinary file. */
static int open_regular(int handle)
{
    ms_autoclose int owned = handle;
    struct stat info;
    struct statfs system;
    if (owned < 0 || ms_note_if_short(fstat(owned, &info)) < 0 || !S_ISREG(info.st_mode) ||
        ms_note_if_short(fstatfs(owned, &system)) < 0)
        return -1;
    /* The kernel's own files pass for regular ones, but reading them can block or have effects. */
    if (system.f_type == PROC_SUPER_MAGIC || system.f_type == SYSFS_MAGIC ||
        system.f_type == DEBUGFS_MAGIC || system.f_type == TRACEFS_MAGIC)
        return -1;
    char path[48];
    snprintf(path, sizeof(path), "/proc/thread-self/fd/%d", owned);
    return ms_note_if_short(open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC));
}

/* Changes the calling thread's identity for file access; libc's setgroups would change all. */
static bool set_fs_identity(const struct ms_identity *user)
{
    bool grouped = syscall(SYS_setgroups, user->group_count, user->groups) == 0;
    setfsgid(user->gid);
    setfsuid(user->uid);
    return grouped && (uid_t)setfsuid((uid_t)-1) == user->uid;
}

int ms_rootfs_open_file(const struct ms_rootfs *root, const char *path)
{
    if (!root || root->fd < 0 || (path[0] != '/' && !root->working_folder))
        return -1;
    ms_autofree char *whole = ms_format(
        "%s/%s", path[0] == '/' ? "" : ms_rootfs_inner_path(root, root->working_folder), path);
    if (root->user.uid == geteuid())
        return open_regular(resolve(root->fd, whole, root->user_reads_all ? NULL : &root->user));

    /* Let the kernel check access if memspy can take the user's identity; otherwise check modes. */
    struct ms_identity self = {.uid = geteuid(), .gid = getegid()};
    int groups = getgroups(MS_GROUPS_MAX, self.groups);
    self.group_count = (size_t)MS_MAX(groups, 0);
    int fd =
        open_regular(resolve(root->fd, whole, set_fs_identity(&root->user) ? NULL : &root->user));
    set_fs_identity(&self);
    return fd;
}

/* Passes @fd on if it is the file of @image, and closes it if not. */
static int confirm_image(int fd, const struct ms_mapping *code, const struct ms_image *image)
{
    struct stat info;
    bool same = fd >= 0 && ms_note_if_short(fstat(fd, &info)) == 0 &&
                (image->signature.is_build_id || info.st_ino == code->inode) &&
                ms_signature_is_in_file(&image->signature, fd);
    if (!same)
        ms_close_at(&fd);
    return fd;
}

int ms_rootfs_open_image(const struct ms_rootfs *root, const struct ms_process *process,
                         const struct ms_mapping *code, const struct ms_image *image)
{
    if (!code->inode)
        return -1;
    if (process->core)
        return ms_note_if_short(
            fcntl(process->core_ops->file_of(process->core, code), F_DUPFD_CLOEXEC, 0));

    /* The kernel's links reach deleted files too, but only root may use those in map_files. */
    char link[80];
    snprintf(link, sizeof(link), "/proc/%d/map_files/%" PRIx64 "-%" PRIx64, process->view,
             code->start, code->end);
    int fd =
        confirm_image(open_regular(ms_note_if_short(open(link, O_PATH | O_CLOEXEC))), code, image);
    if (fd < 0)
        fd = confirm_image(ms_rootfs_open_file(root, ms_rootfs_inner_path(root, code->path)), code,
                           image);
    if (fd < 0)
        fd = confirm_image(open_regular(ms_process_open_file(process, "exe", O_PATH)), code, image);
    return fd;
}
