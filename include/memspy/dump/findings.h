/*
 * Everything that a dump reports about one process. The rest of dump/ fills it in, and report/
 * prints it. Its text comes from the target, and needs escaping.
 */
#pragma once
#include "memspy/python/place.h"
#include "memspy/sample/sample.h"
#include "memspy/target/descriptions.h"

enum ms_wait_kind {
    MS_WAIT_NONE,
    MS_WAIT_CALL,
    MS_WAIT_GIL,
    MS_WAIT_LOCK,
    MS_WAIT_RLOCK,
    MS_WAIT_MUTEX,
    MS_WAIT_IMPORT,
    MS_WAIT_BUFFERED_FILE,
    MS_WAIT_INNER_LOCK,
    MS_WAIT_PROCESS_LOCK,
    MS_WAIT_JOIN,
    MS_WAIT_SHUTDOWN,
    MS_WAIT_CONDITION,
    MS_WAIT_EVENT,
    MS_WAIT_SEMAPHORE,
    MS_WAIT_BARRIER,
    MS_WAIT_QUEUE_ITEM,
    MS_WAIT_QUEUE_ROOM,
    MS_WAIT_QUEUE_DONE,
    MS_WAIT_FUTURE,
    MS_WAIT_KIND_COUNT,
};

/* What the wait needs from its peers, where that is more than the release of a thread's lock. */
enum ms_need {
    MS_NEEDS_UNKNOWN,
    MS_NEEDS_DATA, /* in a pipe or a Unix socket */
    MS_NEEDS_ROOM,
    MS_NEEDS_FILE_LOCK,
    MS_NEEDS_PROCESS_LOCK,
    MS_NEEDS_EXIT,
    MS_NEEDS_POOL_RESULT, /* of a multiprocessing.Pool */
    MS_NEEDS_PROCESS_EXECUTOR,
    MS_NEEDS_THREAD_EXECUTOR, /* to start a future that is in its queue */
    MS_NEEDS_LOOP,            /* to run a coroutine; the owner runs that loop */
    MS_NEEDS_TASK_DONE,       /* from a reader of a multiprocessing.JoinableQueue */
    MS_NEED_COUNT,
};

/* What may yet end a wait from outside its cycle. Whether that will happen cannot be read. */
enum ms_way_out {
    MS_WAY_OUT_NONE,
    MS_WAY_OUT_ALARM,  /* the process handles SIGALRM */
    MS_WAY_OUT_CANCEL, /* the future can be cancelled, and another thread is at work */
};

/* What a thread waits for. A zeroed one means no wait. */
struct ms_wait {
    enum ms_wait_kind kind;
    uint64_t address;       /* of the lock or the object; 0 if it has none */
    char *module;           /* that is being imported, or NULL */
    pid_t owner;            /* the thread that can end the wait; 0 if unknown */
    const char *owner_task; /* a task's name; the owner is then the thread of its loop */
    pid_t outside_owner;    /* the owner of a shared mutex, in another process */
    bool is_owner_inferred; /* from `with` blocks; see inference.h */
    bool may_be_handoff;    /* another thread may be about to release or cancel it */
    bool has_owner_ended;
    bool has_timeout;
    enum ms_way_out way_out;
    struct ms_call_description call;

    enum ms_need need;
    struct ms_peers peers; /* any one of which can end the wait */
    ms_pid_list helpers;   /* the threads of a pool that pass on its tasks and results */
    uint64_t futex;
    bool has_no_holder;  /* no living thread seems to hold the lock */
    bool is_idle_helper; /* it does nothing until another thread or a worker gives it work */
};

struct ms_variable {
    char *name;
    char *value;
};

typedef MS_VEC(struct ms_variable) ms_variables;
/* For each Python frame, outermost first. */
typedef MS_VEC(ms_variables) ms_locals;

struct ms_explained_thread {
    struct ms_sample sample;
    struct ms_wait wait;
    ms_locals locals;
};

enum ms_async_kind {
    MS_ASYNC_TASK,
    MS_ASYNC_GREENLET,
};

enum ms_async_state {
    MS_ASYNC_RUNNING,
    MS_ASYNC_SUSPENDED,
    MS_ASYNC_READY, /* the loop will run it next */
    MS_ASYNC_NEW,
    MS_ASYNC_ABANDONED, /* its loop is closed */
};

struct ms_explained_task {
    enum ms_async_kind kind;
    enum ms_async_state state;
    uint64_t address;
    char *name;
    pid_t tid; /* that is running it, or 0 */
    uint64_t loop;
    ms_places places;
    struct ms_trace *trace;
    char *problem; /* why @trace is incomplete, or NULL */
    ms_locals locals;
    MS_VEC(uint32_t) awaited_by; /* indexes of other tasks */
};

/* A stall: one thread keeps the GIL while others wait, and does not return to Python code. */
struct ms_stall {
    pid_t holder; /* 0 if there is none */
    size_t waiters;
    uint64_t watched; /* the nanoseconds for which it was seen to last; 0 in a core */
    /* The innermost Python frame of the holder, whose sample owns the text. */
    const char *function; /* NULL if it has none */
    const char *file;
    int line;
};

typedef MS_VEC(struct ms_explained_task) ms_explained_tasks;

struct ms_hang_frame {
    char *function;
    char *file;
    int line;
};

/* A thread that has a part in a hang. It owns its text, since its process may not be in the dump.
 */
struct ms_hang_step {
    pid_t pid;
    pid_t tid;
    char *thread_name;                   /* or NULL */
    char *program;                       /* the kernel's name for a process that is not Python */
    MS_VEC(struct ms_hang_frame) frames; /* outermost first */
    enum ms_wait_kind kind;
    enum ms_need need;
    char *object; /* the locked file or the module; "pipe" or "Unix socket"; or NULL */
    bool is_inferred;
    bool has_timeout;
    bool awaits_pool; /* of multiprocessing, and not an executor */
    bool feeds_queue; /* it writes what was put into a multiprocessing.Queue */
};

enum ms_hang_kind {
    MS_HANG_CYCLE,        /* each step waits for the next, and the last for the first */
    MS_HANG_EXECUTOR,     /* the steps are all of its workers */
    MS_HANG_LOOP,         /* the step waits for the loop that it runs */
    MS_HANG_LOST_RESULT,  /* the workers of the step's pool are all idle */
    MS_HANG_NO_WRITER,    /* only the step's own process could write to its pipe */
    MS_HANG_DEAD_CHILD,   /* all who could answer the step wait for data, and its child has died */
    MS_HANG_HOLDER_ENDED, /* the steps wait for a lock whose holder is gone */
    MS_HANG_HELD_ACROSS_FORK, /* likewise, in a process that fork made */
    MS_HANG_STOPPED,          /* the first step is stopped, and a second may wait for it */
};

/* A hang that takes more than the owners of one process's locks to see. */
struct ms_hang {
    enum ms_hang_kind kind;
    MS_VEC(struct ms_hang_step) steps;
    bool is_inferred;
    enum ms_way_out way_out;
    bool is_elsewhere; /* no step is in a process of the dump */
    pid_t dead_child;  /* 0 if it has been reaped */
    pid_t tracer;      /* that keeps a process stopped, or 0 */
};

/* A descendant that has no entry of its own in the dump. */
struct ms_child {
    pid_t pid;
    pid_t parent;
    char *command;
    char state;      /* as ps shows it */
    int exit_status; /* of a zombie, as waitpid gives it; or -1 */
    bool is_python;
    struct ms_wait wait; /* of its first thread, if it is not Python */
};

/* A zeroed one is empty. */
struct ms_explanation {
    MS_VEC(struct ms_explained_thread) threads;
    ms_explained_tasks tasks;
    bool has_locals;
    bool has_tasks;
    bool is_approximate;   /* variables and tasks may be from several moments */
    bool lacks_run_counts; /* so it is not known whether the process ran meanwhile */
    uint64_t pause;        /* the time for which reading them paused the process */

    MS_VEC(ms_pid_list) deadlocks; /* cycles, in which each thread waits for the next */
    ms_pid_list stranded;          /* threads that wait for a lock whose owner has ended */
    struct ms_stall stall;
    MS_VEC(struct ms_hang) hangs;
    MS_VEC(struct ms_child) children;

    const char *core; /* the core file's path, or NULL */
    bool lacks_registers;
    struct ms_core_signal signal;
    ms_sentences notes;
};

/* Returns the thread @tid, or NULL. */
const struct ms_explained_thread *ms_explained_thread(const struct ms_explanation *explanation,
                                                      pid_t tid);
/*
 * Returns the thread that must act for @thread's wait to end, or NULL. A wait with a timeout, or
 * one that may be a handoff, has no such thread.
 */
const struct ms_explained_thread *ms_blocker_of(const struct ms_explanation *explanation,
                                                const struct ms_explained_thread *thread);
/* Sorts the threads by id, which the two functions above require. */
void ms_explanation_sort(struct ms_explanation *explanation);
/* Returns the thread's Python frames, which are none if it could not be read. */
const ms_places *ms_places_of(const struct ms_explained_thread *thread);
/* Returns the index past the frames that a forked worker has of its parent, and never returns to.
 */
size_t ms_first_own_place(const ms_places *places);
/* Whether @place is in threading, multiprocessing or subprocess, and not in what calls them. */
bool ms_is_in_concurrency_module(const struct ms_place *place);
void ms_hang_free(struct ms_hang *hang);
void ms_wait_clear(struct ms_wait *wait);
void ms_locals_free(ms_locals *locals);
/* Drops the threads, the tasks and the notes. */
void ms_explanation_clear(struct ms_explanation *explanation);
void ms_explanation_free(struct ms_explanation *explanation);
