/* The daemon's end of its control socket, which daemon.c polls. No function here blocks. */
#pragma once

#include <stdint.h>

#include "memspy/base/error.h"
#include "memspy/record/daemon_address.h"

enum ms_request_kind {
    MS_REQUEST_STATUS,
    MS_REQUEST_STOP,
    MS_REQUEST_ASIDE,
};

struct ms_request {
    enum ms_request_kind kind;
    pid_t condition; /* for MS_REQUEST_ASIDE: only if this process is sampled; or 0 */
    int connection;
};

struct ms_caller {
    int connection;
    uint64_t since;
    pid_t pid;
    bool holds; /* the daemon stays aside for it */
};

struct ms_server {
    int listener;
    int events; /* readable when there may be something to do */
    MS_VEC(struct ms_caller) callers;
};

/* Close it even if this fails. */
int ms_server_open(struct ms_server *server, struct ms_watch watch, struct ms_error *err);
/* Stops listening, which frees the name. Callers stay connected until memspy exits. */
void ms_server_close(struct ms_server *server);

/* Gets the next request from root or the daemon's own user. Returns false if there is none. */
bool ms_server_next(struct ms_server *server, struct ms_request *ret);
void ms_server_answer(const struct ms_request *request, const char *text);
/* Keeps the daemon aside until the caller of @request disconnects. */
void ms_server_hold(struct ms_server *server, const struct ms_request *request);
/* A caller that the daemon is staying aside for, or NULL. */
const struct ms_caller *ms_server_holder(const struct ms_server *server);
