/*
 * Plain descriptions of a blocked call and a fatal signal. call.c and the core reader fill them in,
 * and report/ prints them without depending on any code that reads a target.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

#include "memspy/base/vec.h"

/* A process that can end a wait: at the other end of a pipe, or holding a lock. */
struct ms_peer {
    pid_t pid;
    pid_t tid; /* 0 unless it is known which of its threads */
    int fd;    /* its own descriptor for the pipe, socket or file; or -1 */
    char name[32];
};

/* A zeroed one is empty. */
struct ms_peers {
    MS_VEC(struct ms_peer) list;
    bool is_complete; /* no other process can end the wait */
};

/* The readiness that a call waits for. A pipe or a socket is then empty, or full. */
enum {
    MS_WANTS_DATA = 1,
    MS_WANTS_ROOM = 2,
};

struct ms_named_descriptor {
    int number;
    unsigned wants;
    char *target; /* NULL if unknown */
    enum {
        MS_CHANNEL_NONE,
        MS_CHANNEL_PIPE,
        MS_CHANNEL_UNIX_SOCKET,
    } channel;
    struct ms_peers peers; /* at the other end of such a channel */
};

typedef MS_VEC(struct ms_named_descriptor) ms_named_descriptors;

/* The lock that flock or fcntl waits for. */
struct ms_lock_request {
    enum {
        MS_FILE_LOCK_NONE,
        MS_FILE_LOCK_FLOCK,
        MS_FILE_LOCK_POSIX,
        MS_FILE_LOCK_OFD,
    } kind;
    bool is_shared;
    uint64_t first; /* bytes of the file */
    uint64_t last;
};

/* What a blocked system call is waiting on. A zeroed ms_call_description is empty. */
struct ms_call_description {
    char *name;
    char *object; /* "for process 81", "of /run/fifo"; or NULL */
    size_t descriptor_count;
    ms_named_descriptors descriptors; /* the first few of @descriptor_count */
    struct ms_lock_request lock;
    pid_t child; /* in the caller's PID namespace; MS_ANY_CHILD; or 0 */
    bool has_timeout;
};

#define MS_ANY_CHILD (-1)

struct ms_core_signal {
    int number; /* 0 if the process had taken no fatal signal */
    const char *name;
    int code;
    uint64_t address; /* the faulting address, for a fault */
    pid_t sender;     /* the sending process, if it was not a fault */
    pid_t tid;
};

static inline bool ms_core_signal_has_address(const struct ms_core_signal *signal)
{
    return signal->code > 0 && signal->code != SI_KERNEL && signal->number != SIGSYS &&
           signal->number != SIGTRAP;
}

typedef MS_VEC(char *) ms_sentences;
