#include "memspy/native/debuginfod.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/file.h"
#include "memspy/base/shortage.h"

#define CLIENT "debuginfod-find"
/* How often a lookup reports progress, and so how soon Ctrl-C ends it. */
#define PROGRESS_MILLISECONDS 100

/* The caller frees the result. */
static char *find_client(void)
{
    ms_autofree char *folders = ms_strdup(getenv("PATH") ?: "/usr/bin");
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));) {
        ms_autofree char *path = ms_format("%s/" CLIENT, folder);
        if (folder[0] == '/' && access(path, X_OK) == 0)
            return ms_steal(path);
    }
#ifdef MS_STATIC
    /* Under the client's name, the static build runs packaging/static_debuginfod.c. */
    return ms_strdup("/proc/self/exe");
#else
    return NULL;
#endif
}

int ms_debuginfod_check(struct ms_error *err)
{
    if (!*(getenv("DEBUGINFOD_URLS") ?: ""))
        return ms_fail(
            err, MS_ERR_SYSTEM,
            "--debuginfod needs a server in DEBUGINFOD_URLS, which sudo passes on only with "
            "--preserve-env=DEBUGINFOD_URLS");
    ms_autofree char *client = find_client();
    if (!client)
        return ms_fail(err, MS_ERR_SYSTEM,
                       "--debuginfod needs " CLIENT "; install the debuginfod package");
    return 0;
}

static pid_t start_client(const char *build_id, int output)
{
    ms_autofree char *client = find_client();
    pid_t child = client ? ms_note_if_short(fork()) : -1;
    if (child != 0)
        return child;
    /* What a server says must not reach the terminal, and the client must not outlive memspy. */
    int nowhere = open("/dev/null", O_RDWR | O_CLOEXEC);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (dup2(output, STDOUT_FILENO) >= 0 && dup2(nowhere, STDIN_FILENO) >= 0 &&
        dup2(nowhere, STDERR_FILENO) >= 0)
        execl(client, CLIENT, "debuginfo", build_id, NULL);
    _exit(EXIT_FAILURE);
}

/*
 * The client prints one short line as it ends, so the end of its output is all there is to wait
 * for.
 */
static enum ms_fetch_event await_client(struct ms_debuginfod *debuginfod, int output,
                                        const char *path)
{
    uint64_t deadline = ms_now() + debuginfod->time_left;
    for (struct pollfd end = {.fd = output}; poll(&end, 1, PROGRESS_MILLISECONDS) <= 0;) {
        debuginfod->time_left = ms_time_until(deadline);
        if (!debuginfod->time_left)
            return MS_FETCH_TIMED_OUT;
        if (!debuginfod->watch(debuginfod->context, MS_FETCH_WAITING, path)) {
            deadline = 0;
            break;
        }
    }
    debuginfod->time_left = deadline ? MS_MAX(ms_time_until(deadline), 1) : 0;
    return MS_FETCH_ENDED;
}

char *ms_debuginfod_fetch(struct ms_debuginfod *debuginfod, const char *build_id, const char *path)
{
    int ends[2];
    if (!debuginfod->time_left || !debuginfod->watch(debuginfod->context, MS_FETCH_STARTED, path) ||
        ms_note_if_short(pipe2(ends, O_CLOEXEC)) < 0)
        return NULL;
    ms_autoclose int output = ends[0];
    pid_t child = start_client(build_id, ends[1]);
    close(ends[1]);
    enum ms_fetch_event ending = await_client(debuginfod, output, path);
    if (child > 0) {
        kill(child, SIGKILL);
        while (waitpid(child, NULL, 0) < 0 && errno == EINTR)
            continue;
    }
    debuginfod->watch(debuginfod->context, ending, path);

    ms_autofree char *answer = ms_read_all(output, PATH_MAX, NULL);
    return answer && strchr(answer, '\n') ? ms_strndup(answer, strcspn(answer, "\n")) : NULL;
}
