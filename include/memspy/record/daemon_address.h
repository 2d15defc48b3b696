/*
 * The socket names and messages of daemons, shared by daemon/server.c and daemon_client.c. The
 * sockets are abstract, so one disappears with its daemon, however that ends. They have no
 * permissions: the daemon checks each caller's user.
 */
#pragma once

#include <stdbool.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "memspy/base/vec.h"

/* A caller sends one message, and gets one. */
#define MS_ASK_STATUS "status" /* gets JSON */
#define MS_ASK_STOP "stop"     /* gets a yes once the target is released */
/* Gets a yes once the daemon has detached. It stays detached until the caller disconnects. */
#define MS_ASK_ASIDE "aside"
/* With a process id: the same, but gets a no unless the daemon is sampling that process. */
#define MS_ASK_ASIDE_IF "aside-if "
#define MS_ANSWER_YES "yes"
#define MS_ANSWER_NO "no"
#define MS_ANSWER_DENIED "denied"
#define MS_MESSAGE_MAX 65536

/* What a daemon watches. */
struct ms_watch {
    pid_t target;
    bool with_descendants;
};

typedef MS_VEC(struct ms_watch) ms_watches;

struct ms_address {
    struct sockaddr_un name;
    socklen_t size;
};

struct ms_address ms_watch_address(struct ms_watch watch);
/* Appends the watches of the daemons that share memspy's network and PID namespaces. */
void ms_list_watches(ms_watches *ret);
/* Whether the two have a process in common, going by the current process tree. */
bool ms_watches_overlap(struct ms_watch a, struct ms_watch b);
/* Returns the credentials of the peer, with a pid of 0 if they are unknown. */
struct ucred ms_peer_of(int connection);
