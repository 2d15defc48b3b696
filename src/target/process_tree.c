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

static bool lists_children(void)
{
    return access("/proc/thread-self/children", F_OK) == 0;
}

static bool add_listed(int dir, const char *path, ms_pid_list *ret)
{
    ms_autofree char *text = ms_read_file(dir, path, CHILDREN_TEXT_MAX, NULL);
    char *rest = text;
    for (pid_t child; text && (child = (pid_t)strtol(rest, &rest, 10)) > 0;)
        ms_vec_push(ret, child);
    return text != NULL;
}

bool ms_process_list_children(const struct ms_process *process, pid_t tid, ms_pid_list *ret)
{
    return add_listed(process->tasks, ms_process_task_path(process, tid, "children").text, ret) ||
           errno != ENOENT || lists_children();
}

bool ms_thread_gets_process_signals(pid_t pid, pid_t tid)
{
    if (tid == pid)
        return true;
    ms_autofree char *path = ms_format("/proc/%d/task/%d/children", pid, tid);
    ms_autofree char *children = ms_read_file(AT_FDCWD, path, MS_PAGE_SIZE, NULL);
    return !children || *children;
}

/* For a kernel that does not list children: looks at every process there is. */
static void search_descendants(pid_t pid, ms_pid_list *ret)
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

static void add_children(pid_t pid, ms_pid_list *ret)
{
    ms_autofree char *tasks = ms_format("/proc/%d/task", pid);
    ms_pid_list threads = {0};
    ms_list_ids(AT_FDCWD, tasks, &threads);
    ms_vec_each(tid, &threads) {
        ms_autofree char *path = ms_format("%s/%d/children", tasks, *tid);
        add_listed(AT_FDCWD, path, ret);
    }
    ret->count = MS_MIN(ret->count, DESCENDANTS_MAX);
    ms_vec_free(&threads);
}

void ms_process_list_descendants(pid_t pid, ms_pid_list *ret)
{
    if (!lists_children()) {
        search_descendants(pid, ret);
        return;
    }
    size_t next = ret->count;
    for (add_children(pid, ret); next < ret->count; next++)
        add_children(ret->items[next], ret);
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
