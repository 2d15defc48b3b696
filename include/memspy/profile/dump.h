/* What every thread of a process was doing at one time. */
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
    uint32_t index;                     /* of that in the profile */
    MS_VEC(struct ms_dumped_thread) threads;
    size_t hidden_threads;                    /* that run no Python */
    const struct ms_explanation *explanation; /* NULL if it is not Python */
    ms_ids task_stacks;
    MS_VEC(struct ms_dump) children;
};

typedef MS_VEC(struct ms_dump) ms_dumps;

/* Takes over @dumps, of which there is at least one, and hangs each under its parent or @top. */
struct ms_dump ms_dump_tree(ms_dumps *dumps, pid_t top);
void ms_dump_free(struct ms_dump *dump);
