#include "memspy/daemon/server.h"

#include <errno.h>
#include <string.h>
#include <sys/epoll.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/shortage.h"
#include "memspy/base/text.h"

/* The most open connections, and how long one may stay open unless it holds the daemon aside. */
#define CALLERS_MAX 64
#define SILENCE_MAX (10 * MS_SECOND)
/*
 * The most connections to accept in one pass, so that a flood cannot keep the daemon from its work.
 */
#define ACCEPTS_AT_ONCE 32

static int listen_to(const struct ms_server *server, int fd)
{
    return epoll_ctl(server->events, EPOLL_CTL_ADD, fd, &(struct epoll_event){.events = EPOLLIN});
}

int ms_server_open(struct ms_server *server, struct ms_watch watch, struct ms_error *err)
{
    struct ms_address address = ms_watch_address(watch);
    *server = (struct ms_server){
        .listener =
            ms_note_if_short(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0)),
        .events = ms_note_if_short(epoll_create1(EPOLL_CLOEXEC)),
    };
    if (server->listener >= 0 && server->events >= 0 &&
        bind(server->listener, (struct sockaddr *)&address.name, address.size) == 0 &&
        listen(server->listener, CALLERS_MAX) == 0 && listen_to(server, server->listener) == 0)
        return 0;
    return ms_fail(err, MS_ERR_SYSTEM, "cannot listen on the socket @%s: %s",
                   address.name.sun_path + 1, strerror(errno));
}

void ms_server_close(struct ms_server *server)
{
    ms_close_at(&server->listener);
    ms_close_at(&server->events);
    ms_vec_free(&server->callers);
}

static void send_text(int connection, const char *text)
{
    send(connection, text, strlen(text), MSG_NOSIGNAL | MSG_DONTWAIT);
}

static void accept_callers(struct ms_server *server)
{
    for (int i = 0; i < ACCEPTS_AT_ONCE; i++) {
        int connection =
            ms_note_if_short(accept4(server->listener, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK));
        if (connection < 0)
            return;
        struct ucred peer = ms_peer_of(connection);
        bool allowed = peer.uid == 0 || peer.uid == geteuid();
        if (allowed && server->callers.count < CALLERS_MAX && listen_to(server, connection) == 0) {
            ms_vec_push(&server->callers,
                        (struct ms_caller){connection, ms_now(), peer.pid, false});
            continue;
        }
        if (!allowed)
            send_text(connection, MS_ANSWER_DENIED);
        close(connection);
    }
}

static bool parse(const char *text, struct ms_request *ret)
{
    if (ms_starts_with(text, MS_ASK_ASIDE_IF))
        ret->condition = (pid_t)strtol(text + strlen(MS_ASK_ASIDE_IF), NULL, 10);
    if (ret->condition || strcmp(text, MS_ASK_ASIDE) == 0)
        ret->kind = MS_REQUEST_ASIDE;
    else if (strcmp(text, MS_ASK_STOP) == 0)
        ret->kind = MS_REQUEST_STOP;
    else
        return strcmp(text, MS_ASK_STATUS) == 0;
    return true;
}

bool ms_server_next(struct ms_server *server, struct ms_request *ret)
{
    accept_callers(server);
    for (size_t i = server->callers.count; i-- > 0;) {
        const struct ms_caller *caller = &server->callers.items[i];
        char text[64] = {0};
        ssize_t size = recv(caller->connection, text, sizeof(text) - 1, 0);
        *ret = (struct ms_request){.kind = MS_REQUEST_STATUS, .connection = caller->connection};
        if (size > 0 && parse(text, ret))
            return true;
        if (size < 0 && errno == EAGAIN &&
            (caller->holds || ms_now() - caller->since < SILENCE_MAX))
            continue;
        close(caller->connection);
        ms_vec_remove(&server->callers, i);
    }
    return false;
}

void ms_server_answer(const struct ms_request *request, const char *text)
{
    send_text(request->connection, text);
}

void ms_server_hold(struct ms_server *server, const struct ms_request *request)
{
    ms_vec_each(caller, &server->callers)
        caller->holds |= caller->connection == request->connection;
}

const struct ms_caller *ms_server_holder(const struct ms_server *server)
{
    ms_vec_each(caller, &server->callers) {
        if (caller->holds)
            return caller;
    }
    return NULL;
}
