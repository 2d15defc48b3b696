#include "memspy/target/access.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/capability.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "memspy/base/file.h"
#include "memspy/target/breakpoint_trial.h"
#include "memspy/target/perf_event.h"

#define GRANT_CAPABILITY                                                   \
    "in a container, add SYS_PTRACE (docker run --cap-add SYS_PTRACE, or " \
    "securityContext.capabilities.add in Kubernetes)"
/* No process has this id, so a call that gets as far as looking it up fails with ESRCH. */
#define NO_PROCESS INT_MAX

static int kernel_setting(const char *path)
{
    ms_autofree char *text = ms_read_file(AT_FDCWD, path, 8, NULL);
    return text ? (int)strtol(text, NULL, 10) : MS_NO_SETTING;
}

static bool can_read_memory(void)
{
    char byte;
    struct iovec span = {.iov_base = &byte, .iov_len = 1};
    return process_vm_readv(NO_PROCESS, &span, 1, &span, 1, 0) < 0 && errno == ESRCH;
}

static bool can_call_ptrace(void)
{
    return ptrace(PTRACE_SEIZE, NO_PROCESS, NULL, NULL) < 0 && errno == ESRCH;
}

static bool can_call_perf_event_open(void)
{
    return syscall(SYS_perf_event_open, NULL, 0, -1, -1, ~0UL) < 0 && errno == EINVAL;
}

static bool can_open_pidfds(void)
{
    return syscall(SYS_pidfd_open, NO_PROCESS, 0) < 0 && errno == ESRCH;
}

static bool can_borrow_descriptors(void)
{
    return can_open_pidfds() && syscall(SYS_pidfd_getfd, -1, 0, 0) < 0 && errno == EBADF;
}

/* A seccomp filter may answer a call by killing its caller, so a child tries it. */
static bool passes_filter(bool (*try_call)(void))
{
    struct ms_status self;
    if (ms_status_read(getpid(), &self) == 0 && !self.seccomp)
        return true;
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        _exit(!try_call());
    }
    int status = 0;
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return status == 0;
}

bool ms_seccomp_allows_perf_events(void)
{
    return passes_filter(can_call_perf_event_open);
}

static struct ms_privileges own_privileges;

static void find_own_privileges(void)
{
    struct ms_status self = {0};
    ms_status_read(getpid(), &self);
    own_privileges = (struct ms_privileges){
        .uid = getuid(),
        .capabilities = self.capabilities,
        .may_trace_anyone = self.capabilities >> CAP_SYS_PTRACE & 1,
        .barred_call = !passes_filter(can_read_memory)   ? "process_vm_readv"
                       : !passes_filter(can_call_ptrace) ? "ptrace"
                                                         : NULL,
        .may_open_pidfds = passes_filter(can_open_pidfds),
        .may_borrow_descriptors = passes_filter(can_borrow_descriptors),
        .yama_scope = kernel_setting("/proc/sys/kernel/yama/ptrace_scope"),
    };
}

struct ms_privileges ms_own_privileges(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, find_own_privileges);
    return own_privileges;
}

static const char *how_to_gain_privilege(const struct ms_privileges *privileges)
{
    return privileges->uid == 0 ? "memspy is root but lacks CAP_SYS_PTRACE: " GRANT_CAPABILITY
                                : "run memspy with sudo, or give it CAP_SYS_PTRACE";
}

int ms_check_seccomp(const struct ms_privileges *privileges, struct ms_error *err)
{
    if (!privileges->barred_call)
        return 0;
    bool only_ptrace = strcmp(privileges->barred_call, "ptrace") == 0;
    return ms_fail(err, MS_ERR_DENIED,
                   "a seccomp filter bars %s; " GRANT_CAPABILITY
                   ", and under systemd allow @debug and @ipc in SystemCallFilter%s",
                   privileges->barred_call, only_ptrace ? "; --nonblocking works without it" : "");
}

int ms_check_yama(const struct ms_privileges *privileges, struct ms_error *err)
{
    int scope = privileges->yama_scope;
    if (scope >= 3)
        return ms_fail(err, MS_ERR_DENIED,
                       "Yama (kernel.yama.ptrace_scope = %d) bars everyone, root too, until the "
                       "machine restarts with a lower value",
                       scope);
    if (scope <= 0 || privileges->may_trace_anyone)
        return 0;
    return ms_fail(err, MS_ERR_DENIED, "Yama (kernel.yama.ptrace_scope = %d) allows only %s; %s%s",
                   scope, scope == 1 ? "a process's ancestors" : "CAP_SYS_PTRACE",
                   how_to_gain_privilege(privileges),
                   scope == 1 ? ", or start the program with `memspy run`" : "");
}

int ms_check_capability(const struct ms_privileges *privileges, struct ms_error *err)
{
    if (privileges->may_trace_anyone)
        return 0;
    return ms_fail(err, MS_ERR_DENIED, "only memspy's own user's processes can be read; %s",
                   how_to_gain_privilege(privileges));
}

/*
 * Levels of perf_event_paranoid above 2 come from patches in Debian's and Ubuntu's kernels, which
 * ask for CAP_SYS_ADMIN. Only Ubuntu's kernels with the fix for its bug 2131046 take CAP_PERFMON.
 */
int ms_check_perf_events(struct ms_error *err)
{
    int paranoia = kernel_setting("/proc/sys/kernel/perf_event_paranoid");
    if (!ms_seccomp_allows_perf_events())
        return ms_fail(err, MS_ERR_DENIED,
                       "a seccomp filter bars perf_event_open; in Docker, add --cap-add PERFMON%s",
                       paranoia > 2 ? " and run `sysctl kernel.perf_event_paranoid=2` on the host, "
                                      "or else add --cap-add SYS_ADMIN"
                                    : "");
    struct perf_event_attr breakpoint = {
        .type = PERF_TYPE_BREAKPOINT,
        .size = sizeof(breakpoint),
        .bp_type = HW_BREAKPOINT_X,
        .bp_addr = (uintptr_t)ms_check_perf_events,
        .bp_len = sizeof(long),
        .disabled = 1,
        .exclude_kernel = 1,
        .exclude_hv = 1,
    };
    ms_autoclose int fd =
        (int)syscall(SYS_perf_event_open, &breakpoint, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (fd >= 0)
        return ms_breakpoint_trial(getuid(), err);
    int failure = errno;
    if (paranoia > 2 && (failure == EACCES || failure == EPERM))
        return ms_fail(err, MS_ERR_DENIED,
                       "kernel.perf_event_paranoid is %d; %s, or `sysctl "
                       "kernel.perf_event_paranoid=2`%s",
                       paranoia, getuid() ? "use sudo" : "memspy needs the host's CAP_SYS_ADMIN",
                       getuid() ? "" : " on the host");
    return ms_fail(err, MS_ERR_SYSTEM, "the kernel gives no hardware breakpoint: %s",
                   strerror(failure));
}

int ms_check_breakpoints(pid_t pid, struct ms_error *err)
{
    struct ms_status status;
    if (ms_status_read(pid, &status) < 0)
        return 0;
    if (ms_breakpoint_trial(status.real_uid, err) < 0)
        return -1;
    if (!ms_perf_event_signal(&(struct ms_status){.caught_signals = status.caught_signals}, 0))
        return ms_fail(err, MS_ERR_DENIED,
                       "they need SIGURG or SIGWINCH to be left alone, and process %d handles both",
                       pid);
    return 0;
}

char *ms_user_name(uid_t uid)
{
    struct passwd entry;
    struct passwd *found = NULL;
    char buffer[2048];
    getpwuid_r(uid, &entry, buffer, sizeof(buffer), &found);
    return found ? ms_strdup(found->pw_name) : ms_format("%u", uid);
}

/* Finds the rule that refuses access, checking them in the order that the kernel does. */
static void find_cause(const struct ms_privileges *privileges, const struct ms_exposure *target,
                       struct ms_error *cause)
{
    const char *remedy = how_to_gain_privilege(privileges);
    bool ordinary = !privileges->may_trace_anyone;
    if (ms_check_seccomp(privileges, cause) < 0 ||
        (privileges->yama_scope >= 3 && ms_check_yama(privileges, cause) < 0))
        return;
    if (ordinary && target->uid != privileges->uid) {
        ms_autofree char *owner = ms_user_name(target->uid);
        ms_error_set(cause, MS_ERR_DENIED, "it belongs to another user, %s; %s", owner, remedy);
    } else if (ordinary && !target->dumpable) {
        ms_error_set(cause, MS_ERR_DENIED,
                     "it has changed its user, or has asked not to be inspected; %s", remedy);
    } else if (ordinary && target->capabilities & ~privileges->capabilities) {
        ms_error_set(cause, MS_ERR_DENIED, "it has capabilities that memspy lacks; %s", remedy);
    } else if (ms_check_yama(privileges, cause) == 0) {
        ms_error_set(
            cause, MS_ERR_DENIED,
            "the cause is unknown. It may be in another group or user namespace, or a security "
            "module such as SELinux or AppArmor may forbid it; %s",
            ordinary ? remedy : "see the kernel's audit log");
    }
}

int ms_diagnose_refusal(const struct ms_privileges *privileges, const struct ms_exposure *target,
                        struct ms_error *err)
{
    struct ms_error cause;
    find_cause(privileges, target, &cause);
    return ms_fail(err, MS_ERR_DENIED, "no permission to inspect process %d: %s", target->pid,
                   cause.text);
}

int ms_explain_unreadable(pid_t id, struct ms_error *err)
{
    struct ms_status status;
    struct stat info;
    char path[32];
    snprintf(path, sizeof(path), "/proc/%d/mem", id);
    if (ms_status_read(id, &status) < 0 || stat(path, &info) < 0)
        return ms_fail(err, MS_ERR_GONE, "process %d has ended", id);

    /* The /proc files of a process that is not dumpable belong to root. */
    struct ms_exposure target = {.pid = status.process,
                                 .uid = status.real_uid,
                                 .capabilities = status.capabilities,
                                 .dumpable = info.st_uid == status.identity.uid};
    struct ms_privileges privileges = ms_own_privileges();
    return ms_diagnose_refusal(&privileges, &target, err);
}

int ms_explain_untraceable(pid_t id, struct ms_error *err)
{
    struct ms_status target;
    struct ms_status tracer;
    if (ms_status_read(id, &target) < 0 || ms_status_has_ended(&target))
        return ms_fail(err, MS_ERR_GONE, "thread %d has ended", id);
    if (target.tracer && ms_status_read(target.tracer, &tracer) == 0 &&
        ms_status_read(tracer.process, &tracer) == 0)
        return ms_fail(err, MS_ERR_DENIED,
                       "process %d is already traced by %s (process %d); detach that, or use "
                       "--nonblocking, which needs no tracing",
                       target.process, tracer.name, tracer.process);
    return ms_explain_unreadable(id, err);
}
