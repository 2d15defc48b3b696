#include "memspy/target/access.h"

#include <fcntl.h>
#include <linux/capability.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "memspy/base/file.h"
#include "memspy/target/status.h"

#define GRANT_CAPABILITY                                                   \
    "in a container, add SYS_PTRACE (docker run --cap-add SYS_PTRACE, or " \
    "securityContext.capabilities.add in Kubernetes)"

static int yama_scope(void)
{
    ms_autofree char *text = ms_read_file(AT_FDCWD, "/proc/sys/kernel/yama/ptrace_scope", 8, NULL);
    return text ? (int)strtol(text, NULL, 10) : 0;
}

static char *user_name(uid_t uid)
{
    struct passwd entry;
    struct passwd *found = NULL;
    char buffer[2048];
    getpwuid_r(uid, &entry, buffer, sizeof(buffer), &found);
    return found ? ms_strdup(found->pw_name) : ms_format("%u", uid);
}

/* The kernel hands the files of a process that may not be inspected to root. */
static bool is_dumpable(pid_t id, const struct ms_status *status)
{
    char path[32];
    struct stat info;
    snprintf(path, sizeof(path), "/proc/%d/mem", id);
    return stat(path, &info) < 0 || info.st_uid == status->identity.uid;
}

int ms_explain_unreadable(pid_t id, struct ms_error *err)
{
    struct ms_status self;
    struct ms_status target;
    if (ms_status_read(id, &target) < 0 || ms_status_read(getpid(), &self) < 0)
        return ms_fail(err, MS_ERR_GONE, "process %d has ended", id);

    pid_t pid = target.process;
    int scope = yama_scope();
    bool capable = self.capabilities >> CAP_SYS_PTRACE & 1;
    const char *remedy = self.real_uid == 0
                             ? "memspy is root but lacks CAP_SYS_PTRACE; " GRANT_CAPABILITY
                             : "run memspy with sudo";
    if (scope >= 3)
        return ms_fail(err, MS_ERR_DENIED,
                       "no permission to read process %d: kernel.yama.ptrace_scope is 3, which "
                       "bars everyone until the machine restarts with a lower value",
                       pid);
    if (!capable && target.real_uid != self.real_uid) {
        ms_autofree char *owner = user_name(target.real_uid);
        return ms_fail(err, MS_ERR_DENIED,
                       "no permission to read process %d: it belongs to another user, %s; %s", pid,
                       owner, remedy);
    }
    if (!capable && scope)
        return ms_fail(err, MS_ERR_DENIED,
                       "no permission to read process %d: Yama (kernel.yama.ptrace_scope = %d) "
                       "forbids it; %s%s",
                       pid, scope, remedy,
                       scope == 1 ? ", or start the program with `memspy run`" : "");
    if (!capable && (!is_dumpable(id, &target) || (target.capabilities & ~self.capabilities)))
        return ms_fail(err, MS_ERR_DENIED,
                       "no permission to read process %d: it has more privileges than memspy, has "
                       "changed its user, or has asked not to be inspected; %s",
                       pid, remedy);
    if (self.seccomp)
        return ms_fail(err, MS_ERR_DENIED,
                       "no permission to read process %d: a seccomp filter is in force on memspy, "
                       "and may bar ptrace and process_vm_readv; " GRANT_CAPABILITY,
                       pid);
    return ms_fail(err, MS_ERR_DENIED,
                   "no permission to read process %d: a security module such as SELinux or "
                   "AppArmor may forbid it, or it is in another user namespace; %s",
                   pid, capable ? "see the kernel's audit log" : remedy);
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
