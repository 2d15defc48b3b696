/*
 * Labels identify the process and the thread of a sample. The sampler and dump/ create them, and
 * the recorder reads them. They are reference-counted and immutable, so samples can outlive their
 * threads.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

struct ms_rootfs;

/* One Python program. A process that calls exec gets a new label. */
struct ms_process_label {
    atomic_uint references;
    uint64_t serial; /* unlike ids, never reused */
    pid_t pid;
    pid_t inner_pid; /* in the process's own PID namespace */
    pid_t parent;    /* the nearest sampled ancestor that runs Python, else the real parent */
    time_t started;
    char *command;
    char python_version[24];
    bool free_threaded;
    struct ms_rootfs *root;
};

/* One thread. It gets a new label, with the same serial, when its name changes. */
struct ms_thread_label {
    atomic_uint references;
    uint64_t serial;
    struct ms_process_label *process;
    pid_t tid;
    pid_t inner_tid;
    char *name; /* Python's, or NULL */
    char kernel_name[32];
    char kernel_state;
};

/* Whether a state, as ps shows it, is a stop by a signal or by a debugger. */
static inline bool ms_is_stopped_state(char state)
{
    return state == 'T' || state == 't';
}

uint64_t ms_label_serial(void);

struct ms_process_label *ms_process_label_share(struct ms_process_label *label);
void ms_process_label_release(struct ms_process_label *label);

/* Returns a copy of @model with @name, which may be NULL. */
struct ms_thread_label *ms_thread_label_create(const struct ms_thread_label *model,
                                               const char *name);
struct ms_thread_label *ms_thread_label_share(struct ms_thread_label *label);
void ms_thread_label_release(struct ms_thread_label *label);
