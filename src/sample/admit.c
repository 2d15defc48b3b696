#include "memspy/sample/admit.h"

#include <time.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/target/access.h"
#include "memspy/target/process_tree.h"

#define START_UP_TIME (2 * MS_SECOND)
#define START_UP_POLL (5 * MS_MILLISECOND)
/* A process this young may be a launcher on its way to exec. */
#define LAUNCH_TIME (500 * MS_MILLISECOND)
#define YOUNG_SECONDS 2
#define CHILDREN_TRIED_MAX 64

static bool runs_python(pid_t pid)
{
    struct ms_subject *subject;
    struct ms_error ignored;
    if (ms_subject_open(pid, false, &subject, &ignored) < 0)
        return false;
    bool found = ms_subject_find_python(subject);
    ms_subject_close(subject);
    return found;
}

static int explain_not_python(const struct ms_subject *subject, const struct ms_sampling *options,
                              struct ms_error *err)
{
    pid_t pid = subject->process.pid;
    struct ms_status status = {0};
    ms_status_read(pid, &status);

    ms_pid_list descendants = {0};
    ms_process_list_descendants(pid, &descendants);
    pid_t python = 0;
    for (size_t i = 0; i < MS_MIN(descendants.count, CHILDREN_TRIED_MAX) && !python; i++)
        python = descendants.items[i] != getpid() && runs_python(descendants.items[i])
                     ? descendants.items[i]
                     : 0;
    ms_vec_free(&descendants);

    if (python)
        return ms_fail(err, MS_ERR_NOT_PYTHON,
                       "process %d (%s) is not Python, but its child %d is: use that id%s", pid,
                       status.name, python,
                       options->is_for_one_process ? "" : ", or --subprocesses");
    return ms_fail(err, MS_ERR_NOT_PYTHON,
                   "process %d (%s) is not Python: no 64-bit CPython is loaded in it; `pgrep -a "
                   "python` lists candidates",
                   pid, status.name);
}

static bool wait_for_python(struct ms_subject *subject)
{
    uint64_t start = ms_now();
    bool young = time(NULL) - ms_process_origin(&subject->process).started <= YOUNG_SECONDS;
    while (!subject->ended && !ms_subject_find_python(subject)) {
        enum ms_error_kind kind = subject->absence.kind;
        uint64_t patience = kind == MS_ERR_NOT_RUNNING ? START_UP_TIME : young ? LAUNCH_TIME : 0;
        if (kind == MS_ERR_UNSUPPORTED || kind == MS_ERR_SHORTAGE || ms_now() - start >= patience)
            break;
        ms_sleep(START_UP_POLL);
        if (!ms_process_runs_same_program(&subject->process))
            ms_subject_follow_exec(subject);
    }
    return subject->has_python;
}

int ms_admit(struct ms_subject *subject, const struct ms_sampling *options, struct ms_error *err)
{
    pid_t pid = subject->process.pid;
    if (options->subprocesses && !ms_subject_find_python(subject) &&
        subject->absence.kind != MS_ERR_UNSUPPORTED)
        return 0;
    if (!subject->has_python && !wait_for_python(subject)) {
        if (subject->ended && subject->absence.kind != MS_ERR_DENIED)
            return ms_fail(err, MS_ERR_GONE, "process %d has ended", pid);
        if (subject->absence.kind == MS_ERR_NOT_PYTHON)
            return explain_not_python(subject, options, err);
        return ms_fail(err, subject->absence.kind, "process %d: %s", pid, subject->absence.text);
    }

    struct ms_status status;
    if (!options->nonblocking && ms_status_read(subject->process.view, &status) == 0 &&
        status.tracer)
        return ms_explain_untraceable(subject->process.view, err);
    return 0;
}
