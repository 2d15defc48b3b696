/*
 * The result of `memspy dump`: what every thread of a process, and of its descendants, was doing at
 * one time. The dump reports in report/ print it.
 */
#pragma once

#include "memspy/dump/findings.h"
#include "memspy/profile/profile.h"

struct ms_dumped_thread {
    struct ms_thread thread;
    unsigned state; /* of enum ms_thread_state */
    uint32_t stack;
    const char *problem; /* why there is no stack, or NULL */
    const struct ms_explained_thread *explained;
};

struct ms_dump {
    const struct ms_profile *profile;   /* holds the stacks and the strings */
    struct ms_profiled_process process; /* with no command if it is not Python */
    uint32_t index;                     /* of that process in the profile */
    MS_VEC(struct ms_dumped_thread) threads;
    size_t hidden_threads;                    /* left out because they run no Python */
    const struct ms_explanation *explanation; /* NULL if it is not Python */
    ms_ids task_stacks;
    MS_VEC(struct ms_dump) children;
};

typedef MS_VEC(struct ms_dump) ms_dumps;

/*
 * Returns a tree of @dumps, each under its parent process or else under @top. Takes over @dumps,
 * which must not be empty.
 */
struct ms_dump ms_dump_tree(ms_dumps *dumps, pid_t top);
void ms_dump_free(struct ms_dump *dump);
