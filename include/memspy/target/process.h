/*
 * A handle on a target process: its memory, its threads and its files under /proc. Every command
 * that reads a target opens one. Nothing here stops the process. One that is read from a core has
 * no /proc files.
 */
#pragma once

#include <sys/types.h>

#include "memspy/base/vec.h"
#include "memspy/target/page_runs.h"
#include "memspy/target/process_stat.h"
#include "memspy/target/reader.h"

struct ms_core;
struct ms_mapping;
struct ms_maps;
struct ms_rootfs;

struct ms_process_origin {
    time_t started;     /* for a core, when that was written */
    uint64_t stack_top; /* of the main thread; 0 if unknown */
};

/* Answers from a core what /proc answers for a live process. core_process.c implements these. */
struct ms_core_ops {
    size_t (*gather)(struct ms_core *core, const struct ms_span *spans, size_t count);
    const char *(*command)(const struct ms_core *core);
    struct ms_process_origin (*origin)(const struct ms_core *core);
    struct ms_rootfs *(*root)(const struct ms_core *core);
    void (*read_maps)(const struct ms_core *core, struct ms_maps *ret);
    void (*read_pages)(struct ms_core *core, struct ms_range wanted_whole, ms_page_runs *ret);
    /* Returns the core's own descriptor for the file behind @code, or -1. */
    int (*file_of)(struct ms_core *core, const struct ms_mapping *code);
    void (*close)(struct ms_core *core);
};

struct ms_process {
    struct ms_reader reader;
    /*
     * A reader for bulk reads, through /proc/PID/mem. The kernel gives a process its own copy of
     * each page that @reader touches, if it shares that page since a fork. This reader is slower,
     * but leaves them shared.
     */
    struct ms_reader bulk_reader;
    pid_t pid;
    pid_t view; /* a live thread to read through: the main one may end first */
    /*
     * A descriptor of /proc/PID/task, which never refers to a later process with the same id. If no
     * descriptor can be spared, this is AT_FDCWD, and @start_time detects a reused id.
     */
    int tasks;
    uint64_t start_time;
    int address_space;    /* /proc/PID/mem or maps, which reads empty after an exec */
    bool has_memory_file; /* @address_space is mem, which only its owner may open */
    int statm;            /* that file of @view, or -1 */
    /* A child of vfork has its parent's memory, which outlasts its own exec or end. */
    bool may_share_memory;
    struct ms_core *core; /* or NULL */
    const struct ms_core_ops *core_ops;
};

/* Replaces the contents of @ret with the entries of a folder of /proc that are numbers. */
void ms_list_ids(int dir, const char *path, ms_pid_list *ret);

/* Opens the process of which @id is any thread. Fails with the cause and its remedy. */
int ms_process_open(struct ms_process *process, pid_t id, struct ms_error *err);
/* For ms_process_open_core. Takes over @core. */
void ms_process_init_core(struct ms_process *process, pid_t pid, struct ms_core *core,
                          const struct ms_core_ops *ops);
void ms_process_close(struct ms_process *process);

/* False once the process has ended or called exec. */
bool ms_process_runs_same_program(struct ms_process *process);
/* Moves on to the program that the process runs now. */
int ms_process_follow_exec(struct ms_process *process, struct ms_error *err);

/* Returns the number of threads, zombies included. Much cheaper than listing them. */
size_t ms_process_thread_count(const struct ms_process *process);
/* Replaces the contents of @ret with the ids of the threads. */
void ms_process_list_threads(const struct ms_process *process, ms_pid_list *ret);

#define MS_BLOCKED_READ_TEXT                                                                    \
    "reading the target has been blocked for seconds; its memory may be on a file server or a " \
    "userfaultfd that does not answer"

/*
 * Returns a number that stays the same while one read of any process's memory lasts, or 0 if none
 * is in progress. cli/watchdog.c uses it to detect a blocked read.
 */
uint64_t ms_process_current_read(void);

/* Returns an address inside glibc's struct pthread for @tid, or 0. The pthread_t is just below. */
uint64_t ms_pthread_hint(pid_t tid);

struct ms_task_path {
    char text[96];
};

/* Returns the path of one thread's file @name, to be opened relative to @process->tasks. */
struct ms_task_path ms_process_task_path(const struct ms_process *process, pid_t tid,
                                         const char *name);

/* The next three functions take a name under /proc/PID, and fail with -1 or NULL and errno set. */
int ms_process_open_file(const struct ms_process *process, const char *name, int flags);
char *ms_process_read_file(const struct ms_process *process, const char *name, size_t *size);
char *ms_process_read_link(const struct ms_process *process, const char *name);
/*
 * Reads a small file of the thread @tid that is polled, and adds a NUL. *@fd starts as -1, and
 * stays open if a descriptor can be spared.
 */
bool ms_process_read_kept_file(const struct ms_process *process, pid_t tid, const char *name,
                               int *fd, char *text, size_t size);

/* Returns the command line, with its arguments joined by spaces. The caller frees it. */
char *ms_process_command(const struct ms_process *process);

/* Returns the stat of the whole process, whose counts include the threads that have ended. */
struct ms_stat ms_process_stat(const struct ms_process *process);

struct ms_statm {
    uint64_t all;
    uint64_t files; /* the part that is pages of files, or shared memory */
};

/*
 * The resident bytes, and the CPU nanoseconds of all threads together. 0 if the process has ended.
 */
struct ms_statm ms_process_resident(struct ms_process *process);
uint64_t ms_process_cpu_time(const struct ms_process *process);

/* Whether @process and memspy are both confined to the same single CPU. */
bool ms_process_shares_only_cpu(const struct ms_process *process);
/* Returns the number of open descriptors, or 0 if they cannot be listed. */
size_t ms_process_descriptor_count(const struct ms_process *process);

struct ms_process_origin ms_process_origin(const struct ms_process *process);
