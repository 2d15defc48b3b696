#include "memspy/target/descriptors.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>

#include "memspy/base/text.h"

#define SOCKET_PREFIX "socket:["
#define FIELDS_MAX 10
#define TCP_LISTEN 0x0a
#define TCP_SYN_SENT 0x02

/* Splits @line at spaces, and returns the count of fields. The last that fits takes the rest. */
static size_t split(char *line, char **fields, size_t room)
{
    size_t count = 0;
    while (line && *(line += strspn(line, " ")) && count < room) {
        fields[count] = count + 1 < room ? strsep(&line, " ") : line;
        count++;
    }
    return count;
}

/*
 * Formats an ADDRESS:PORT field of /proc/net, whose address is hexadecimal 32-bit words in the
 * CPU's byte order. Returns NULL if the port is 0.
 */
static char *endpoint_text(const char *field)
{
    uint32_t words[4] = {0};
    size_t count = MS_MIN(strcspn(field, ":") / 8, MS_COUNT(words));
    unsigned long port = strchr(field, ':') ? strtoul(strchr(field, ':') + 1, NULL, 16) : 0;
    for (size_t i = 0; i < count; i++) {
        char digits[9] = {0};
        words[i] = (uint32_t)strtoul(memcpy(digits, field + i * 8, 8), NULL, 16);
    }
    char host[INET6_ADDRSTRLEN];
    if (!port || !inet_ntop(count == 1 ? AF_INET : AF_INET6, words, host, sizeof(host)))
        return NULL;
    return count == 1 ? ms_format("%s:%lu", host, port) : ms_format("[%s]:%lu", host, port);
}

static char *internet_text(const char *protocol, char **fields)
{
    ms_autofree char *local = endpoint_text(fields[1]);
    ms_autofree char *remote = endpoint_text(fields[2]);
    unsigned long state = strtoul(fields[3], NULL, 16);
    if (!remote)
        return ms_format("%s %s %s", protocol, state == TCP_LISTEN ? "listening on" : "on",
                         local ?: "no port");
    return ms_format("%s %s → %s%s", protocol, local ?: "?", remote,
                     state == TCP_SYN_SENT ? ", not yet connected" : "");
}

static void read_table(struct ms_descriptors *descriptors, const char *file, const char *protocol)
{
    enum {
        UNIX_INODE = 6,
        UNIX_PATH = 7,
        INTERNET_INODE = 9,
    };
    ms_autofree char *text = ms_process_read_file(descriptors->process, file, NULL);
    for (char *rest = text, *line; (line = strsep(&rest, "\n"));) {
        char *fields[FIELDS_MAX];
        size_t count = split(line, fields, protocol ? INTERNET_INODE + 1 : UNIX_PATH + 1);
        size_t at = protocol ? INTERNET_INODE : UNIX_INODE;
        uint64_t inode = count > at ? strtoull(fields[at], NULL, 10) : 0;
        struct ms_map_entry *entry = inode ? ms_map_put(&descriptors->sockets, inode) : NULL;
        if (entry && !entry->pointer)
            entry->pointer = protocol            ? internet_text(protocol, fields)
                             : count > UNIX_PATH ? ms_format("Unix socket %s", fields[UNIX_PATH])
                                                 : ms_strdup("Unix socket");
    }
}

char *ms_descriptor_text(struct ms_descriptors *descriptors, int number)
{
    ms_autofree char *name = ms_format("fd/%d", number);
    ms_autofree char *link = ms_process_read_link(descriptors->process, name);
    if (!link || !ms_starts_with(link, SOCKET_PREFIX))
        return ms_steal(link);
    if (!descriptors->has_sockets) {
        read_table(descriptors, "net/tcp", "TCP");
        read_table(descriptors, "net/tcp6", "TCP");
        read_table(descriptors, "net/udp", "UDP");
        read_table(descriptors, "net/udp6", "UDP");
        read_table(descriptors, "net/unix", NULL);
        descriptors->has_sockets = true;
    }
    const char *socket =
        ms_map_get(&descriptors->sockets, strtoull(link + strlen(SOCKET_PREFIX), NULL, 10));
    return socket ? ms_strdup(socket) : ms_steal(link);
}

/* A descriptor that is watched for edges may be ready while its watcher sleeps. */
void ms_descriptor_list_watched(const struct ms_descriptors *descriptors, int number,
                                ms_named_descriptors *ret)
{
    static const char key[] = "\ntfd:";
    ms_autofree char *name = ms_format("fdinfo/%d", number);
    ms_autofree char *text = ms_process_read_file(descriptors->process, name, NULL);
    for (char *at = text; at && (at = strstr(at, key));) {
        struct ms_named_descriptor watched = {.number = (int)strtol(at + strlen(key), &at, 10)};
        const char *colon = strchr(at, ':');
        unsigned long events = colon ? strtoul(colon + 1, NULL, 16) : 0;
        if (!(events & EPOLLET))
            watched.wants =
                (events & EPOLLIN ? MS_WANTS_DATA : 0) | (events & EPOLLOUT ? MS_WANTS_ROOM : 0);
        ms_vec_push(ret, watched);
    }
}

void ms_descriptors_free(struct ms_descriptors *descriptors)
{
    ms_map_each(entry, &descriptors->sockets)
        free(entry->pointer);
    ms_map_free(&descriptors->sockets);
    descriptors->has_sockets = false;
}
