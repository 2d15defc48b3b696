#include "memspy/daemon/ring.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <stdio.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "memspy/base/clock.h"

/* Captures are removed whole, so each is closed at one part in this many of either limit. */
#define PARTS 8
/* A capture is closed after this long, however high the age limit is. */
#define CAPTURE_LENGTH_MAX (600 * MS_SECOND)
#define DATE_PATTERN "????????T??????.???Z"

static int make_folders(const char *folder)
{
    ms_autofree char *path = ms_format("%s/", folder);
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (access(path, F_OK) < 0 && mkdir(path, 0700) < 0 && errno != EEXIST)
            return -1;
        *slash = '/';
    }
    return 0;
}

bool ms_is_ring_name(const char *name)
{
    return fnmatch("ring-" DATE_PATTERN ".mspy", name, 0) == 0;
}

bool ms_is_daemons_file(const char *name)
{
    return ms_is_ring_name(name) || fnmatch("dump-" DATE_PATTERN "-*.txt", name, 0) == 0 ||
           fnmatch("heap-" DATE_PATTERN "-*.mheap", name, 0) == 0;
}

/* Returns @date in UTC, as DATE_PATTERN has it. */
static struct ms_date_text date_in_name(uint64_t date)
{
    struct ms_date_text name;
    struct tm parts;
    gmtime_r(&(time_t){(time_t)(date / MS_SECOND)}, &parts);
    size_t length = strftime(name.text, sizeof(name.text), "%Y%m%dT%H%M%S", &parts);
    snprintf(name.text + length, sizeof(name.text) - length, ".%03uZ",
             (unsigned)(date / MS_MILLISECOND % 1000));
    return name;
}

/* Adds only regular files of this user with a daemon's name, so that nothing else is ever removed.
 */
static void add_closed(struct ms_ring *ring, const char *name)
{
    struct stat info;
    if (!ms_is_daemons_file(name) || lstat(name, &info) < 0 || !S_ISREG(info.st_mode) ||
        info.st_uid != geteuid())
        return;
    uint64_t date = (uint64_t)info.st_mtim.tv_sec * MS_SECOND + (uint64_t)info.st_mtim.tv_nsec;
    ms_vec_push(&ring->closed,
                (struct ms_ring_file){date, (uint64_t)info.st_size, ms_strdup(name)});
}

int ms_ring_open(struct ms_ring *ring, const char *folder, struct ms_ring_limits limits,
                 struct ms_error *err)
{
    *ring = (struct ms_ring){.limits = limits, .lock = -1};
    DIR *listing = make_folders(folder) < 0 || chdir(folder) < 0 ? NULL : opendir(".");
    if (!listing)
        return ms_fail(err, MS_ERR_SYSTEM, "cannot keep captures in %s: %s", folder,
                       strerror(errno));
    for (struct dirent *entry; (entry = readdir(listing));)
        add_closed(ring, entry->d_name);
    ms_vec_sort(&ring->closed, ms_compare_keys);
    ring->lock = fcntl(dirfd(listing), F_DUPFD_CLOEXEC, 0);
    closedir(listing);
    ring->folder = getcwd(NULL, 0) ?: ms_strdup(folder);
    if (flock(ring->lock, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return ms_fail(err, MS_ERR_SYSTEM, "another daemon keeps its captures in %s", folder);
    return 0;
}

void ms_ring_close(struct ms_ring *ring)
{
    ms_vec_each(file, &ring->closed)
        free(file->name);
    ms_vec_free(&ring->closed);
    free(ms_steal(ring->current));
    if (ring->folder)
        ms_close_at(&ring->lock);
    free(ms_steal(ring->folder));
}

const char *ms_ring_advance(struct ms_ring *ring)
{
    if (ring->current)
        add_closed(ring, ring->current);
    ring->current_since = ms_now();
    uint64_t date = ms_clock_read(CLOCK_REALTIME);
    do {
        free(ring->current);
        ring->current = ms_format("ring-%s.mspy", date_in_name(date).text);
        date += MS_MILLISECOND;
    } while (access(ring->current, F_OK) == 0);
    return ring->current;
}

bool ms_ring_drop_oldest(struct ms_ring *ring)
{
    if (!ring->closed.count)
        return false;
    struct ms_ring_file *oldest = ring->closed.items;
    unlink(oldest->name);
    free(oldest->name);
    ring->bytes -= MS_MIN(ring->bytes, oldest->bytes);
    ms_vec_remove_first(&ring->closed);
    return true;
}

bool ms_ring_trim(struct ms_ring *ring)
{
    struct stat info = {0};
    bool exists = stat(ring->current, &info) == 0;
    uint64_t current_bytes = (uint64_t)info.st_size;
    ring->bytes = current_bytes;
    ms_vec_each(file, &ring->closed)
        ring->bytes += file->bytes;

    /* Room for one more part is made ahead, so that writing does not pass the limit. */
    uint64_t part = ring->limits.bytes / PARTS;
    uint64_t date = ms_clock_read(CLOCK_REALTIME);
    while (ring->closed.count && (ring->bytes + part > ring->limits.bytes ||
                                  ring->closed.items->last_written + ring->limits.age < date))
        ms_ring_drop_oldest(ring);
    return !exists || current_bytes >= part ||
           ms_now() - ring->current_since >= MS_MIN(ring->limits.age / PARTS, CAPTURE_LENGTH_MAX);
}

char *ms_ring_name_file(enum ms_saved_kind kind, int pid)
{
    struct ms_date_text date = date_in_name(ms_clock_read(CLOCK_REALTIME));
    return kind == MS_SAVED_DUMP ? ms_format("dump-%s-%d.txt", date.text, pid)
                                 : ms_format("heap-%s-%d.mheap", date.text, pid);
}

uint64_t ms_ring_file_size_max(const struct ms_ring *ring)
{
    return ring->limits.bytes / 2;
}

enum ms_adoption ms_ring_adopt(struct ms_ring *ring, const char *name)
{
    struct stat info;
    if (lstat(name, &info) < 0)
        return MS_MISSING;
    if ((uint64_t)info.st_size > ms_ring_file_size_max(ring)) {
        unlink(name);
        return MS_TOO_LARGE;
    }
    add_closed(ring, name);
    ms_ring_trim(ring);
    return MS_ADOPTED;
}

bool ms_ring_save(struct ms_ring *ring, const char *name, const char *text, size_t size)
{
    ms_autoclose int fd = open(name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    if (fd >= 0 && write(fd, text, size) != (ssize_t)size)
        unlink(name);
    return fd >= 0 && ms_ring_adopt(ring, name) == MS_ADOPTED;
}
