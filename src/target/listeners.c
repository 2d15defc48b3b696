#include "memspy/target/listeners.h"

#include <fcntl.h>
#include <netinet/tcp.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "memspy/base/shortage.h"
#include "memspy/base/text.h"
#include "memspy/target/process.h"

#define SOCKET_PREFIX "socket:["
/*
 * The most connections to read past. Linux lists all listeners first, and a busy server's
 * connections take seconds to list. gVisor mixes the two.
 */
#define CONNECTIONS_MAX 2000

enum column {
    LOCAL_ADDRESS = 1,
    STATE = 3,
    INODE = 9,
};

static void read_table(pid_t pid, const char *name, ms_listeners *ret)
{
    ms_autofree char *path = ms_format("/proc/%d/net/%s", pid, name);
    FILE *table = fopen(path, "re");
    if (!table) {
        ms_shortage_note(errno);
        return;
    }
    char line[512];
    for (int connections = 0; connections < CONNECTIONS_MAX && fgets(line, sizeof(line), table);) {
        const char *columns[INODE + 1];
        char *rest;
        for (size_t i = 0; i < MS_COUNT(columns); i++)
            columns[i] = strtok_r(i ? NULL : line, " ", &rest) ?: "";
        const char *colon = strchr(columns[LOCAL_ADDRESS], ':');
        if (colon && strtoul(columns[STATE], NULL, 16) == TCP_LISTEN)
            ms_vec_push(ret, (struct ms_listener){.inode = strtoull(columns[INODE], NULL, 10),
                                                  .port = (uint16_t)strtoul(colon + 1, NULL, 16)});
        else
            connections++;
    }
    fclose(table);
}

void ms_listeners_of_namespace(pid_t pid, ms_listeners *ret)
{
    read_table(pid, "tcp", ret);
    read_table(pid, "tcp6", ret);
}

/*
 * Returns the wanted sockets that @id may have, by inode. memspy's own namespace counts too, since
 * systemd can pass a socket from there to a service that has a private network.
 */
static const ms_listeners *sockets_in_reach(struct ms_listener_search *search, pid_t id)
{
    ms_autofree char *path = ms_format("/proc/%d/ns/net", id);
    struct stat own = {0};
    struct stat theirs = {0};
    stat("/proc/self/ns/net", &own);
    bool is_own = stat(path, &theirs) < 0 || theirs.st_ino == own.st_ino;
    struct ms_map_entry *entry = ms_map_put(&search->namespaces, is_own ? 0 : theirs.st_ino);
    if (entry->pointer)
        return entry->pointer;

    ms_listeners *sockets = entry->pointer = ms_alloc(sizeof(*sockets));
    ms_listeners_of_namespace(getpid(), sockets);
    if (!is_own)
        ms_listeners_of_namespace(id, sockets);
    for (size_t i = sockets->count; search->port && i--;) {
        if (sockets->items[i].port != search->port)
            ms_vec_remove(sockets, i);
    }
    ms_vec_sort(sockets, ms_compare_keys);
    return sockets;
}

bool ms_listeners_of_process(struct ms_listener_search *search, pid_t id, ms_listeners *ret)
{
    ms_autofree char *path = ms_format("/proc/%d/fd", id);
    ms_autoclose int folder = ms_note_if_short(open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC));
    if (folder < 0)
        return errno != EACCES && errno != EPERM;
    const ms_listeners *sockets = sockets_in_reach(search, id);
    ms_pid_list numbers = {0};
    if (sockets->count)
        ms_list_ids(folder, ".", &numbers);
    bool is_allowed = true;
    for (size_t i = 0; i < numbers.count && is_allowed; i++) {
        char name[16];
        char link[48] = "";
        snprintf(name, sizeof(name), "%d", numbers.items[i]);
        is_allowed = ms_note_if_short(readlinkat(folder, name, link, sizeof(link) - 1)) >= 0 ||
                     (errno != EACCES && errno != EPERM);
        if (!ms_starts_with(link, SOCKET_PREFIX))
            continue;
        uint64_t inode = strtoull(link + strlen(SOCKET_PREFIX), NULL, 10);
        size_t count = ms_vec_count_up_to(sockets, inode);
        if (count && sockets->items[count - 1].inode == inode)
            ms_vec_push(ret, sockets->items[count - 1]);
    }
    ms_vec_free(&numbers);
    return is_allowed;
}
