/* --listen: Go's routes for profiles, and Prometheus's for health. */
#pragma once

#include "memspy/cli/feed.h"
#include "memspy/net/listener.h"

struct ms_daemon;

struct ms_profile_order {
    struct ms_http_request *request;
    struct ms_excerpt *excerpt;
};

/* A zeroed one serves nothing. */
struct ms_routes {
    struct ms_listener *listener;
    char *address;
    MS_VEC(struct ms_profile_order) orders;
};

/* These do nothing without --listen. */
int ms_routes_open(struct ms_daemon *daemon, struct ms_error *err);
void ms_routes_work(struct ms_daemon *daemon);
/* Answers those who wait with what there is. */
void ms_routes_close(struct ms_daemon *daemon);
