/* Whose a sample is. Labels are counted and never changed, so samples can outlive their threads. */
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
    pid_t inner_pid;
    pid_t parent; /* or the nearest ancestor that is watched and runs Python */
    time_t started;
    char *command;
    char python_version[24];
    bool free_threaded;
    struct ms_rootfs *root;
};

/* Replaced when a name changes. */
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

uint64_t ms_label_serial(void);

struct ms_process_label *ms_process_label_share(struct ms_process_label *label);
void ms_process_label_release(struct ms_process_label *label);

/* A copy of @model under @name, which may be NULL. */
struct ms_thread_label *ms_thread_label_create(const struct ms_thread_label *model,
                                               const char *name);
struct ms_thread_label *ms_thread_label_share(struct ms_thread_label *label);
void ms_thread_label_release(struct ms_thread_label *label);
