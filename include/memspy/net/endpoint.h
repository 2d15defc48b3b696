/* The TCP address of --listen. cli/ parses it, and listener.c opens a socket on it. */
#pragma once

#include <netinet/in.h>
#include <stdbool.h>

#include "memspy/base/error.h"

union ms_endpoint {
    struct sockaddr any;
    struct sockaddr_in v4;
    struct sockaddr_in6 v6;
};

/*
 * Parses the argument of --listen. "6060" and "localhost:6060" are loopback; ":6060" is every IPv4
 * address. Fails with MS_ERR_USAGE.
 */
int ms_endpoint_parse(const char *text, union ms_endpoint *ret, struct ms_error *err);
bool ms_endpoint_is_loopback(const union ms_endpoint *address);
/* Formats @address as "127.0.0.1:6060" or "[::1]:6060". The caller frees the result. */
char *ms_endpoint_text(const union ms_endpoint *address);
/* Returns a listening socket, or -1. If the port of @address was 0, sets it to the one chosen. */
int ms_endpoint_listen(union ms_endpoint *address, struct ms_error *err);
