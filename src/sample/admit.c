#include "memspy/sample/admit.h"

#include <time.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/target/access.h"
#include "memspy/target/process_tree.h"

/*
 * How long to wait for an interpreter that is loaded but not yet running, and how often to check.
 */
#define START_UP_TIME (2 * MS_SECOND)
#define START_UP_POLL (5 * MS_MILLISECOND)
/* How long to wait for Python in a young process, which may be a launcher about to call exec. */
#define LAUNCH_TIME (500 * MS_MILLISECOND)
/* A process counts as young up to this age. */
#define YOUNG_SECONDS 2
/* The most descendants to search for a Python that the error message can suggest. */
#define CHILDREN_TRIED_MAX 64

bool ms_runs_python(pid_t pid)
{
    struct ms_sampled_process *sampled;
    struct ms_error ignored;
    if (ms_sampled_process_open(pid, false, &sampled, &ignored) < 0)
        return false;
    bool found = ms_sampled_process_find_python(sampled);
    ms_sampled_process_close(sampled);
    return found;
}

static int explain_not_python(const struct ms_sampled_process *sampled,
                              const struct ms_sampling *options, struct ms_error *err)
{
    pid_t pid = sampled->process.pid;
    struct ms_status status = {0};
    ms_status_read(pid, &status);

    ms_pid_list descendants = {0};
    ms_process_list_descendants(pid, &descendants);
    pid_t python = 0;
    for (size_t i = 0; i < MS_MIN(descendants.count, CHILDREN_TRIED_MAX) && !python; i++)
        python = descendants.items[i] != getpid() && ms_runs_python(descendants.items[i])
                     ? descendants.items[i]
                     : 0;
    ms_vec_free(&descendants);

    if (python)
        return ms_fail(err, MS_ERR_NOT_PYTHON,
                       "process %d (%s) is not Python, but its child %d is: use that id%s", pid,
                       status.name, python,
                       options->is_for_one_process ? "" : ", or --subprocesses");
    return ms_fail(err, MS_ERR_NOT_PYTHON,
                   "process %d (%s) is not Python: no 64-bit CPython is loaded in it; `memspy ps` "
                   "lists those that are",
                   pid, status.name);
}

static bool wait_for_python(struct ms_sampled_process *sampled)
{
    uint64_t start = ms_now();
    bool young = time(NULL) - ms_process_origin(&sampled->process).started <= YOUNG_SECONDS;
    while (!sampled->ended && !ms_sampled_process_find_python(sampled)) {
        enum ms_error_kind kind = sampled->no_python_reason.kind;
        uint64_t patience = kind == MS_ERR_NOT_RUNNING ? START_UP_TIME : young ? LAUNCH_TIME : 0;
        if (kind == MS_ERR_UNSUPPORTED || kind == MS_ERR_SHORTAGE || ms_now() - start >= patience)
            break;
        ms_sleep(START_UP_POLL);
        if (!ms_process_runs_same_program(&sampled->process))
            ms_sampled_process_follow_exec(sampled);
    }
    return sampled->has_python;
}

int ms_admit(struct ms_sampled_process *sampled, const struct ms_sampling *options,
             struct ms_error *err)
{
    pid_t pid = sampled->process.pid;
    if (options->subprocesses && !ms_sampled_process_find_python(sampled) &&
        sampled->no_python_reason.kind != MS_ERR_UNSUPPORTED)
        return 0;
    if (!sampled->has_python && !wait_for_python(sampled)) {
        if (sampled->ended && sampled->no_python_reason.kind != MS_ERR_DENIED)
            return ms_fail(err, MS_ERR_GONE, "process %d has ended", pid);
        if (sampled->no_python_reason.kind == MS_ERR_NOT_PYTHON)
            return explain_not_python(sampled, options, err);
        return ms_fail(err, sampled->no_python_reason.kind, "process %d: %s", pid,
                       sampled->no_python_reason.text);
    }

    struct ms_status status;
    if (!options->nonblocking && ms_status_read(sampled->process.view, &status) == 0 &&
        status.tracer)
        return ms_explain_untraceable(sampled->process.view, err);
    return 0;
}
