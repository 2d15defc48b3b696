#include <ctype.h>
#include <string.h>

#include "memspy/daemon/routes.h"
#include "memspy/net/secret.h"

/* The default and the largest ?seconds= of a profile. The default is the same as Go's. */
#define SECONDS_DEFAULT 30
#define SECONDS_MAX 600
/* The most profiles to collect at once, since each gets a copy of every sample. */
#define PENDING_MAX 8
#define PPROF_TYPE "application/octet-stream"
#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

static void answer_with(struct ms_http_request *request, ms_buffer *pprof)
{
    ms_http_answer(request, 200, PPROF_TYPE, (struct ms_bytes){pprof->items, pprof->count});
    ms_vec_free(pprof);
}

static void begin_profile(struct ms_routes *routes, struct ms_http_request *request)
{
    const char *text = ms_http_parameter(request, "seconds");
    char *end = NULL;
    unsigned long seconds = text ? strtoul(text, &end, 10) : SECONDS_DEFAULT;
    if (text && (!isdigit((unsigned char)*text) || *end || seconds - 1 >= SECONDS_MAX))
        ms_http_answer_text(request, 400, "seconds takes a whole number from 1 to 600.");
    else if (routes->pending.count >= PENDING_MAX)
        ms_http_answer_text(request, 429, "Eight profiles are being taken already.");
    else
        ms_vec_push(&routes->pending,
                    (struct ms_pending_profile){
                        request, ms_feed_begin(routes->feed, 0, seconds * MS_SECOND)});
}

static void answer_memory(struct ms_routes *routes, struct ms_http_request *request)
{
    ms_buffer pprof = {0};
    if (!routes->feed->memory) {
        ms_http_answer_text(request, 404, "This daemon was started without --memory.");
    } else if (ms_http_parameter(request, "seconds")) {
        ms_http_answer_text(request, 400,
                            "This takes no seconds; compare two with pprof's -diff_base.");
    } else {
        ms_feed_write_memory(routes->feed, &pprof);
        answer_with(request, &pprof);
    }
}

static void handle(void *context, struct ms_http_request *request, const char *path)
{
    static const char index[] = "/debug/pprof/profile?seconds=N\n/debug/pprof/heap\n"
                                "/debug/pprof/allocs\n/metrics";
    struct ms_routes *routes = context;
    if (strcmp(path, "/debug/pprof/profile") == 0) {
        begin_profile(routes, request);
    } else if (strcmp(path, "/debug/pprof/heap") == 0 || strcmp(path, "/debug/pprof/allocs") == 0) {
        answer_memory(routes, request);
    } else if (strcmp(path, "/metrics") == 0) {
        ms_autofree char *text = routes->make_metrics(routes->context);
        ms_http_answer(request, 200, METRICS_TYPE,
                       (struct ms_bytes){(uint8_t *)text, strlen(text)});
    } else if (strcmp(path, "/") == 0 || strcmp(path, "/debug/pprof/") == 0) {
        ms_http_answer_text(request, 200, index);
    } else {
        ms_http_answer_text(request, 404, "No such route; / lists them.");
    }
}

int ms_routes_open(struct ms_routes *routes, const struct ms_fleet_options *options,
                   struct ms_error *err)
{
    union ms_endpoint address = options->address;
    ms_autofree char *token = NULL;
    if (!options->listens)
        return 0;
    if (ms_secret_read(options->token_file, MS_TOKEN_VARIABLE, &token, err) < 0 ||
        ms_listener_open(&address, token, handle, routes, &routes->listener, err) < 0)
        return -1;
    routes->address = ms_endpoint_text(&address);
    return 0;
}

/* Answers the pending requests whose intervals are complete, or @all of them. */
static void answer_pending(struct ms_routes *routes, bool all)
{
    for (size_t i = routes->pending.count; i-- > 0;) {
        struct ms_pending_profile profile = routes->pending.items[i];
        ms_buffer pprof = {0};
        if (ms_http_client_has_gone(profile.request)) {
            ms_http_answer_text(profile.request, 400,
                                "The client closed its side of the connection.");
        } else if (all || ms_feed_has_all(routes->feed, profile.interval)) {
            ms_feed_write_time(routes->feed, profile.interval, &pprof);
            answer_with(profile.request, &pprof);
        } else {
            continue;
        }
        ms_feed_drop(routes->feed, profile.interval);
        ms_vec_remove(&routes->pending, i);
    }
}

void ms_routes_work(struct ms_routes *routes)
{
    if (!routes->listener)
        return;
    answer_pending(routes, false);
    ms_listener_work(routes->listener);
}

void ms_routes_close(struct ms_routes *routes)
{
    answer_pending(routes, true);
    ms_listener_close(ms_steal(routes->listener));
    ms_vec_free(&routes->pending);
    free(ms_steal(routes->address));
}
