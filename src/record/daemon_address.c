#include "memspy/record/daemon_address.h"

#include <fcntl.h>
#include <limits.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include "memspy/base/file.h"
#include "memspy/base/shortage.h"
#include "memspy/target/process_tree.h"

/* The most bytes to read from /proc/self/net/unix. */
#define LISTING_MAX ((size_t)64 << 20)
/* The most daemons to list, since any user can create sockets with such names. */
#define WATCHES_MAX 1024
#define WITH_DESCENDANTS "+"

/*
 * Returns the start of the socket names, which the caller frees. It includes the PID namespace,
 * since a process id means nothing outside it.
 */
static char *name_prefix(void)
{
    struct stat info = {0};
    ms_note_if_short(stat("/proc/self/ns/pid", &info));
    return ms_format("memspy/%ju/", (uintmax_t)info.st_ino);
}

struct ms_address ms_watch_address(struct ms_watch watch)
{
    struct ms_address address = {.name.sun_family = AF_UNIX};
    ms_autofree char *prefix = name_prefix();
    int length = snprintf(address.name.sun_path + 1, sizeof(address.name.sun_path) - 1, "%s%d%s",
                          prefix, watch.target, watch.with_descendants ? WITH_DESCENDANTS : "");
    address.size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + (size_t)length);
    return address;
}

static void add_once(ms_watches *watches, struct ms_watch watch)
{
    ms_vec_each(known, watches) {
        if (known->target == watch.target && known->with_descendants == watch.with_descendants)
            return;
    }
    ms_vec_push(watches, watch);
}

void ms_list_watches(ms_watches *ret)
{
    ms_autofree char *listing = ms_read_file(AT_FDCWD, "/proc/self/net/unix", LISTING_MAX, NULL);
    ms_autofree char *prefix = name_prefix();
    ms_autofree char *needle = ms_format(" @%s", prefix);
    for (char *at = listing; at && (at = strstr(at, needle)) && ret->count < WATCHES_MAX;) {
        long target = strtol(at + strlen(needle), &at, 10);
        if (target > 0 && target <= INT_MAX)
            add_once(ret, (struct ms_watch){.target = (pid_t)target,
                                            .with_descendants = *at == *WITH_DESCENDANTS});
    }
}

bool ms_watches_overlap(struct ms_watch a, struct ms_watch b)
{
    return a.target == b.target || (a.with_descendants && ms_descends_from(b.target, a.target)) ||
           (b.with_descendants && ms_descends_from(a.target, b.target));
}

struct ucred ms_peer_of(int connection)
{
    struct ucred peer = {.uid = (uid_t)-1};
    getsockopt(connection, SOL_SOCKET, SO_PEERCRED, &peer, &(socklen_t){sizeof(peer)});
    return peer;
}
