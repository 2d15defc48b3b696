#include "memspy/target/map_lock.h"

#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/thread.h"
#include "memspy/target/status.h"

/* The helper is looked at this often, and so many times, since it may be slow to get a CPU. */
#define WAIT (50 * MS_MICROSECOND)
#define WAITS_MAX 6

/* The helper lives as long as memspy does, since it can be stuck in a read. */
static struct {
    bool exists;
    sem_t request;
    sem_t answer;
    _Atomic pid_t tid;
    atomic_int fd;
    atomic_bool is_reading;
    pid_t asked_about; /* or 0 once the answer is taken */
} helper;

static void *read_when_asked(void *unused)
{
    prctl(PR_SET_NAME, "memspy-probe");
    helper.tid = gettid();
    for (char byte; sem_wait(&helper.request) == 0;) {
        helper.is_reading = true;
        /* Address 0 is unmapped, so this waits for the lock and never for a page. */
        (void)!pread(helper.fd, &byte, 1, 0);
        helper.is_reading = false;
        sem_post(&helper.answer);
    }
    return unused;
}

static void start_helper(void)
{
    pthread_t thread;
    sem_init(&helper.request, 0, 0);
    sem_init(&helper.answer, 0, 0);
    helper.exists =
        ms_thread_start(&thread, read_when_asked, NULL) == 0 && pthread_detach(thread) == 0;
}

static bool helper_is_blocked(void)
{
    struct ms_status status;
    return helper.is_reading && ms_status_read(helper.tid, &status) == 0 && status.state == 'D';
}

bool ms_map_is_locked(const struct ms_process *process)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_helper);
    if (!helper.exists)
        return false;
    if (helper.asked_about && sem_trywait(&helper.answer) < 0)
        return helper.asked_about == process->pid && helper_is_blocked();

    helper.asked_about = process->pid;
    helper.fd = process->address_space;
    sem_post(&helper.request);
    for (int i = 0; i < WAITS_MAX; i++) {
        struct timespec deadline = ms_timespec(ms_now() + WAIT);
        if (sem_clockwait(&helper.answer, CLOCK_MONOTONIC, &deadline) == 0) {
            helper.asked_about = 0;
            return false;
        }
        if (helper_is_blocked())
            return true;
    }
    return false;
}
