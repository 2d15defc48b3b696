#include "memspy/target/process_tree.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "memspy/base/file.h"
#include "memspy/target/status.h"

/* Bounds for a tree that is huge or changes during the walk: in processes, bytes and levels. */
#define DESCENDANTS_MAX 4096
#define CHILDREN_TEXT_MAX ((size_t)1 << 20)
#define GENERATIONS_MAX 1024

bool ms_process_list_children(const struct ms_process *process, pid_t tid, ms_pid_list *ret)
{
    struct ms_task_path path = ms_process_task_path(process, tid, "children");
    ms_autofree char *text = ms_read_file(process->tasks, path.text, CHILDREN_TEXT_MAX, NULL);
    if (!text)
        return errno != ENOENT || access("/proc/thread-self/children", F_OK) == 0;
    char *rest = text;
    for (pid_t child; (child = (pid_t)strtol(rest, &rest, 10)) > 0;)
        ms_vec_push(ret, child);
    return true;
}

bool ms_thread_gets_process_signals(pid_t pid, pid_t tid)
{
    if (tid == pid)
        return true;
    ms_autofree char *path = ms_format("/proc/%d/task/%d/children", pid, tid);
    ms_autofree char *children = ms_read_file(AT_FDCWD, path, MS_PAGE_SIZE, NULL);
    return !children || *children;
}

void ms_process_list_descendants(pid_t pid, ms_pid_list *ret)
{
    ms_pid_list all = {0};
    ms_pid_list parents = {0};
    ms_list_ids(AT_FDCWD, "/proc", &all);
    ms_vec_each(id, &all) {
        struct ms_status status;
        ms_vec_push(&parents, ms_status_read(*id, &status) == 0 ? status.parent : 0);
    }
    for (size_t next = ret->count;; pid = ret->items[next++]) {
        for (size_t i = 0; i < parents.count && ret->count < DESCENDANTS_MAX; i++) {
            if (parents.items[i] == pid)
                ms_vec_push(ret, all.items[i]);
        }
        if (next == ret->count)
            break;
    }
    ms_vec_free(&all);
    ms_vec_free(&parents);
}

bool ms_descends_from(pid_t pid, pid_t ancestor)
{
    struct ms_status status;
    for (int i = 0; i < GENERATIONS_MAX && ms_status_read(pid, &status) == 0; i++) {
        pid = status.parent;
        if (pid == ancestor)
            return true;
    }
    return false;
}
