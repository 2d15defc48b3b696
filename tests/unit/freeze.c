/*
 * Pauses a child again and again, as `heap` and `dump --locals` do, while it makes calls that a
 * signal would cut short. MEMSPY_STOPS sets how often.
 */
#include "memspy/target/freeze.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "suites.h"

#define SIZE 200000

struct counts {
    atomic_int sleeper;
    atomic_ulong rounds;
    atomic_ulong short_counts;
    atomic_ulong interruptions;
};

static struct counts *counts;

/* Now and then it stalls, for longer than a pause waits for a cut call. */
static void *drain(void *fd)
{
    static char bytes[SIZE];
    for (int i = 1; read(*(int *)fd, bytes, sizeof(bytes)) > 0; i++) {
        if (i % 3000 == 0)
            ms_sleep(80 * MS_MILLISECOND);
    }
    return NULL;
}

static void *wait_for_ever(void *unused)
{
    counts->sleeper = gettid();
    for (int epoll = epoll_create1(0);; counts->interruptions++)
        epoll_wait(epoll, &(struct epoll_event){0}, 1, -1);
    return unused;
}

static void write_for_ever(int fd)
{
    static char bytes[SIZE];
    pthread_t sleeper;
    pthread_create(&sleeper, NULL, wait_for_ever, NULL);
    for (;; counts->rounds++) {
        for (volatile int i = 0; i < 50000; i++)
            continue;
        counts->short_counts += write(fd, bytes, sizeof(bytes)) != sizeof(bytes);
    }
}

static void check_threads(void *freeze)
{
    ms_pid_list moved = {0};
    ms_freeze_check(freeze, &moved);
    ms_vec_free(&moved);
}

static void send_ignored_signals(pid_t pid)
{
    while (kill(pid, SIGWINCH) == 0)
        ms_sleep(50 * MS_MICROSECOND);
    _exit(0);
}

static void pause_a_child(bool with_signals)
{
    int ends[2];
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    counts = mmap(NULL, sizeof(*counts), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    ck_assert_int_eq(pipe(ends), 0);
    pid_t child = fork();
    if (!child)
        write_for_ever(ends[1]);
    close(ends[1]);
    while (!counts->rounds && read(ends[0], (char[SIZE]){0}, SIZE) > 0)
        continue;
    pid_t sender = with_signals ? fork() : -1;
    if (!sender)
        send_ignored_signals(child);
    pthread_t reader;
    ck_assert_int_eq(pthread_create(&reader, NULL, drain, &ends[0]), 0);

    struct ms_process process;
    struct ms_error err;
    ck_assert_int_eq(ms_process_open(&process, child, &err), 0);
    struct ms_freeze freeze = {.process = &process};
    for (size_t stops = 0; stops < strtoul(getenv("MEMSPY_STOPS") ?: "1000", NULL, 10);
         stops += freeze.held_count) {
        /* A thread that is still leaving the last stop could take another's signal. */
        for (struct ms_status status = {0}; with_signals && status.state != 'S';)
            ms_status_read(counts->sleeper, &status);
        if (ms_freeze_run(&freeze, check_threads, &freeze, &err) < 0)
            ck_abort_msg("%s", err.text);
    }
    ms_freeze_free(&freeze);
    ms_process_close(&process);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    if (with_signals)
        waitpid(sender, NULL, 0);
    pthread_join(reader, NULL);
    ck_assert_uint_gt(counts->rounds, 0);
    ck_assert_uint_eq(counts->short_counts, 0);
    ck_assert_uint_eq(counts->interruptions, 0);
}

START_TEST(a_pause_cuts_no_call_short)
{
    pause_a_child(false);
}
END_TEST

START_TEST(nor_does_one_under_ignored_signals)
{
    pause_a_child(true);
}
END_TEST

Suite *freeze_suite(void)
{
    return SUITE_OF("freeze", a_pause_cuts_no_call_short, nor_does_one_under_ignored_signals);
}
