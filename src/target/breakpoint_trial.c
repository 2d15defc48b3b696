#include "memspy/target/breakpoint_trial.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/base/shortage.h"
#include "memspy/target/perf_event.h"

/* How long the child waits for the signal, which follows the hit at once if it comes at all. */
#define SIGNAL_TIMEOUT (200 * MS_MILLISECOND)

static volatile uint64_t watched_word;

/*
 * The child: reports that it is ready, waits until its breakpoint is set, hits it, and reports
 * again if the signal arrives.
 */
static _Noreturn void run_child(int channel, uid_t uid)
{
    char byte = 0;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGURG);
    sigprocmask(SIG_BLOCK, &signals, NULL);
    if ((uid != getuid() && syscall(SYS_setresuid, uid, uid, uid) < 0) ||
        write(channel, &byte, 1) != 1 || read(channel, &byte, 1) != 1)
        _exit(1);
    watched_word = 1;
    struct timespec timeout = ms_timespec(SIGNAL_TIMEOUT);
    _exit(sigtimedwait(&signals, NULL, &timeout) != SIGURG || write(channel, &byte, 1) != 1);
}

static bool receive_byte(int channel)
{
    char byte;
    ssize_t got;
    while ((got = read(channel, &byte, 1)) < 0 && errno == EINTR)
        continue;
    return got == 1;
}

static int try_on(pid_t child, int channel, struct ms_error *err)
{
    struct ms_perf_event event;
    if (!receive_byte(channel))
        return ms_fail(err, MS_ERR_DENIED,
                       "they work only for the process's own user, and for a root that may change "
                       "its user; use sudo");
    if (ms_perf_event_open_breakpoint(&event, child, SIGURG, err) < 0)
        return -1;
    ms_perf_event_set(&event, (struct ms_breakpoint){.trigger = MS_ON_WRITE,
                                                     .address = (uintptr_t)&watched_word});
    bool was_signalled = send(channel, "", 1, MSG_NOSIGNAL) == 1 && receive_byte(channel);
    bool was_hit = ms_perf_event_take_count(&event).hits;
    ms_perf_event_close(&event);
    if (was_signalled)
        return 0;
    return ms_fail(err, MS_ERR_DENIED, "%s",
                   was_hit
                       ? "the kernel drops their signals; a security module such as SELinux "
                         "may forbid them"
                       : "a trial breakpoint was never hit; this virtual machine may have none");
}

int ms_breakpoint_trial(uid_t uid, struct ms_error *err)
{
    int channel[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) < 0)
        return ms_shortage_explain(errno, err);
    pid_t child = fork();
    if (child == 0) {
        close(channel[0]);
        run_child(channel[1], uid);
    }
    ms_close_at(&channel[1]);
    int result = child < 0 ? ms_shortage_explain(ENOMEM, err) : try_on(child, channel[0], err);
    close(channel[0]);
    while (child > 0 && waitpid(child, NULL, 0) < 0 && errno == EINTR)
        continue;
    return result;
}
