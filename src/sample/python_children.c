#include "memspy/sample/python_children.h"

#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/fd_limit.h"
#include "memspy/target/process_tree.h"

/* The least time from the first search to the second, and between later ones. */
#define FIRST_INTERVAL (100 * MS_MILLISECOND)
#define SEARCH_INTERVAL MS_SECOND
/* The intervals grow so that searching takes at most one part in this many of the time. */
#define SEARCH_SHARE 500
/* The most descendants that one search lists, and that it opens. */
#define LISTED_MAX 256
#define OPENED_MAX 8
/* Only so many threads, the oldest, are asked for their children. */
#define THREADS_MAX 256
/* A child of vfork looks like Python until it calls exec, so a child must be seen this often. */
#define SIGHTINGS 2

static void list_children(const struct ms_process *process, ms_pid_list *ret)
{
    ms_pid_list threads = {0};
    ms_process_list_threads(process, &threads);
    threads.count = MS_MIN(threads.count, THREADS_MAX);
    ms_vec_each(tid, &threads)
        ms_process_list_children(process, *tid, ret);
    ms_vec_free(&threads);
}

/* Returns whether @pid runs Python. If it does not, as a shell, its children are added to @pids. */
static bool runs_python(pid_t pid, ms_pid_list *pids)
{
    struct ms_sampled_process *child;
    struct ms_error ignored;
    if (pid == getpid() || !ms_fd_has_room() ||
        ms_sampled_process_open(pid, false, &child, &ignored) < 0)
        return false;
    bool has_python = ms_sampled_process_find_python(child);
    if (!has_python)
        list_children(&child->process, pids);
    ms_sampled_process_close(child);
    return has_python;
}

void ms_python_children_search(struct ms_python_children *children,
                               const struct ms_sampled_process *parent, uint64_t now)
{
    if (children->is_found || now < children->next_search)
        return;
    uint64_t cpu_time = ms_own_cpu_time();
    struct ms_map seen = {0};
    ms_pid_list pids = {0};
    list_children(&parent->process, &pids);
    size_t own = pids.count;
    for (size_t i = 0, opened = 0; i < MS_MIN(pids.count, LISTED_MAX) && !children->is_found; i++) {
        uint64_t key = (uint64_t)pids.items[i];
        const struct ms_map_entry *before = ms_map_find(&children->seen, key);
        uint64_t sightings = i >= own ? SIGHTINGS : before ? before->number + 1 : 1;
        bool is_put_off = sightings == SIGHTINGS && opened++ >= OPENED_MAX;
        ms_map_put(&seen, key)->number = sightings - is_put_off;
        if (sightings == SIGHTINGS && !is_put_off)
            children->is_found = runs_python(pids.items[i], &pids);
    }
    ms_vec_free(&pids);
    ms_map_free(&children->seen);
    children->seen = seen;
    uint64_t interval = children->searches++ ? SEARCH_INTERVAL : FIRST_INTERVAL;
    children->next_search = now + MS_MAX(interval, (ms_own_cpu_time() - cpu_time) * SEARCH_SHARE);
}
