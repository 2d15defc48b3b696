/* Interrupts a child in the middle of each kind of transfer, which must still move all its data. */
#include "memspy/target/tracer.h"

#include <fcntl.h>
#include <pthread.h>
#include <pty.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/target/fuse.h"
#include "suites.h"

#define SIZE (2 << 20)
#define PIECE (SIZE / 8)

enum kind {
    WRITE_TO_PIPE,
    WRITEV,
    SEND,
    SENDMSG,
    SENDFILE,
    RECV_ALL,
    RECVMSG_ALL,
    KIND_COUNT,
};

enum event {
    NOTHING_ELSE,
    IGNORED_SIGNAL,
    HANDLED_SIGNAL,
    END_OF_SHIFT,
    ABANDONED,
};

static unsigned char data[SIZE];
static unsigned char received[SIZE];

struct scene {
    enum kind kind;
    enum event event;
    int ours;
    pid_t child;
    ssize_t *result; /* shared with the child */
    size_t moved;
    struct ms_tracer *tracer;
    struct ms_stop stop;
};

static ssize_t transfer(enum kind kind, int fd)
{
    unsigned char *bytes = kind >= RECV_ALL ? received : data;
    struct iovec parts[] = {{bytes, 7}, {bytes, 0}, {bytes + 7, SIZE - 16}, {bytes + SIZE - 9, 9}};
    struct msghdr message = {.msg_iov = parts, .msg_iovlen = MS_COUNT(parts)};
    int file = memfd_create("data", 0);
    switch (kind) {
    case WRITE_TO_PIPE:
        return write(fd, data, SIZE);
    case WRITEV:
        return writev(fd, parts, MS_COUNT(parts));
    case SEND:
        return send(fd, data, SIZE, 0);
    case SENDMSG:
        return sendmsg(fd, &message, 0);
    case SENDFILE:
        return pwrite(file, data, SIZE, 0) == SIZE ? sendfile(fd, file, NULL, SIZE) : -1;
    case RECV_ALL:
        return recv(fd, received, SIZE, MSG_WAITALL);
    default:
        return recvmsg(fd, &message, MSG_WAITALL);
    }
}

static void handle(int signal)
{
    (void)signal;
}

static void move(struct scene *scene, size_t up_to)
{
    for (ssize_t got = 1; got > 0 && scene->moved < up_to; scene->moved += (size_t)got) {
        got = scene->kind >= RECV_ALL
                  ? write(scene->ours, data + scene->moved, up_to - scene->moved)
                  : read(scene->ours, received + scene->moved, up_to - scene->moved);
        ck_assert_int_ge(got, 0);
    }
}

static void wait_until_asleep(const struct scene *scene)
{
    struct ms_stop stop;
    for (struct ms_status status = {0}; status.state != 'S';) {
        ck_assert(!ms_tracer_next(scene->tracer, ms_now() + MS_MILLISECOND, &stop));
        ck_assert_int_eq(ms_status_read(scene->child, &status), 0);
    }
}

/* The peer is another thread, since the child goes on only while its stops are served. */
static void *move_the_rest(void *scene)
{
    move(scene, SIZE);
    return NULL;
}

static bool interrupt_transfer(void *context)
{
    struct scene *scene = context;
    struct ms_error err;
    move(scene, PIECE);
    wait_until_asleep(scene);
    ck_assert_int_eq(ms_tracer_interrupt(scene->tracer, scene->child, scene->child, &err), 0);
    while (!ms_tracer_is_finishing_call(scene->tracer))
        ck_assert(!ms_tracer_next(scene->tracer, ms_now() + MS_MILLISECOND, &scene->stop));
    wait_until_asleep(scene);
    if (scene->event >= END_OF_SHIFT)
        return false;
    if (scene->event != NOTHING_ELSE)
        kill(scene->child, scene->event == IGNORED_SIGNAL ? SIGWINCH : SIGUSR1);

    pthread_t peer;
    bool has_peer =
        scene->event != HANDLED_SIGNAL && pthread_create(&peer, NULL, move_the_rest, scene) == 0;
    while (!ms_tracer_next(scene->tracer, MS_NEVER, &scene->stop))
        continue;
    ms_tracer_resume(scene->tracer, &scene->stop);
    if (has_peer)
        pthread_join(peer, NULL);
    return false;
}

static void prepare(void)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    for (size_t i = 0; i < SIZE; i++)
        data[i] = (unsigned char)(i * i >> 7);
}

/* Returns what the child's call returned. */
static ssize_t play(enum kind kind, enum event event)
{
    int ends[2];
    prepare();
    ck_assert_int_eq(kind <= WRITEV ? pipe(ends) : socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    struct scene scene = {.kind = kind,
                          .event = event,
                          .ours = ends[0],
                          .result = mmap(NULL, sizeof(ssize_t), PROT_READ | PROT_WRITE,
                                         MAP_SHARED | MAP_ANON, -1, 0)};
    scene.child = fork();
    if (!scene.child) {
        signal(SIGUSR1, handle);
        ssize_t result = *scene.result = transfer(kind, ends[1]);
        _exit(kind >= RECV_ALL && memcmp(received, data, (size_t)result) != 0);
    }
    close(ends[1]);

    struct ms_error err;
    int status;
    scene.tracer = ms_tracer_create(NULL);
    ck_assert_int_eq(ms_tracer_run_shift(scene.tracer, interrupt_transfer, &scene, &err), 0);
    ms_tracer_destroy(scene.tracer);
    ck_assert_int_eq(ms_tracer_has_late_calls(), event >= END_OF_SHIFT);
    if (event == ABANDONED)
        ms_tracer_abandon_late_calls();
    if (event == END_OF_SHIFT)
        move(&scene, SIZE);
    while (ms_tracer_has_late_calls())
        ms_sleep(MS_MILLISECOND);
    ck_assert_int_eq(waitpid(scene.child, &status, 0), scene.child);
    ck_assert_int_eq(status, 0);
    if (kind < RECV_ALL) {
        move(&scene, SIZE);
        ck_assert_mem_eq(received, data, scene.moved);
    }
    ck_assert_int_eq(*scene.result, (ssize_t)scene.moved);
    return *scene.result;
}

START_TEST(a_cut_transfer_is_finished)
{
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        ck_assert_int_eq(play(kind, NOTHING_ELSE), SIZE);
        ck_assert_int_eq(play(kind, IGNORED_SIGNAL), SIZE);
        ck_assert_int_eq(play(kind, END_OF_SHIFT), SIZE);
    }
}
END_TEST

START_TEST(a_transfer_that_has_to_end_returns_its_true_count)
{
    for (enum kind kind = 0; kind < KIND_COUNT; kind++) {
        ck_assert_int_lt(play(kind, HANDLED_SIGNAL), SIZE);
        ck_assert_int_lt(play(kind, ABANDONED), SIZE);
    }
}
END_TEST

/* Calls that wait for a number of bytes or messages, which come one at a time. */
enum counted_kind {
    LOW_WATER_MARK,
    TERMINAL_MINIMUM,
    RECVMMSG,
    SENDMMSG,
    COUNTED_KIND_COUNT,
};

#define COUNT 64

static ssize_t counted_call(enum counted_kind kind, int fd)
{
    struct iovec parts[COUNT];
    struct mmsghdr messages[COUNT];
    for (size_t i = 0; i < COUNT; i++) {
        parts[i] = (struct iovec){(kind == SENDMMSG ? data : received) + i, 1};
        messages[i] = (struct mmsghdr){.msg_hdr = {.msg_iov = &parts[i], .msg_iovlen = 1}};
    }
    return kind == SENDMMSG   ? sendmmsg(fd, messages, COUNT, 0)
           : kind == RECVMMSG ? recvmmsg(fd, messages, COUNT, 0, NULL)
                              : read(fd, received, SIZE);
}

static void open_counted(enum counted_kind kind, int ends[2])
{
    struct termios modes = {.c_cflag = CS8 | CREAD, .c_cc[VMIN] = COUNT};
    int count = COUNT;
    if (kind == TERMINAL_MINIMUM) {
        ck_assert_int_eq(openpty(&ends[0], &ends[1], NULL, &modes, NULL), 0);
        return;
    }
    int type = kind == LOW_WATER_MARK ? SOCK_STREAM : SOCK_DGRAM;
    ck_assert_int_eq(socketpair(AF_UNIX, type, 0, ends), 0);
    setsockopt(ends[1], SOL_SOCKET, kind == SENDMMSG ? SO_SNDBUF : SO_RCVLOWAT, &count,
               sizeof(count));
}

static bool interrupt_and_leave(void *context)
{
    struct scene *scene = context;
    struct ms_error err;
    wait_until_asleep(scene);
    ck_assert_int_eq(ms_tracer_interrupt(scene->tracer, scene->child, scene->child, &err), 0);
    while (!ms_tracer_is_finishing_call(scene->tracer))
        ck_assert(!ms_tracer_next(scene->tracer, ms_now() + MS_MILLISECOND, &scene->stop));
    return false;
}

START_TEST(a_call_that_waits_for_a_count_gets_it)
{
    for (enum counted_kind kind = 0; kind < COUNTED_KIND_COUNT; kind++) {
        int ends[2];
        int status;
        struct ms_error err;
        prepare();
        open_counted(kind, ends);
        ck_assert(kind == SENDMMSG || write(ends[0], data, 1) == 1);
        struct scene scene = {.tracer = ms_tracer_create(NULL), .child = fork()};
        if (!scene.child)
            _exit(counted_call(kind, ends[1]) != COUNT ||
                  (kind != SENDMMSG && memcmp(received, data, COUNT) != 0));
        ck_assert_int_eq(ms_tracer_run_shift(scene.tracer, interrupt_and_leave, &scene, &err), 0);
        ms_tracer_destroy(scene.tracer);
        for (size_t i = kind != SENDMMSG; i < COUNT; i++) {
            ck_assert(kind == SENDMMSG ? read(ends[0], received, 1) == 1 && *received == data[i]
                                       : write(ends[0], data + i, 1) == 1);
        }
        while (ms_tracer_has_late_calls())
            ms_sleep(MS_MILLISECOND);
        ck_assert_int_eq(waitpid(scene.child, &status, 0), scene.child);
        ck_assert_msg(status == 0, "kind %d", kind);
    }
}
END_TEST

static bool keep_for_some_signals(void *context)
{
    struct scene *scene = context;
    struct ms_error err;
    ck_assert_int_eq(
        ms_tracer_keep(scene->tracer, scene->child, scene->child, MS_KEEPER_FREEZE, &err), 0);
    for (int signals = 0; signals < 3;) {
        if (!ms_tracer_next(scene->tracer, MS_NEVER, &scene->stop))
            continue;
        ms_tracer_resume(scene->tracer, &scene->stop);
        signals++;
    }
    return false;
}

START_TEST(the_end_of_a_shift_fails_no_wait_under_ignored_signals)
{
    int ends[2];
    int status;
    struct ms_error err;
    prepare();
    ck_assert_int_eq(pipe(ends), 0);
    struct scene scene = {.tracer = ms_tracer_create(NULL), .child = fork()};
    if (!scene.child) {
        int failures = 0;
        int epoll = epoll_create1(0);
        struct epoll_event event = {.events = EPOLLIN};
        epoll_ctl(epoll, EPOLL_CTL_ADD, ends[0], &event);
        while (epoll_wait(epoll, &event, 1, -1) < 0)
            failures = 1;
        _exit(failures);
    }
    pid_t sender = fork();
    if (!sender) {
        while (kill(scene.child, SIGWINCH) == 0)
            ms_sleep(20 * MS_MICROSECOND);
        _exit(0);
    }
    for (int i = 0; i < 300; i++)
        ck_assert_int_eq(ms_tracer_run_shift(scene.tracer, keep_for_some_signals, &scene, &err), 0);
    ms_tracer_destroy(scene.tracer);
    kill(sender, SIGKILL);
    waitpid(sender, NULL, 0);
    ck_assert_int_eq(write(ends[1], data, 1), 1);
    ck_assert_int_eq(waitpid(scene.child, &status, 0), scene.child);
    ck_assert_int_eq(status, 0);
}
END_TEST

static enum ms_fuse_access fuse_access(const char *mount)
{
    ms_autofree char *text = ms_format(
        "22 1 8:1 / /a\\040-\\040fuse rw - ext4 /dev/vda rw\n23 22 0:9 / /b rw - %s\n", mount);
    return ms_fuse_access_in(text);
}

START_TEST(only_a_fuse_mount_that_can_lose_data_counts)
{
    ck_assert_int_eq(fuse_access("fuse.gcsfuse bucket rw,user_id=0"), MS_FUSE_WRITABLE);
    ck_assert_int_eq(fuse_access("fuseblk /dev/sdb1 rw"), MS_FUSE_WRITABLE);
    ck_assert_int_eq(fuse_access("fuse.snapfuse snapfuse ro,user_id=0"), MS_FUSE_READ_ONLY);
    ck_assert_int_eq(fuse_access("fuse.lxcfs lxcfs rw,user_id=0"), MS_FUSE_NONE);
    ck_assert_int_eq(fuse_access("fusectl fusectl rw"), MS_FUSE_NONE);
}
END_TEST

Suite *tracer_suite(void)
{
    return SUITE_OF("tracer", a_cut_transfer_is_finished,
                    a_transfer_that_has_to_end_returns_its_true_count,
                    a_call_that_waits_for_a_count_gets_it,
                    the_end_of_a_shift_fails_no_wait_under_ignored_signals,
                    only_a_fuse_mount_that_can_lose_data_counts);
}
