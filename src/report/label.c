#include "memspy/report/label.h"

#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/text.h"

/* Escapes @text, which it frees. */
static char *finish(char *text, const char *also)
{
    ms_autofree char *raw = text;
    return ms_escape(raw, also);
}

static char *compose(const struct ms_frame *frame, const char *place, int line, const char *also)
{
    if (!place)
        return ms_escape(frame->function, also);
    return finish(line ? ms_format("%s (%s:%d)", frame->function, place, line)
                       : ms_format("%s (%s)", frame->function, place),
                  also);
}

char *ms_frame_label(const struct ms_frame *frame)
{
    const char *place = frame->line ? frame->file : frame->module ?: frame->file;
    return compose(frame, place, frame->line, ";");
}

/*
 * Returns the path from its package on, if it is in an installed one. Otherwise it is the file name
 * with its folder, which tells one __init__.py from another.
 */
static const char *short_path(const char *path)
{
    const char *package = NULL;
    for (const char *at = path; (at = strstr(at, "-packages/")); at++)
        package = at + strlen("-packages/");
    const char *standard = package ? NULL : strstr(path, "/python3.");
    if (standard && (standard = strchr(standard + 1, '/')))
        package = standard + 1;
    if (package && strchr(package, '/'))
        return package;
    const char *name = ms_basename(path);
    const char *slash = name > path ? memrchr(path, '/', (size_t)(name - path) - 1) : NULL;
    return slash ? slash + 1 : path;
}

char *ms_short_label(const struct ms_frame *frame, bool with_line)
{
    int line = with_line ? frame->line : 0;
    bool by_file = frame->file && (line || !frame->module);
    return compose(frame, by_file ? short_path(frame->file) : frame->module, line, "");
}

static char *task_text(const char *kind, pid_t id, pid_t inner_id, const char *name)
{
    return finish(inner_id == id ? ms_format("%s %d (%s)", kind, id, name)
                                 : ms_format("%s %d/%d (%s)", kind, id, inner_id, name),
                  ";");
}

char *ms_thread_text(const struct ms_thread *thread)
{
    if (thread->tid >= MS_FIRST_TASK_ID && thread->name)
        return finish(ms_format("%s %s", thread->kernel_name, thread->name), ";");
    return task_text("thread", thread->tid, thread->inner_tid, thread->name ?: thread->kernel_name);
}

char *ms_process_text(const struct ms_profiled_process *process)
{
    return task_text("process", process->pid, process->inner_pid, process->command);
}

char *ms_profile_title(const struct ms_profile *profile)
{
    if (!profile->processes.count)
        return ms_strdup("No Python seen");
    /* After exec, show the process's latest program. */
    const struct ms_profiled_process *process = profile->processes.items;
    struct ms_map pids = {0};
    ms_vec_each(each, &profile->processes) {
        process = each->pid == process->pid ? each : process;
        ms_map_put(&pids, (uint64_t)each->pid);
    }
    size_t others = pids.count - 1;
    ms_map_free(&pids);
    ms_autofree char *inner = process->inner_pid != process->pid
                                  ? ms_format(" (%d in its namespace)", process->inner_pid)
                                  : ms_strdup("");

    ms_autofree char *more = others ? ms_format(" and %zu more", others) : ms_strdup("");
    return finish(ms_format("Process %d%s%s, Python %s%s: %s", process->pid, inner, more,
                            process->python_version, process->free_threaded ? " free-threaded" : "",
                            process->command),
                  "");
}
