#include "memspy/base/signals.h"

#include <signal.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"

static const int caught[] = {SIGINT, SIGTERM, SIGHUP, SIGTSTP, SIGWINCH};

static volatile sig_atomic_t quit_signal;
static volatile sig_atomic_t quit_from_keyboard;
static volatile sig_atomic_t suspend_wanted;
static volatile sig_atomic_t resized;

static void note_signal(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (number == SIGTSTP) {
        suspend_wanted = 1;
    } else if (number == SIGWINCH) {
        resized = 1;
    } else {
        quit_signal = number;
        quit_from_keyboard = number == SIGINT && info->si_code == SI_KERNEL;
    }
}

/* Without SA_RESTART, so that a write to a pipe that nobody reads can be interrupted. */
static const struct sigaction recording_action = {.sa_sigaction = note_signal,
                                                  .sa_flags = SA_SIGINFO};

static void set_actions(const struct sigaction *action)
{
    for (size_t i = 0; i < MS_COUNT(caught); i++) {
        /* SIGHUP stays ignored if it already is, as under nohup. */
        struct sigaction before;
        sigaction(caught[i], NULL, &before);
        if (caught[i] != SIGHUP || before.sa_handler != SIG_IGN)
            sigaction(caught[i], action, NULL);
    }
}

void ms_signals_catch(void)
{
    /*
     * The tracer takes SIGCHLD with sigtimedwait. SIGTTOU and SIGTTIN would suspend memspy while it
     * has a thread stopped.
     */
    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGCHLD);
    sigaddset(&blocked, SIGTTOU);
    sigaddset(&blocked, SIGTTIN);
    sigprocmask(SIG_BLOCK, &blocked, NULL);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGXFSZ, SIG_IGN);
    set_actions(&recording_action);
}

void ms_signals_restore(void)
{
    set_actions(&(struct sigaction){.sa_handler = SIG_DFL});
}

void ms_signals_restore_keyboard(void)
{
    signal(SIGINT, SIG_DFL);
    signal(SIGTSTP, SIG_DFL);
}

struct ms_signal_requests ms_signals_poll(struct pollfd *fds, nfds_t count, uint64_t timeout)
{
    sigset_t ours;
    sigset_t before;
    sigemptyset(&ours);
    for (size_t i = 0; i < MS_COUNT(caught); i++)
        sigaddset(&ours, caught[i]);
    sigprocmask(SIG_BLOCK, &ours, &before);

    struct timespec length = ms_timespec(quit_signal || suspend_wanted || resized ? 0 : timeout);
    ppoll(fds, count, &length, &before);
    struct ms_signal_requests requests = {.quit = quit_signal,
                                          .from_keyboard = quit_from_keyboard,
                                          .suspend = suspend_wanted,
                                          .resized = resized};
    resized = quit_signal = suspend_wanted = 0;
    sigprocmask(SIG_SETMASK, &before, NULL);
    return requests;
}

bool ms_signals_quit_is_pending(void)
{
    return quit_signal;
}

void ms_signals_suspend(void)
{
    signal(SIGTSTP, SIG_DFL);
    raise(SIGTSTP);
    sigaction(SIGTSTP, &recording_action, NULL);
}
