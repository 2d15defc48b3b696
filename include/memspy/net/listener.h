/*
 * The HTTP server of --listen, for GET and HEAD requests, on libmicrohttpd. daemon/routes.c
 * supplies the handler. The server runs on its caller's thread and never blocks. Each connection
 * carries one request, and has a few seconds in which to send it.
 */
#pragma once

#include "memspy/base/buffer.h"
#include "memspy/net/endpoint.h"

struct ms_listener;
struct ms_http_request;

/* Called for each request that is well formed and authorized. It may answer at once or later. */
typedef void ms_http_handler(void *context, struct ms_http_request *request, const char *path);

#define MS_HTTP_STATUS_LIMIT 600

/*
 * Starts the server. Requests need the bearer @token, unless that is NULL. If the port of @address
 * was 0, sets it to the one chosen.
 */
int ms_listener_open(union ms_endpoint *address, const char *token, ms_http_handler *handler,
                     void *context, struct ms_listener **ret, struct ms_error *err);
/*
 * Stops the server, after a moment for responses to go out. All requests must have been answered.
 */
void ms_listener_close(struct ms_listener *listener);

/*
 * Returns a descriptor that is readable when ms_listener_work has something to do. Call that
 * several times a second in any case, so that it enforces timeouts.
 */
int ms_listener_fd(const struct ms_listener *listener);
void ms_listener_work(struct ms_listener *listener);
/*
 * Returns the counts of responses, indexed by status up to MS_HTTP_STATUS_LIMIT. Requests that
 * libmicrohttpd refuses by itself are not counted.
 */
const uint64_t *ms_listener_counts(const struct ms_listener *listener);

/* Returns the value of the query parameter @name, or NULL if there is none. */
const char *ms_http_parameter(const struct ms_http_request *request, const char *name);
bool ms_http_client_has_gone(const struct ms_http_request *request);
/* Both functions send the response. The handler must not use @request afterwards. */
void ms_http_answer(struct ms_http_request *request, unsigned status, const char *type,
                    struct ms_bytes body);
void ms_http_answer_text(struct ms_http_request *request, unsigned status, const char *text);
