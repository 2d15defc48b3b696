#include "memspy/base/compat.h"

#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "memspy/base/clock.h"

#if !__GLIBC_PREREQ(2, 34)
void closefrom(int lowest)
{
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        int fd = (int)strtol(entry->d_name, NULL, 10);
        if (entry->d_name[0] != '.' && fd >= lowest && fd != dirfd(folder))
            close(fd);
    }
    closedir(folder);
}
#endif

#if !__GLIBC_PREREQ(2, 32)
#define NAMED(name) [SIG##name] = #name

const char *sigabbrev_np(int number)
{
    static const char *const names[NSIG] = {
        NAMED(HUP),  NAMED(INT),    NAMED(QUIT), NAMED(ILL),    NAMED(TRAP), NAMED(ABRT),
        NAMED(BUS),  NAMED(FPE),    NAMED(KILL), NAMED(USR1),   NAMED(SEGV), NAMED(USR2),
        NAMED(PIPE), NAMED(ALRM),   NAMED(TERM), NAMED(STKFLT), NAMED(CHLD), NAMED(CONT),
        NAMED(STOP), NAMED(TSTP),   NAMED(TTIN), NAMED(TTOU),   NAMED(URG),  NAMED(XCPU),
        NAMED(XFSZ), NAMED(VTALRM), NAMED(PROF), NAMED(WINCH),  NAMED(POLL), NAMED(PWR),
        NAMED(SYS),
    };
    return number > 0 && number < NSIG ? names[number] : NULL;
}
#endif

#if !__GLIBC_PREREQ(2, 31)
/* Whether @deadline is still ahead on @clock. @ret is that moment on the wall clock. */
static bool is_ahead(clockid_t clock, const struct timespec *deadline, struct timespec *ret)
{
    const long second = (long)MS_SECOND;
    struct timespec now;
    clock_gettime(clock, &now);
    clock_gettime(CLOCK_REALTIME, ret);
    if (now.tv_sec > deadline->tv_sec ||
        (now.tv_sec == deadline->tv_sec && now.tv_nsec >= deadline->tv_nsec))
        return false;
    long nanoseconds = ret->tv_nsec + deadline->tv_nsec - now.tv_nsec + second;
    ret->tv_sec += deadline->tv_sec - now.tv_sec - 1 + nanoseconds / second;
    ret->tv_nsec = nanoseconds % second;
    return true;
}

int pthread_clockjoin_np(pthread_t thread, void **result, clockid_t clock,
                         const struct timespec *deadline)
{
    for (;;) {
        struct timespec until;
        bool is_last = !is_ahead(clock, deadline, &until);
        int error = pthread_timedjoin_np(thread, result, &until);
        if (is_last || error != ETIMEDOUT)
            return error;
    }
}
#endif

#if !__GLIBC_PREREQ(2, 30)
int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *lock, clockid_t clock,
                           const struct timespec *deadline)
{
    struct timespec until;
    is_ahead(clock, deadline, &until);
    int error = pthread_cond_timedwait(condition, lock, &until);
    /* If the wall clock was set forward, this is a spurious wakeup, which callers allow for. */
    return error == ETIMEDOUT && is_ahead(clock, deadline, &until) ? 0 : error;
}

int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *deadline)
{
    for (;;) {
        struct timespec until;
        bool is_last = !is_ahead(clock, deadline, &until);
        int result = sem_timedwait(semaphore, &until);
        if (is_last || result == 0 || errno != ETIMEDOUT)
            return result;
    }
}

pid_t gettid(void)
{
    return (pid_t)syscall(SYS_gettid);
}

int tgkill(pid_t process, pid_t thread, int number)
{
    return (int)syscall(SYS_tgkill, process, thread, number);
}
#endif
