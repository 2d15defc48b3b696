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

#include "suites.h"

#define SIZE 200000

struct counts {
    atomic_ulong rounds;
    atomic_ulong faults;
};

static struct counts *counts;

static void *drain(void *fd)
{
    static char bytes[SIZE];
    while (read(*(int *)fd, bytes, sizeof(bytes)) > 0)
        continue;
    return NULL;
}

static void *wait_for_ever(void *unused)
{
    for (int epoll = epoll_create1(0);; counts->faults++)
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
        counts->faults += write(fd, bytes, sizeof(bytes)) != sizeof(bytes);
    }
}

static void check_threads(void *freeze)
{
    ms_pid_list moved = {0};
    ms_freeze_check(freeze, &moved);
    ms_vec_free(&moved);
}

START_TEST(a_pause_cuts_no_call_short)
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
    pthread_t reader;
    ck_assert_int_eq(pthread_create(&reader, NULL, drain, &ends[0]), 0);

    struct ms_process process;
    struct ms_error err;
    ck_assert_int_eq(ms_process_open(&process, child, &err), 0);
    struct ms_freeze freeze = {.process = &process};
    for (size_t stops = 0; stops < strtoul(getenv("MEMSPY_STOPS") ?: "1000", NULL, 10);
         stops += freeze.held_count) {
        if (ms_freeze_run(&freeze, check_threads, &freeze, &err) < 0)
            ck_abort_msg("%s", err.text);
    }
    ms_freeze_free(&freeze);
    ms_process_close(&process);
    kill(child, SIGKILL);
    waitpid(child, NULL, 0);
    pthread_join(reader, NULL);
    ck_assert_uint_gt(counts->rounds, 0);
    ck_assert_uint_eq(counts->faults, 0);
}
END_TEST

Suite *freeze_suite(void)
{
    return SUITE_OF("freeze", a_pause_cuts_no_call_short);
}
