/* A real signal ends a wait with EINTR, however it falls around a stop that memspy repairs. */
#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/target/tracer.h"
#include "suites.h"

/* Only a wait that was wrongly restarted lasts this long. */
#define WAIT_MILLISECONDS 20000

static struct scene {
    atomic_bool is_in_handler;
    atomic_bool handler_may_return;
    bool has_alternate_stack;
    bool is_seized_first;
    pid_t child;
    struct ms_tracer *tracer;
} * scene;

static void handle(int signal)
{
    (void)signal;
    scene->is_in_handler = true;
    while (!scene->handler_may_return)
        continue;
}

static _Noreturn void wait_for_signal(void)
{
    static char stack[1 << 17];
    struct sigaction action = {.sa_handler = handle, .sa_flags = SA_ONSTACK};
    sigaddset(&action.sa_mask, SIGWINCH);
    sigaction(SIGUSR1, &action, NULL);
    if (scene->has_alternate_stack)
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL);
    int result = epoll_wait(epoll_create1(0), &(struct epoll_event){0}, 1, WAIT_MILLISECONDS);
    _exit(result != -1 || errno != EINTR);
}

static struct ms_stop next_stop(void)
{
    struct ms_stop stop;
    while (!ms_tracer_next(scene->tracer, MS_NEVER, &stop))
        continue;
    return stop;
}

static void keep_child(void)
{
    struct ms_error err;
    ck_assert_int_eq(
        ms_tracer_keep(scene->tracer, scene->child, scene->child, MS_KEEPER_FAULTS, &err), 0);
}

static bool signal_during_a_stop(void *unused)
{
    struct ms_error err;
    ck_assert_int_eq(ms_tracer_interrupt(scene->tracer, scene->child, scene->child, &err), 0);
    struct ms_stop stop = next_stop();
    ck_assert(stop.cut_call);
    scene->handler_may_return = true;
    kill(scene->child, SIGUSR1);
    ms_tracer_resume(scene->tracer, &stop);
    return unused;
}

/* The handler blocks SIGWINCH, which so stops the thread just as the handler returns. */
static bool stop_at_the_return_of_a_handler(void *unused)
{
    struct ms_stop stop;
    if (scene->is_seized_first)
        keep_child();
    kill(scene->child, SIGUSR1);
    if (scene->is_seized_first) {
        stop = next_stop();
        ms_tracer_resume(scene->tracer, &stop);
    }
    while (!scene->is_in_handler)
        ms_sleep(MS_MILLISECOND);
    keep_child();
    kill(scene->child, SIGWINCH);
    scene->handler_may_return = true;
    stop = next_stop();
    ck_assert(stop.got_ignored_signal);
    ck_assert(!stop.cut_call);
    ms_tracer_dismiss(scene->tracer, scene->child, MS_KEEPER_FAULTS);
    ms_tracer_resume(scene->tracer, &stop);
    return unused;
}

static void assert_wait_is_interrupted(bool (*shift)(void *), struct scene choices)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    scene = mmap(NULL, sizeof(*scene), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANON, -1, 0);
    *scene = choices;
    pid_t child = fork();
    if (!child)
        wait_for_signal();
    for (struct ms_status status = {0}; status.state != 'S'; ms_sleep(MS_MILLISECOND))
        ck_assert_int_eq(ms_status_read(child, &status), 0);

    struct ms_error err;
    int status;
    scene->child = child;
    scene->tracer = ms_tracer_create(NULL);
    ck_assert_int_eq(ms_tracer_run_shift(scene->tracer, shift, NULL, &err), 0);
    ms_tracer_destroy(scene->tracer);
    ck_assert_int_eq(waitpid(child, &status, 0), child);
    ck_assert_int_eq(status, 0);
}

START_TEST(a_signal_during_a_stop_ends_the_restarted_wait)
{
    assert_wait_is_interrupted(signal_during_a_stop, (struct scene){0});
}
END_TEST

START_TEST(a_wait_that_a_handler_has_ended_is_not_restarted)
{
    for (int i = 0; i < 4; i++)
        assert_wait_is_interrupted(
            stop_at_the_return_of_a_handler,
            (struct scene){.has_alternate_stack = i & 1, .is_seized_first = i & 2});
}
END_TEST

Suite *handlers_suite(void)
{
    return SUITE_OF("handlers", a_signal_during_a_stop_ends_the_restarted_wait,
                    a_wait_that_a_handler_has_ended_is_not_restarted);
}
