/*
 * System calls: which ones a thread may block in for long, and what a ptrace stop does to each.
 * The tracer, sample/ and dump/ ask.
 */
#pragma once

#include "memspy/target/reader.h"

#define MS_NO_SYSCALL (-1)

/* The kernel's own results for a call that it will restart, which no header for programs has. */
#define MS_ERESTARTSYS 512
#define MS_ERESTARTNOHAND 514 /* unless a handler runs first */
#define MS_ERESTART_RESTARTBLOCK 516

struct ms_syscall {
    long number;
    uint64_t arguments[6];
    long result; /* only in a stopped thread */
};

enum ms_syscall_trait {
    MS_SYSCALL_WAITS = 1,      /* does nothing but wait */
    MS_SYSCALL_RESUMES = 2,    /* after a stop it carries on, with the same deadline */
    MS_SYSCALL_FRAGILE = 4,    /* a stop can fail it with EINTR, and calling it again is harmless */
    MS_SYSCALL_ON_FUTEX = 8,   /* its first argument may be a futex word */
    MS_SYSCALL_READS = 16,     /* from the descriptor that is its first argument */
    MS_SYSCALL_RESTARTED = 32, /* restart_syscall, which continues a timed wait after a stop */
};

/* A system call's name, and what kind of thing its arguments say that it waits on. */
struct ms_syscall_form {
    const char *name; /* NULL for a call that seldom waits */
    enum {
        MS_ON_NOTHING,
        MS_ON_DESCRIPTOR,
        MS_ON_INPUT, /* this and the next three are a descriptor too */
        MS_ON_OUTPUT,
        MS_ON_FLOCK,
        MS_ON_FCNTL,
        MS_ON_POLL_LIST,
        MS_ON_SELECT_SETS,
        MS_ON_EPOLL,
        MS_ON_CHILD,
        MS_ON_CHOSEN_CHILD,
        MS_ON_PATH,
        MS_ON_PATH_IN_FOLDER,
    } operand;
};

struct ms_syscall_form ms_syscall_form(const struct ms_syscall *call);
/* Whether the stop or death of a thread interrupted @call before it had finished. */
bool ms_syscall_was_blocked(const struct ms_syscall *call);
bool ms_syscall_is(const struct ms_syscall *call, enum ms_syscall_trait trait);
/*
 * Whether interrupting an MS_SYSCALL_RESUMES call would make the kernel write to the target's
 * memory, for example the time that is left.
 */
bool ms_syscall_writes_if_interrupted(const struct ms_syscall *call, struct ms_reader *reader);

/* Whether an MS_SYSCALL_FRAGILE call has no timeout, so that restarting it changes nothing. */
bool ms_syscall_waits_for_ever(const struct ms_syscall *call);
/* Whether @call, which waits for any of several descriptors, has a timeout. */
bool ms_syscall_polls_with_timeout(const struct ms_syscall *call);
/* Whether @call waits for nothing but time to pass, or a signal. */
bool ms_syscall_only_sleeps(const struct ms_syscall *call);
/* Whether a signal could end @call with only a part of its data transferred. */
bool ms_syscall_may_fall_short(const struct ms_syscall *call);
