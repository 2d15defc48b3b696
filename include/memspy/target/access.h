/*
 * Explains why the kernel refuses access to a process, and what the user can do about it. process.c
 * and tracer.c call it after a refusal. cli/doctor.c, sample/ and memory/ run its checks in
 * advance.
 */
#pragma once

#include "memspy/base/error.h"
#include "memspy/target/status.h"

/* The value of a sysctl that this kernel does not have. */
#define MS_NO_SETTING (-100)

/* The credentials and system settings that decide memspy's access to any process. */
struct ms_privileges {
    uid_t uid;
    uint64_t capabilities;
    bool may_trace_anyone;       /* has CAP_SYS_PTRACE */
    const char *barred_call;     /* the first needed system call that seccomp forbids, or NULL */
    bool may_open_pidfds;        /* no seccomp filter bars pidfd_open */
    bool may_borrow_descriptors; /* nor pidfd_getfd */
    int yama_scope;              /* or MS_NO_SETTING */
};

struct ms_privileges ms_own_privileges(void);

/* Returns the name of @uid, or else its number. The caller frees it. */
char *ms_user_name(uid_t uid);

/* The properties of one target that decide access to it. */
struct ms_exposure {
    pid_t pid;
    uid_t uid;
    uint64_t capabilities;
    bool dumpable;
};

/* Fills @err with the first rule that explains a refusal, and its remedy. Returns -1. */
int ms_diagnose_refusal(const struct ms_privileges *privileges, const struct ms_exposure *target,
                        struct ms_error *err);
/* Fails if seccomp bars a system call that memspy needs. */
int ms_check_seccomp(const struct ms_privileges *privileges, struct ms_error *err);
/* Fails if memspy cannot expect to read processes that it did not start. */
int ms_check_yama(const struct ms_privileges *privileges, struct ms_error *err);
/* Fails if memspy cannot read the processes of other users. */
int ms_check_capability(const struct ms_privileges *privileges, struct ms_error *err);
bool ms_seccomp_allows_perf_events(void);
/* Fails unless hardware breakpoints work, which it tests on a child of memspy. */
int ms_check_perf_events(struct ms_error *err);

/* Fails if a breakpoint in @pid could not stop its thread. */
int ms_check_breakpoints(pid_t pid, struct ms_error *err);

/* Fills @err with the cause and remedy of a refusal to read the thread @id. Returns -1. */
int ms_explain_unreadable(pid_t id, struct ms_error *err);
/* Like ms_explain_unreadable, for a refusal to trace a thread whose memory can be read. */
int ms_explain_untraceable(pid_t id, struct ms_error *err);
