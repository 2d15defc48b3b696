#include "memspy/record/daemon_client.h"

#include <errno.h>
#include <poll.h>
#include <string.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/shortage.h"

/* How long to wait for all daemons together. One may be busy loading a large debug file. */
#define ASIDE_PATIENCE (10 * MS_SECOND)
/* The same for daemons that probably do not trace the target, which must not hold up a dump. */
#define UNLIKELY_PATIENCE (300 * MS_MILLISECOND)

bool ms_daemon_call(struct ms_watch watch, struct ms_daemon_connection *ret)
{
    struct ms_address address = ms_watch_address(watch);
    int connection =
        ms_note_if_short(socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (ms_note_if_short(connect(connection, (struct sockaddr *)&address.name, address.size)) < 0) {
        ms_close_at(&connection);
        return false;
    }
    *ret = (struct ms_daemon_connection){
        .connection = connection, .daemon = ms_peer_of(connection).pid, .watch = watch};
    return true;
}

/* Returns what recv does, or -1 when the time is up. */
static ssize_t receive(int connection, char *text, size_t size, uint64_t deadline)
{
    for (;;) {
        struct timespec left = ms_timespec(ms_time_until(deadline));
        if (ppoll(&(struct pollfd){.fd = connection, .events = POLLIN}, 1, &left, NULL) == 0)
            return -1;
        ssize_t got = recv(connection, text, size, 0);
        /* Closing with a question unread resets the connection, but the answer is still there. */
        if (got >= 0 || (errno != EAGAIN && errno != ECONNRESET))
            return MS_MAX(got, 0);
    }
}

char *ms_daemon_ask(const struct ms_daemon_connection *call, const char *question,
                    uint64_t patience, struct ms_error *err)
{
    ms_autofree char *answer = ms_alloc(MS_MESSAGE_MAX + 1);
    send(call->connection, question, strlen(question), MSG_NOSIGNAL);
    ssize_t size = receive(call->connection, answer, MS_MESSAGE_MAX, ms_now() + patience);
    if (size < 0)
        ms_error_set(err, MS_ERR_SYSTEM,
                     "the daemon %d, which watches process %d, does not answer; it is safe to kill",
                     call->daemon, call->watch.target);
    else if (!size)
        ms_error_set(err, MS_ERR_GONE, "the daemon %d has ended", call->daemon);
    else if (strcmp(answer, MS_ANSWER_DENIED) == 0)
        ms_error_set(err, MS_ERR_DENIED,
                     "the daemon %d, which watches process %d, is another user's; use sudo",
                     call->daemon, call->watch.target);
    else
        return ms_steal(answer);
    return NULL;
}

void ms_daemon_await_end(const struct ms_daemon_connection *call, uint64_t patience)
{
    receive(call->connection, &(char){0}, 1, ms_now() + patience);
}

void ms_daemon_hang_up(struct ms_daemon_connection *call)
{
    /* A child of memspy may have inherited the descriptor, so closing it is not enough. */
    shutdown(call->connection, SHUT_RDWR);
    ms_close_at(&call->connection);
}

/*
 * Asks one daemon to step aside. One that follows descendants is asked even without an overlap: a
 * worker whose parent has died is no longer in the tree, but the daemon still samples it.
 */
static int claim_from(ms_aside_daemons *aside_daemons, struct ms_watch watch,
                      struct ms_watch wanted, uint64_t start, struct ms_error *err)
{
    bool overlaps = ms_watches_overlap(watch, wanted);
    struct ms_daemon_connection call;
    if ((!overlaps && !watch.with_descendants) || !ms_daemon_call(watch, &call))
        return 0;
    struct ms_error problem;
    ms_autofree char *question =
        overlaps ? ms_strdup(MS_ASK_ASIDE) : ms_format(MS_ASK_ASIDE_IF "%d", wanted.target);
    uint64_t deadline = start + (overlaps ? ASIDE_PATIENCE : UNLIKELY_PATIENCE);
    ms_autofree char *answer = ms_daemon_ask(&call, question, ms_time_until(deadline), &problem);
    /* A late daemon steps aside when it reads the question, so the connection is kept. */
    if (answer ? strcmp(answer, MS_ANSWER_YES) == 0 : problem.kind == MS_ERR_SYSTEM)
        ms_vec_push(aside_daemons, call);
    else
        ms_daemon_hang_up(&call);
    if (answer || !overlaps || problem.kind == MS_ERR_GONE)
        return 0;
    *err = problem;
    return -1;
}

int ms_aside_daemons_claim(ms_aside_daemons *aside_daemons, struct ms_watch wanted,
                           struct ms_error *err)
{
    ms_watches watches = {0};
    int result = 0;
    uint64_t start = ms_now();
    ms_list_watches(&watches);
    ms_vec_each(watch, &watches)
        result |= claim_from(aside_daemons, *watch, wanted, start, err);
    ms_vec_free(&watches);
    return result;
}

void ms_aside_daemons_release(ms_aside_daemons *aside_daemons)
{
    ms_vec_each(call, aside_daemons)
        ms_daemon_hang_up(call);
    ms_vec_free(aside_daemons);
}
