#include "memspy/profile/dump.h"

#include "memspy/base/alloc.h"

/* Deeper processes go directly under the top, so that no walk of the tree can run out of stack. */
#define DEPTH_MAX 100

static int main_thread_first(const void *left, const void *right, void *main)
{
    pid_t a = ((const struct ms_dumped_thread *)left)->thread.tid;
    pid_t b = ((const struct ms_dumped_thread *)right)->thread.tid;
    return MS_COMPARE(b == *(pid_t *)main, a == *(pid_t *)main) ?: MS_COMPARE(a, b);
}

static int by_pid(const void *left, const void *right)
{
    return MS_COMPARE(((const struct ms_dump *)left)->process.pid,
                      ((const struct ms_dump *)right)->process.pid);
}

/* Moves a dump out of the list, and sorts its threads. A NULL profile marks it as placed. */
static struct ms_dump take(struct ms_dump *dump)
{
    struct ms_dump taken = *dump;
    dump->profile = NULL;
    if (taken.threads.count)
        qsort_r(taken.threads.items, taken.threads.count, sizeof(*taken.threads.items),
                main_thread_first, &taken.process.pid);
    return taken;
}

static bool is_unplaced(const ms_dumps *dumps, pid_t pid)
{
    ms_vec_each(dump, dumps) {
        if (dump->profile && dump->process.pid == pid)
            return true;
    }
    return false;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_MAX */
static void add_child(struct ms_dump *parent, struct ms_dump *child, ms_dumps *dumps, int depth)
{
    struct ms_dump taken = take(child);
    ms_vec_each(dump, dumps) {
        if (dump->profile && dump->process.parent == taken.process.pid && depth < DEPTH_MAX)
            add_child(&taken, dump, dumps, depth + 1);
    }
    ms_vec_push(&parent->children, taken);
}

struct ms_dump ms_dump_tree(ms_dumps *dumps, pid_t top)
{
    struct ms_dump tree = {.profile = dumps->items->profile,
                           .process = {.pid = top, .inner_pid = top}};
    ms_vec_sort(dumps, by_pid);
    ms_vec_each(dump, dumps) {
        if (dump->process.pid == top)
            tree = take(dump);
    }
    for (int pass = 0; pass < 2; pass++) {
        ms_vec_each(dump, dumps) {
            if (dump->profile && (pass || !is_unplaced(dumps, dump->process.parent)))
                add_child(&tree, dump, dumps, 1);
        }
    }
    ms_vec_free(dumps);
    return tree;
}

/* NOLINTNEXTLINE(misc-no-recursion): bounded by DEPTH_MAX */
void ms_dump_free(struct ms_dump *dump)
{
    ms_vec_each(child, &dump->children)
        ms_dump_free(child);
    ms_vec_free(&dump->children);
    ms_vec_free(&dump->threads);
    ms_vec_free(&dump->task_stacks);
}
