#include "memspy/daemon/detach.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

/* The log is emptied beyond this many bytes, since the ring's limit does not cover it. */
#define LOG_SIZE_MAX (64 << 10)

static _Noreturn void await_start(int pipe_end, pid_t daemon)
{
    int status = 0;
    if (read(pipe_end, &(char){0}, 1) > 0)
        _exit(0);
    waitpid(daemon, &status, 0);
    _exit(WIFEXITED(status) ? WEXITSTATUS(status) : 1);
}

int ms_detach(struct ms_error *err)
{
    int ends[2];
    /* Whoever reads an inherited pipe would otherwise wait until the daemon ends. */
    closefrom(STDERR_FILENO + 1);
    /* The number of a closed standard stream would go to one of the daemon's own files. */
    for (int fd = 0; fd >= 0 && fd <= STDERR_FILENO;) {
        fd = open("/dev/null", O_RDWR);
        if (fd > STDERR_FILENO)
            close(fd);
    }
    signal(SIGCHLD, SIG_DFL);
    pid_t daemon = pipe2(ends, O_CLOEXEC) < 0 ? -1 : fork();
    if (daemon < 0)
        return ms_fail(err, MS_ERR_SYSTEM, "cannot start a daemon: %s", strerror(errno));
    close(ends[daemon ? 1 : 0]);
    if (daemon)
        await_start(ends[0], daemon);
    setsid();
    return ends[1];
}

/*
 * Opens only a regular, unshared file of this user, since others may be able to write the folder.
 */
static int open_log(void)
{
    struct stat info;
    int fd = open(MS_LOG_NAME, O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_NONBLOCK, 0600);
    if (fd >= 0 && (fstat(fd, &info) < 0 || !S_ISREG(info.st_mode) || info.st_uid != geteuid() ||
                    info.st_nlink != 1))
        ms_close_at(&fd);
    return fd;
}

void ms_detach_finish(int starter)
{
    ms_autoclose int nothing = open("/dev/null", O_RDWR);
    ms_autoclose int log = open_log();
    fflush(stdout);
    dup2(nothing, STDIN_FILENO);
    dup2(nothing, STDOUT_FILENO);
    dup2(log < 0 ? nothing : log, STDERR_FILENO);
    if (write(starter, "", 1) < 0)
        fputs("The command that started the daemon has gone.\n", stderr);
    close(starter);
}

void ms_detach_trim_log(void)
{
    struct stat info;
    if (fstat(STDERR_FILENO, &info) == 0 && S_ISREG(info.st_mode) && info.st_size > LOG_SIZE_MAX &&
        ftruncate(STDERR_FILENO, 0) == 0)
        fputs("Earlier messages were dropped.\n", stderr);
}
