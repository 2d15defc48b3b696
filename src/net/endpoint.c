#include "memspy/net/endpoint.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <errno.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define LOOPBACK_NETWORK 127
/* Connections that may wait to be accepted: twice as many as the listener serves at once. */
#define BACKLOG 128

int ms_endpoint_parse(const char *text, union ms_endpoint *ret, struct ms_error *err)
{
    const char *colon = strrchr(text, ':');
    const char *digits = colon ? colon + 1 : text;
    ms_autofree char *host =
        colon ? ms_strndup(text, (size_t)(colon - text)) : ms_strdup("localhost");
    size_t length = strlen(host);
    char *end;
    unsigned long port = strtoul(digits, &end, 10);
    bool is_valid = isdigit((unsigned char)*digits) && !*end && port <= UINT16_MAX;
    *ret = (union ms_endpoint){.v6 = {0}};
    if (length > 2 && host[0] == '[' && host[length - 1] == ']') {
        host[length - 1] = '\0';
        ret->v6.sin6_family = AF_INET6;
        ret->v6.sin6_port = htons((uint16_t)port);
        is_valid &= inet_pton(AF_INET6, host + 1, &ret->v6.sin6_addr) == 1;
    } else {
        ret->v4.sin_family = AF_INET;
        ret->v4.sin_port = htons((uint16_t)port);
        is_valid &=
            !length || inet_pton(AF_INET, strcmp(host, "localhost") == 0 ? "127.0.0.1" : host,
                                 &ret->v4.sin_addr) == 1;
    }
    return is_valid
               ? 0
               : ms_fail(err, MS_ERR_USAGE,
                         "--listen takes a port, or an address and a port such as 0.0.0.0:6060 "
                         "or [::1]:6060, not '%s'",
                         text);
}

bool ms_endpoint_is_loopback(const union ms_endpoint *address)
{
    return address->any.sa_family == AF_INET6
               ? IN6_IS_ADDR_LOOPBACK(&address->v6.sin6_addr)
               : ntohl(address->v4.sin_addr.s_addr) >> 24 == LOOPBACK_NETWORK;
}

char *ms_endpoint_text(const union ms_endpoint *address)
{
    char host[INET6_ADDRSTRLEN];
    if (address->any.sa_family == AF_INET6)
        return ms_format("[%s]:%u", inet_ntop(AF_INET6, &address->v6.sin6_addr, host, sizeof(host)),
                         ntohs(address->v6.sin6_port));
    return ms_format("%s:%u", inet_ntop(AF_INET, &address->v4.sin_addr, host, sizeof(host)),
                     ntohs(address->v4.sin_port));
}

int ms_endpoint_listen(union ms_endpoint *address, struct ms_error *err)
{
    socklen_t size = sizeof(*address);
    int fd = socket(address->any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (fd >= 0 && setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
        bind(fd, &address->any, size) == 0 && listen(fd, BACKLOG) == 0 &&
        getsockname(fd, &address->any, &size) == 0)
        return fd;
    const char *cause = strerror(errno);
    ms_autofree char *text = ms_endpoint_text(address);
    ms_close_at(&fd);
    return ms_fail(err, MS_ERR_SYSTEM, "cannot listen on %s: %s", text, cause);
}
