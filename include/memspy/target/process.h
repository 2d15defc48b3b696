/*
 * A process: its memory, its threads and its files under /proc. Nothing here stops it. One that is
 * read from a core has no such files.
 */
#pragma once

#include <sys/types.h>

#include "memspy/base/vec.h"
#include "memspy/target/page_runs.h"
#include "memspy/target/reader.h"

struct ms_core;
struct ms_mapping;
struct ms_maps;
struct ms_rootfs;

struct ms_process_origin {
    time_t started;     /* or, for a core, a time after that */
    uint64_t stack_top; /* of the first thread; 0 if unknown */
};

/* Answers from a core what /proc answers for a live process. core.c implements these. */
struct ms_core_ops {
    size_t (*gather)(struct ms_core *core, const struct ms_span *spans, size_t count);
    const char *(*command)(const struct ms_core *core);
    struct ms_process_origin (*origin)(const struct ms_core *core);
    struct ms_rootfs *(*root)(const struct ms_core *core);
    void (*read_maps)(const struct ms_core *core, struct ms_maps *ret);
    void (*read_pages)(struct ms_core *core, struct ms_range wanted_whole, ms_page_runs *ret);
    /* The core's own descriptor for the file behind @code, or -1. */
    int (*file_of)(struct ms_core *core, const struct ms_mapping *code);
    void (*close)(struct ms_core *core);
};

struct ms_process {
    struct ms_reader reader;
    /*
     * For reading much. The kernel gives a process its own copy of each page that @reader touches,
     * if it shares that page since a fork. This is slower, and leaves them shared.
     */
    struct ms_reader gentle_reader;
    pid_t pid;
    pid_t view; /* a live thread to read through: the main one may end first */
    /*
     * /proc/PID/task, which a later process with this id cannot inherit. If no descriptor can be
     * spared for it, this is AT_FDCWD, and @start_time tells the two apart.
     */
    int tasks;
    uint64_t start_time;
    int address_space;    /* a file that reads empty once the program has been replaced */
    bool has_memory_file; /* which that file is, unless it is closed to us */
    /* A child of vfork has its parent's memory, which outlasts its own exec or end. */
    bool may_share_memory;
    struct ms_core *core; /* or NULL */
    const struct ms_core_ops *core_ops;
};

/* Replaces the contents of @ret with the entries of a folder of /proc that are numbers. */
void ms_list_ids(int dir, const char *path, ms_pid_list *ret);

/* @id may be any thread of the process. Fails with the cause and its remedy. */
int ms_process_open(struct ms_process *process, pid_t id, struct ms_error *err);
/* For ms_process_open_core. Takes over @core. */
void ms_process_init_core(struct ms_process *process, pid_t pid, struct ms_core *core,
                          const struct ms_core_ops *ops);
void ms_process_close(struct ms_process *process);

/* False once the process has ended or called exec. */
bool ms_process_runs_same_program(struct ms_process *process);
/* Moves on to the program that the process runs now. */
int ms_process_follow_exec(struct ms_process *process, struct ms_error *err);

/* Counts zombies too. Much cheaper than listing. */
size_t ms_process_thread_count(const struct ms_process *process);
/* Replaces the contents of @ret. */
void ms_process_list_threads(const struct ms_process *process, ms_pid_list *ret);

#define MS_BLOCKED_READ_TEXT                                                                    \
    "reading the target has been blocked for seconds; its memory may be on a file server or a " \
    "userfaultfd that does not answer"

/* A number that stays the same for as long as one read of any process's memory lasts; or 0. */
uint64_t ms_process_read_in_hand(void);

/* An address inside the C library's record of the thread, or 0. Its pthread_t is just below. */
uint64_t ms_pthread_hint(pid_t tid);

struct ms_task_path {
    char text[96];
};

/* The path of one thread's file @name, to be opened relative to @process->tasks. */
struct ms_task_path ms_process_task_path(const struct ms_process *process, pid_t tid,
                                         const char *name);

/* These take a name under /proc/PID. They return -1 or NULL with errno set. */
int ms_process_open_file(const struct ms_process *process, const char *name, int flags);
char *ms_process_read_file(const struct ms_process *process, const char *name, size_t *size);
char *ms_process_read_link(const struct ms_process *process, const char *name);

/* The arguments joined by spaces. The caller frees them. */
char *ms_process_command(const struct ms_process *process);

/* In bytes, and in nanoseconds for all threads together. 0 if the process has ended. */
uint64_t ms_process_resident_size(const struct ms_process *process);
uint64_t ms_process_cpu_time(const struct ms_process *process);

/* Whether it and memspy are both confined to one and the same CPU. */
bool ms_process_shares_only_cpu(const struct ms_process *process);
/* 0 if they cannot be listed. */
size_t ms_process_descriptor_count(const struct ms_process *process);

struct ms_process_origin ms_process_origin(const struct ms_process *process);
