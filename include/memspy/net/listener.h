/*
 * An HTTP server for GET requests, on libmicrohttpd. It runs on its caller's thread and never
 * waits. Each connection carries one request, and has a few seconds in which to send it.
 */
#pragma once

#include "memspy/base/buffer.h"
#include "memspy/net/endpoint.h"

struct ms_listener;
struct ms_http_request;

/* Gets each request that is well formed and allowed. It may answer at once or later. */
typedef void ms_http_handler(void *context, struct ms_http_request *request, const char *path);

#define MS_HTTP_STATUS_LIMIT 600

/* @token may be NULL. Sets the port of @address, if that was 0. */
int ms_listener_open(union ms_endpoint *address, const char *token, ms_http_handler *handler,
                     void *context, struct ms_listener **ret, struct ms_error *err);
/* All requests must have been answered. It gives the answers a moment to go out. */
void ms_listener_close(struct ms_listener *listener);

/* Readable when there is work, which is also due several times a second. */
int ms_listener_fd(const struct ms_listener *listener);
void ms_listener_work(struct ms_listener *listener);
/* By status, up to MS_HTTP_STATUS_LIMIT. What libmicrohttpd refuses by itself is not counted. */
const uint64_t *ms_listener_counts(const struct ms_listener *listener);

/* NULL if the query has no such parameter. */
const char *ms_http_parameter(const struct ms_http_request *request, const char *name);
bool ms_http_client_has_gone(const struct ms_http_request *request);
/* These end the handler's hold on @request. */
void ms_http_answer(struct ms_http_request *request, unsigned status, const char *type,
                    struct ms_bytes body);
void ms_http_answer_text(struct ms_http_request *request, unsigned status, const char *text);
