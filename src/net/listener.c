#include "memspy/net/listener.h"

#include <microhttpd.h>
#include <poll.h>
#include <string.h>
#include <strings.h>

#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/net/library.h"
#include "memspy/net/secret.h"

/* Bounds the descriptors that clients can take. The reserve in base/fd_limit.c allows for it. */
#define CONNECTIONS_MAX 64
/*
 * With more connections than this, the one nearest its deadline is closed, so that idle clients
 * cannot lock others out.
 */
#define EVICTION_THRESHOLD 48
/* The bytes of memory for one connection, which bounds the size of its headers. */
#define REQUEST_SIZE_MAX ((size_t)32 << 10)
/* How long a client has to send its request, and to read the response, before it loses its slot. */
#define REQUEST_TIME (3 * MS_SECOND)
#define ANSWER_TIME (30 * MS_SECOND)
/* How long responses that are still being sent may delay the daemon's exit. */
#define CLOSING_TIME (500 * MS_MILLISECOND)
#define TEXT_TYPE "text/plain; charset=utf-8"
#define BEARER "Bearer "

/* clang-format off */
#define FUNCTIONS(X) \
    X(MHD_start_daemon) X(MHD_stop_daemon) X(MHD_run) X(MHD_get_daemon_info) X(MHD_get_timeout) \
    X(MHD_get_connection_info) X(MHD_lookup_connection_value) X(MHD_suspend_connection) \
    X(MHD_resume_connection) X(MHD_create_response_from_buffer) X(MHD_add_response_header) \
    X(MHD_queue_response) X(MHD_destroy_response)
/* clang-format on */

static struct {
    FUNCTIONS(MS_LIBRARY_MEMBER)
} api;

struct ms_http_request {
    struct ms_listener *listener;
    struct MHD_Connection *connection;
    int fd;
    enum {
        ARRIVING,
        HANDLED,
        SUSPENDED,
        ANSWERED,
        CUT_OFF,
    } stage;
    uint64_t deadline;
    unsigned status;
    struct MHD_Response *response;
};

struct ms_listener {
    struct MHD_Daemon *daemon;
    char *token;
    ms_http_handler *handler;
    void *context;
    MS_VEC(struct ms_http_request *) requests;
    uint64_t counts[MS_HTTP_STATUS_LIMIT];
};

static const char *header(const struct ms_http_request *request, const char *name)
{
    return api.MHD_lookup_connection_value(request->connection, MHD_HEADER_KIND, name);
}

const char *ms_http_parameter(const struct ms_http_request *request, const char *name)
{
    return api.MHD_lookup_connection_value(request->connection, MHD_GET_ARGUMENT_KIND, name);
}

bool ms_http_client_has_gone(const struct ms_http_request *request)
{
    return poll(&(struct pollfd){request->fd, POLLRDHUP}, 1, 0) > 0;
}

void ms_http_answer(struct ms_http_request *request, unsigned status, const char *type,
                    struct ms_bytes body)
{
    struct MHD_Response *response =
        api.MHD_create_response_from_buffer(body.size, (void *)body.data, MHD_RESPMEM_MUST_COPY);
    if (!response)
        ms_out_of_memory();
    api.MHD_add_response_header(response, "Content-Type", type);
    api.MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    api.MHD_add_response_header(response, "Cache-Control", "no-store");
    api.MHD_add_response_header(response, "Connection", "close");
    /* With this, `go tool pprof` shows the text of a refusal. */
    if (status >= MHD_HTTP_BAD_REQUEST)
        api.MHD_add_response_header(response, "X-Go-Pprof", "1");
    if (status == MHD_HTTP_UNAUTHORIZED)
        api.MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
        api.MHD_add_response_header(response, "Allow", "GET, HEAD");
    if (request->stage == SUSPENDED)
        api.MHD_resume_connection(request->connection);
    request->listener->counts[status]++;
    request->stage = ANSWERED;
    request->deadline = ms_now() + ANSWER_TIME;
    request->status = status;
    request->response = response;
}

void ms_http_answer_text(struct ms_http_request *request, unsigned status, const char *text)
{
    ms_autofree char *line = ms_format("%s\n", text);
    ms_http_answer(request, status, TEXT_TYPE, (struct ms_bytes){(uint8_t *)line, strlen(line)});
}

/* Returns the token in @text. A file may hold it with "Bearer " before it, as for --auth-file. */
static char *bare_token(const char *text)
{
    ms_autofree char *trimmed = ms_secret_trim(text);
    bool has_scheme = strncasecmp(trimmed, BEARER, strlen(BEARER)) == 0;
    return ms_secret_trim(trimmed + (has_scheme ? strlen(BEARER) : 0));
}

/* Whether @request carries @token. The time that this takes does not reveal how much matched. */
static bool has_token(const struct ms_http_request *request, const char *token)
{
    const char *value = header(request, "Authorization");
    if (!value || strncasecmp(value, BEARER, strlen(BEARER)) != 0)
        return false;
    /* A client may send the token's file as it stands. */
    ms_autofree char *given = bare_token(value + strlen(BEARER));
    size_t length = strlen(token);
    volatile size_t difference = strlen(given) ^ length;
    for (size_t i = 0; given[i]; i++)
        difference |= (unsigned char)(given[i] ^ token[i % length]);
    return !difference;
}

/*
 * Whether the Host header @host is a domain name. Those are refused to prevent DNS rebinding: a web
 * page can have its own domain resolve to loopback, and would then be let in.
 */
static bool names_a_domain(const char *host)
{
    ms_autofree char *name = ms_strndup(host, strcspn(host, ":"));
    return strchr(name, '.') && name[strspn(name, "0123456789.")] &&
           !ms_ends_with(name, ".localhost");
}

static void dispatch(struct ms_http_request *request, const char *method, const char *path)
{
    struct ms_listener *listener = request->listener;
    const char *length = header(request, "Content-Length") ?: "";
    request->stage = HANDLED;
    if (listener->token && !has_token(request, listener->token))
        ms_http_answer_text(request, MHD_HTTP_UNAUTHORIZED, "This needs a bearer token.");
    else if (!listener->token && names_a_domain(header(request, "Host") ?: ""))
        ms_http_answer_text(request, MHD_HTTP_FORBIDDEN,
                            "Without a token, ask for localhost or an address, not for a domain.");
    else if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        ms_http_answer_text(request, MHD_HTTP_METHOD_NOT_ALLOWED, "Only GET and HEAD are served.");
    else if (length[strspn(length, "0")] || header(request, "Transfer-Encoding"))
        ms_http_answer_text(request, 413, "A request has no body here.");
    else
        listener->handler(listener->context, request, path);
}

/* libmicrohttpd calls this once the headers are in, and again after a suspension. */
static enum MHD_Result serve(void *context, struct MHD_Connection *connection, const char *path,
                             const char *method, const char *version, const char *body,
                             size_t *body_size, /* NOLINT(readability-non-const-parameter) */
                             void **own)
{
    (void)context, (void)version, (void)body, (void)body_size, (void)own;
    struct ms_http_request *request =
        api.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
    if (request->stage == ARRIVING)
        dispatch(request, method, path);
    if (request->stage == HANDLED) {
        request->stage = SUSPENDED;
        request->deadline = MS_NEVER;
        api.MHD_suspend_connection(connection);
        return MHD_YES;
    }
    return request->response
               ? api.MHD_queue_response(connection, request->status, request->response)
               : MHD_NO;
}

static void track_connection(void *context, struct MHD_Connection *connection, void **own,
                             enum MHD_ConnectionNotificationCode event)
{
    struct ms_listener *listener = context;
    struct ms_http_request *request = *own;
    if (event == MHD_CONNECTION_NOTIFY_STARTED) {
        *own = request = ms_alloc(sizeof(*request));
        *request = (struct ms_http_request){
            .listener = listener,
            .connection = connection,
            .fd = api.MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
                      ->connect_fd,
            .deadline = ms_now() + REQUEST_TIME};
        ms_vec_push(&listener->requests, request);
        return;
    }
    for (size_t i = listener->requests.count; i-- > 0;) {
        if (listener->requests.items[i] == request)
            ms_vec_remove(&listener->requests, i);
    }
    if (request && request->response)
        api.MHD_destroy_response(request->response);
    free(request);
}

/*
 * Closes a connection that is late or evicted. libmicrohttpd's own timeout measures only silence,
 * so a trickle of bytes would evade it.
 */
static void cut_off(struct ms_http_request *request)
{
    static const char late[] = "HTTP/1.1 408 Request Timeout\r\nConnection: close\r\n"
                               "Content-Length: 0\r\n\r\n";
    if (request->stage == ARRIVING) {
        send(request->fd, late, strlen(late), MSG_DONTWAIT | MSG_NOSIGNAL);
        request->listener->counts[MHD_HTTP_REQUEST_TIMEOUT]++;
    }
    shutdown(request->fd, SHUT_RDWR);
    request->stage = CUT_OFF;
    request->deadline = MS_NEVER;
}

static void enforce_deadlines(struct ms_listener *listener)
{
    uint64_t now = ms_now();
    for (;;) {
        struct ms_http_request *first = NULL;
        size_t open = 0;
        ms_vec_each(each, &listener->requests) {
            open += (*each)->stage != CUT_OFF;
            if ((*each)->deadline < (first ? first->deadline : MS_NEVER))
                first = *each;
        }
        if (!first || (first->deadline > now && open <= EVICTION_THRESHOLD))
            return;
        cut_off(first);
    }
}

void ms_listener_work(struct ms_listener *listener)
{
    enum {
        ROUNDS_MAX = 8
    };
    MHD_UNSIGNED_LONG_LONG wait = 0;
    for (int round = 0; round < ROUNDS_MAX && !wait; round++) {
        api.MHD_run(listener->daemon);
        enforce_deadlines(listener);
        if (api.MHD_get_timeout(listener->daemon, &wait) != MHD_YES)
            return;
    }
}

int ms_listener_fd(const struct ms_listener *listener)
{
    return api.MHD_get_daemon_info(listener->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd;
}

const uint64_t *ms_listener_counts(const struct ms_listener *listener)
{
    return listener->counts;
}

int ms_listener_open(union ms_endpoint *address, const char *token, ms_http_handler *handler,
                     void *context, struct ms_listener **ret, struct ms_error *err)
{
    static const struct ms_library_function functions[] = {FUNCTIONS(MS_LIBRARY_FUNCTION)};
    static const struct ms_library library = {.option = "--listen",
                                              .package = "libmicrohttpd12",
                                              .files = {"libmicrohttpd.so.12"},
                                              .functions = functions,
                                              .count = MS_COUNT(functions)};
    int fd = ms_library_load(&library, (void **)&api, err) ?: ms_endpoint_listen(address, err);
    if (fd < 0)
        return -1;
    ms_autofree struct ms_listener *listener = ms_alloc(sizeof(*listener));
    *listener = (struct ms_listener){.handler = handler, .context = context};
    listener->daemon = api.MHD_start_daemon(
        MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, serve, NULL,
        MHD_OPTION_LISTEN_SOCKET, fd, MHD_OPTION_CONNECTION_LIMIT, (unsigned)CONNECTIONS_MAX,
        MHD_OPTION_CONNECTION_MEMORY_LIMIT, REQUEST_SIZE_MAX, MHD_OPTION_NOTIFY_CONNECTION,
        track_connection, listener, MHD_OPTION_END);
    if (!listener->daemon)
        return ms_fail(err, MS_ERR_SYSTEM, "libmicrohttpd cannot start a server");
    listener->token = token ? bare_token(token) : NULL;
    *ret = ms_steal(listener);
    return 0;
}

static void refuse(void *context, struct ms_http_request *request, const char *path)
{
    (void)context, (void)path;
    ms_http_answer_text(request, MHD_HTTP_SERVICE_UNAVAILABLE, "The daemon is ending.");
}

static bool is_answering(const struct ms_listener *listener)
{
    ms_vec_each(request, &listener->requests) {
        if ((*request)->stage == ANSWERED)
            return true;
    }
    return false;
}

void ms_listener_close(struct ms_listener *listener)
{
    if (!listener)
        return;
    listener->handler = refuse;
    for (uint64_t end = ms_now() + CLOSING_TIME; is_answering(listener) && ms_now() < end;
         ms_sleep(MS_MILLISECOND))
        ms_listener_work(listener);
    api.MHD_stop_daemon(listener->daemon);
    ms_vec_free(&listener->requests);
    free(listener->token);
    free(listener);
}
