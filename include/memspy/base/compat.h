/*
 * What glibc 2.28 and the headers of Linux 4.18 lack, as on RHEL 8. The Makefile includes this
 * before every source file, and scripts/platforms/old-glibc checks that it is enough.
 */
#pragma once

#include <features.h>
#include <sys/syscall.h>

/* From Linux 5.1, a new call has one number on every CPU. An older kernel answers ENOSYS. */
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_clone3
#define SYS_clone3 435
#endif
#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd 438
#endif

#if !__GLIBC_PREREQ(2, 34)
#include <pthread.h>
#include <semaphore.h>

void closefrom(int lowest);
#endif

#if !__GLIBC_PREREQ(2, 32)
const char *sigabbrev_np(int number);
#endif

/* These three wait by the wall clock, so a wait is longer if that clock is set back during it. */
#if !__GLIBC_PREREQ(2, 31)
int pthread_clockjoin_np(pthread_t thread, void **result, clockid_t clock,
                         const struct timespec *deadline);
#endif
#if !__GLIBC_PREREQ(2, 30)
int pthread_cond_clockwait(pthread_cond_t *condition, pthread_mutex_t *lock, clockid_t clock,
                           const struct timespec *deadline);
int sem_clockwait(sem_t *semaphore, clockid_t clock, const struct timespec *deadline);

pid_t gettid(void);
int tgkill(pid_t process, pid_t thread, int number);
#endif
