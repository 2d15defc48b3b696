/*
 * Finds the TCP ports that a process listens on, over IPv4 and IPv6, for cli/survey.c. It reads
 * only /proc, and connects to nothing.
 */
#pragma once

#include "memspy/base/map.h"
#include "memspy/base/vec.h"

struct ms_listener {
    uint64_t inode; /* first, for searching; no two sockets share one, even across namespaces */
    uint16_t port;
};

typedef MS_VEC(struct ms_listener) ms_listeners;

/* Appends the listening sockets of the network namespace of @pid, whoever has them open. */
void ms_listeners_of_namespace(pid_t pid, ms_listeners *ret);

/* Caches the sockets of each namespace. A zeroed one is ready, and takes every port. */
struct ms_listener_search {
    uint16_t port; /* the only one that is wanted, or 0 */
    struct ms_map namespaces;
};

/* Appends the listening sockets that the thread @id has open. False if memspy may not see them. */
bool ms_listeners_of_process(struct ms_listener_search *search, pid_t id, ms_listeners *ret);
