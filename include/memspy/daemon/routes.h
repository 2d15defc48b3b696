/* Serves --listen for daemon.c: profiles at Go's /debug/pprof routes, and Prometheus's /metrics. */
#pragma once

#include "memspy/daemon/feed.h"
#include "memspy/daemon/settings.h"
#include "memspy/net/listener.h"

/* A request for a profile, which is answered when its interval is over. */
struct ms_pending_profile {
    struct ms_http_request *request;
    struct ms_interval_profile *interval;
};

/* A zeroed one with its first three members is ready, and serves nothing until it is opened. */
struct ms_routes {
    struct ms_feed *feed;
    char *(*make_metrics)(const void *context); /* the caller frees the text */
    const void *context;

    struct ms_listener *listener;
    char *address;
    MS_VEC(struct ms_pending_profile) pending;
};

/* These do nothing without --listen. */
int ms_routes_open(struct ms_routes *routes, const struct ms_fleet_options *options,
                   struct ms_error *err);
void ms_routes_work(struct ms_routes *routes);
/* Answers the requests that are still waiting with the samples so far. */
void ms_routes_close(struct ms_routes *routes);
