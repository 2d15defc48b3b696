/*
 * Cuts a write of a child's main thread, and floods the child with ignored signals while the rest
 * is blocked. Its other threads must go on, and none may see a call fail or fall short.
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/target/tracer.h"
#include "suites.h"

#define SIZE 200000
#define SLEEPERS 3
/* The child's own writes between the start of the flood and the end of the blocked call. */
#define ROUNDS 60

struct shared {
    bool ends_by_exec;
    atomic_bool is_flooded;
    atomic_int sleepers[SLEEPERS];
    atomic_ulong rounds;
    atomic_ulong short_counts;
    atomic_ulong interruptions;
    atomic_bool is_written;
};

static struct shared *shared;
static char bytes[SIZE];
static int blocked[2], flowing[2];

static void *wait_for_ever(void *tid)
{
    *(atomic_int *)tid = gettid();
    for (int epoll = epoll_create1(0);; shared->interruptions++)
        epoll_wait(epoll, &(struct epoll_event){0}, 1, -1);
    return NULL;
}

static void *keep_writing(void *unused)
{
    while (!shared->is_flooded)
        ms_sleep(MS_MILLISECOND);
    for (;; shared->rounds++)
        shared->short_counts += write(flowing[1], bytes, SIZE) != SIZE;
    return unused;
}

/* Each write to that pipe is long, so that the writer is in one when it is released. */
static void *drain_slowly(void *unused)
{
    static char received[SIZE];
    while (read(flowing[0], received, sizeof(received)) > 0)
        ms_sleep(200 * MS_MICROSECOND);
    return unused;
}

static void *end_blocked_call(void *unused)
{
    static char received[SIZE];
    while (shared->rounds < ROUNDS)
        ms_sleep(MS_MILLISECOND);
    if (shared->ends_by_exec)
        execl("/bin/sh", "sh", "-c", "exit 7", NULL);
    while (read(blocked[0], received, sizeof(received)) > 0)
        continue;
    return unused;
}

static void run_child(void)
{
    pthread_t thread;
    pthread_create(&thread, NULL, drain_slowly, NULL);
    pthread_create(&thread, NULL, keep_writing, NULL);
    pthread_create(&thread, NULL, end_blocked_call, NULL);
    for (int i = 0; i < SLEEPERS; i++)
        pthread_create(&thread, NULL, wait_for_ever, &shared->sleepers[i]);
    shared->short_counts += write(blocked[1], bytes, SIZE) != SIZE;
    shared->is_written = true;
    for (;;)
        pause();
}

struct scene {
    pid_t child;
    pid_t sender;
    struct ms_tracer *tracer;
    bool ends_shift;
};

static void serve(struct scene *scene)
{
    struct ms_stop stop;
    if (ms_tracer_next(scene->tracer, ms_now() + MS_MILLISECOND, &stop))
        ms_tracer_resume(scene->tracer, &stop);
}

static bool is_at_rest(pid_t tid)
{
    struct ms_status status;
    return ms_status_read(tid, &status) == 0 && status.state == 'S' && !status.pending_signals;
}

static bool cut_and_flood(void *context)
{
    struct scene *scene = context;
    struct ms_error err;
    ck_assert_int_eq(ms_tracer_interrupt(scene->tracer, scene->child, scene->child, &err), 0);
    while (!ms_tracer_is_finishing_call(scene->tracer) || !is_at_rest(scene->child))
        serve(scene);
    /* The first signals come one by one: two at once are among the races of docs/safety.md. */
    for (int i = 0; i < 100; i++) {
        kill(scene->child, SIGWINCH);
        do
            serve(scene);
        while (!is_at_rest(scene->child));
    }
    scene->sender = fork();
    if (!scene->sender) {
        /* The second of a pair finds the main thread busy with the first, and wakes another. */
        for (shared->is_flooded = true;
             kill(scene->child, SIGWINCH) == 0 && kill(scene->child, SIGURG) == 0;)
            ms_sleep(400 * MS_MICROSECOND);
        _exit(0);
    }
    while (!scene->ends_shift && ms_tracer_is_finishing_call(scene->tracer))
        serve(scene);
    return false;
}

static struct scene begin(bool ends_shift, bool ends_by_exec)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    shared = mmap(NULL, sizeof(*shared), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    shared->ends_by_exec = ends_by_exec;
    ck_assert(pipe(blocked) == 0 && pipe(flowing) == 0);
    /* Where pages are large, a pipe would hold a whole write. */
    fcntl(blocked[1], F_SETPIPE_SZ, 1 << 16);
    fcntl(flowing[1], F_SETPIPE_SZ, 1 << 16);
    struct scene scene = {.child = fork(), .ends_shift = ends_shift};
    if (!scene.child)
        run_child();
    for (int i = 0; i < SLEEPERS; i++) {
        while (!shared->sleepers[i] || !is_at_rest(shared->sleepers[i]))
            ms_sleep(MS_MILLISECOND);
    }
    while (poll(&(struct pollfd){.fd = blocked[1], .events = POLLOUT}, 1, 0) ||
           !is_at_rest(scene.child))
        ms_sleep(MS_MILLISECOND);

    struct ms_error err;
    scene.tracer = ms_tracer_create(NULL);
    ck_assert_int_eq(ms_tracer_run_shift(scene.tracer, cut_and_flood, &scene, &err), 0);
    ms_tracer_destroy(scene.tracer);
    while (ms_tracer_has_late_calls())
        ms_sleep(MS_MILLISECOND);
    return scene;
}

static void play(bool ends_shift)
{
    struct scene scene = begin(ends_shift, false);
    for (unsigned long rounds = shared->rounds; !shared->is_written || shared->rounds == rounds;)
        ms_sleep(MS_MILLISECOND);
    struct ms_status status;
    ck_assert_int_eq(ms_status_read(shared->sleepers[0], &status), 0);
    kill(scene.child, SIGKILL);
    waitpid(scene.child, NULL, 0);
    waitpid(scene.sender, NULL, 0);
    ck_assert_int_eq(status.tracer, 0);
    ck_assert_uint_eq(shared->interruptions, 0);
    ck_assert_uint_eq(shared->short_counts, 0);
}

START_TEST(a_long_cut_call_harms_no_other_thread)
{
    play(false);
}
END_TEST

START_TEST(nor_does_one_that_outlasts_its_shift)
{
    play(true);
}
END_TEST

START_TEST(a_guard_may_exec_meanwhile)
{
    for (int ends_shift = 0; ends_shift < 2; ends_shift++) {
        int status;
        struct scene scene = begin(ends_shift, true);
        ck_assert_int_eq(waitpid(scene.child, &status, 0), scene.child);
        waitpid(scene.sender, NULL, 0);
        ck_assert_int_eq(status, W_EXITCODE(7, 0));
    }
}
END_TEST

Suite *guards_suite(void)
{
    return SUITE_OF("guards", a_long_cut_call_harms_no_other_thread,
                    nor_does_one_that_outlasts_its_shift, a_guard_may_exec_meanwhile);
}
