#include "memspy/top/keeper.h"

#include <curses.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include "memspy/base/alloc.h"

/* Included last, since it defines common words as macros. */
#include <term.h>

/* How long a dying memspy waits for the keeper. Short, as a target's thread may be stopped. */
#define RESTORE_TIMEOUT_MILLISECONDS 100

static const int fatal[] = {SIGQUIT, SIGILL,  SIGTRAP, SIGABRT, SIGBUS,  SIGFPE,
                            SIGUSR1, SIGSEGV, SIGUSR2, SIGALRM, SIGXCPU, SIGSYS};

static struct {
    pid_t pid;
    int socket_fd;
    bool watches;
    struct sigaction before[NSIG];
} keeper = {.socket_fd = -1};

static void restore_terminal(const struct termios *modes)
{
    static const char *const steps[] = {"sgr0", "op", "cnorm", "rmkx", "rmcup"};
    tcsetattr(STDOUT_FILENO, TCSANOW, modes);
    int ignored;
    if (setupterm(NULL, STDOUT_FILENO, &ignored) != OK)
        return;
    for (size_t i = 0; i < MS_COUNT(steps); i++) {
        if (tigetstr(steps[i]))
            putp(tigetstr(steps[i]));
    }
    fflush(stdout);
}

static _Noreturn void run_keeper(int socket_fd, const struct termios *modes)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    prctl(PR_SET_NAME, "tty-keeper");
    char taken = false;
    while (read(socket_fd, &taken, 1) > 0)
        continue;
    if (taken)
        restore_terminal(modes);
    _exit(0);
}

/* Waiting lets the keeper finish before the shell writes its prompt. */
static void die_after_keeper(int number)
{
    shutdown(keeper.socket_fd, SHUT_WR);
    poll(&(struct pollfd){.fd = keeper.socket_fd, .events = POLLIN}, 1,
         RESTORE_TIMEOUT_MILLISECONDS);
    sigaction(number, &keeper.before[number], NULL);
    raise(number);
}

void ms_keeper_start(void)
{
    struct termios modes;
    int ends[2];
    if (tcgetattr(STDOUT_FILENO, &modes) < 0 ||
        socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return;
    keeper.pid = fork();
    if (keeper.pid == 0) {
        close(ends[0]);
        run_keeper(ends[1], &modes);
    }
    close(ends[1]);
    keeper.socket_fd = ends[0];
    for (size_t i = 0; i < MS_COUNT(fatal); i++) {
        sigaction(fatal[i], NULL, &keeper.before[fatal[i]]);
        if (keeper.before[fatal[i]].sa_handler != SIG_IGN)
            signal(fatal[i], die_after_keeper);
    }
}

void ms_keeper_watch(bool taken)
{
    if (taken != keeper.watches)
        send(keeper.socket_fd, &(char){(char)taken}, 1, MSG_NOSIGNAL);
    keeper.watches = taken;
}

void ms_keeper_stop(void)
{
    if (keeper.socket_fd < 0)
        return;
    for (size_t i = 0; i < MS_COUNT(fatal); i++)
        sigaction(fatal[i], &keeper.before[fatal[i]], NULL);
    /* close() alone would not wake the keeper if a later child has inherited the socket. */
    shutdown(keeper.socket_fd, SHUT_WR);
    ms_close_at(&keeper.socket_fd);
    if (keeper.pid > 0)
        waitpid(keeper.pid, NULL, 0);
}
