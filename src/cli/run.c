/* `memspy run`, called by main.c: starts a command, records it, and passes on its exit status. */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/fd_limit.h"
#include "memspy/base/messages.h"
#include "memspy/cli/commands.h"
#include "memspy/cli/record.h"
#include "memspy/cli/run_script.h"

/* The exit statuses that a shell uses. */
#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNALLED 128

/* How often to check whether the command has ended, once recording is over. */
#define CHILD_POLL (10 * MS_MILLISECOND)
/* A signal sent to a whole group reaches the command too, which then needs a moment to end. */
#define GRACE_TIME MS_SECOND

/* Returns the child once it runs @program, with the signal settings and limits that memspy got. */
static pid_t launch(char **program)
{
    int report[2];
    if (pipe2(report, O_CLOEXEC) < 0)
        return -1;
    /* Were SIGCHLD ignored, the kernel would throw the command's status away. */
    sighandler_t inherited = signal(SIGCHLD, SIG_DFL);
    pid_t child = fork();
    if (child == 0) {
        signal(SIGCHLD, inherited);
        ms_fd_limit_restore();
        execvp(program[0], program);
        _exit(write(report[1], &errno, sizeof(errno)) > 0 ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
    }
    int failure = errno;
    close(report[1]);
    if (child > 0 && read(report[0], &failure, sizeof(failure)) > 0) {
        waitpid(child, NULL, 0);
        child = -1;
    }
    close(report[0]);
    errno = failure;
    return child;
}

/*
 * Waits for the command and returns its exit status. memspy never signals its target, so when told
 * to quit it leaves a command that does not end by itself running.
 */
static int await_command(pid_t child, struct ms_signal_requests requests)
{
    uint64_t deadline = MS_NEVER;
    for (bool waited = false;; waited = true) {
        if (requests.quit && !requests.from_keyboard)
            deadline = MS_MIN(deadline, ms_now() + GRACE_TIME);
        if (requests.suspend)
            ms_signals_suspend();
        requests = ms_signals_poll(NULL, 0, waited ? CHILD_POLL : 0);

        int status;
        pid_t ended = waitpid(child, &status, WNOHANG);
        if (ended < 0)
            return MS_EXIT_FAILED;
        if (ended)
            return WIFEXITED(status) ? WEXITSTATUS(status) : EXIT_SIGNALLED + WTERMSIG(status);
        if (ms_now() >= deadline) {
            ms_say("The command is still running, as process %d.", child);
            return MS_EXIT_DONE;
        }
    }
}

/* Returns @program, after @interpreter if there is one. The caller frees the array. */
static char **command_line(char *interpreter, char **program)
{
    MS_VEC(char *) words = {0};
    if (interpreter)
        ms_vec_push(&words, interpreter);
    do
        ms_vec_push(&words, *program);
    while (*program++);
    return words.items;
}

int ms_command_run(const struct ms_options *options)
{
    struct ms_error err;
    if (ms_record_check(options, &err) < 0)
        return ms_print_error(&err);
    ms_autofree char *interpreter = ms_interpreter_for(options->program[0]);
    ms_autofree char **command = command_line(interpreter, options->program);
    pid_t child = launch(command);
    if (child < 0) {
        int status = errno == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
        ms_say("memspy: cannot run %s: %s", command[0], strerror(errno));
        return status;
    }

    struct ms_session session;
    int own_status = ms_record(&session, options, child);
    struct ms_signal_requests requests = session.requests;
    if (own_status == MS_EXIT_DONE && !session.events.targets_ended && !requests.quit)
        ms_say("Waiting for the command to end.");
    ms_session_close(&session);
    return await_command(child, requests) ?: own_status;
}
