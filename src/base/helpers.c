#include "memspy/base/helpers.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/base/thread.h"

/* How long a count of idle CPUs is trusted. A thread that wakes has its CPU back about as soon. */
#define COUNT_LIFETIME (2 * MS_MILLISECOND)

struct job {
    void (*work)(void *part);
    char *parts;
    size_t item_size;
    size_t count;
    size_t begun;
    size_t ended;
};

struct ms_helpers {
    unsigned cpus;
    bool are_forced;
    int load_file;
    unsigned usable; /* helpers, by the last count */
    uint64_t counted_at;
    pthread_t threads[MS_WORKING_THREADS_MAX - 1];
    unsigned started;

    pthread_mutex_t lock; /* for the rest */
    pthread_cond_t has_work;
    pthread_cond_t has_ended;
    struct job job;
    unsigned invited; /* how many more helpers may join the job */
    bool must_end;
};

struct ms_helpers *ms_helpers_new(unsigned cpus, bool are_forced)
{
    if (cpus < 2)
        return NULL;
    struct ms_helpers *helpers = ms_alloc(sizeof(*helpers));
    *helpers = (struct ms_helpers){.cpus = cpus,
                                   .are_forced = are_forced,
                                   .load_file = open("/proc/loadavg", O_RDONLY | O_CLOEXEC),
                                   .lock = PTHREAD_MUTEX_INITIALIZER,
                                   .has_work = PTHREAD_COND_INITIALIZER,
                                   .has_ended = PTHREAD_COND_INITIALIZER};
    return helpers;
}

void ms_helpers_free(struct ms_helpers *helpers)
{
    if (!helpers)
        return;
    pthread_mutex_lock(&helpers->lock);
    helpers->must_end = true;
    pthread_cond_broadcast(&helpers->has_work);
    pthread_mutex_unlock(&helpers->lock);
    for (unsigned i = 0; i < helpers->started; i++)
        pthread_join(helpers->threads[i], NULL);
    ms_close_at(&helpers->load_file);
    free(helpers);
}

/*
 * Returns how many threads of the machine run or wait for a CPU, or 0 if that is unknown. The file
 * has three averages and then "RUNNABLE/ALL".
 */
static unsigned long count_runnable(int load_file)
{
    char text[128] = {0};
    char *slash = pread(load_file, text, sizeof(text) - 1, 0) > 0 ? strchr(text, '/') : NULL;
    char *space = slash ? memrchr(text, ' ', (size_t)(slash - text)) : NULL;
    return space ? strtoul(space, NULL, 10) : 0;
}

/*
 * Finds how many helpers have an idle CPU, while @awake of them are runnable. Every other runnable
 * thread is taken to want one of memspy's CPUs, since the kernel does not say where it is.
 */
static void count_idle_cpus(struct ms_helpers *helpers, unsigned awake)
{
    unsigned long runnable = helpers->are_forced ? 1 : count_runnable(helpers->load_file);
    unsigned long busy = runnable ? MS_MAX(runnable, awake + 1UL) - awake : helpers->cpus;
    helpers->usable =
        (unsigned)MS_MIN(helpers->cpus - MS_MIN(busy, helpers->cpus), MS_WORKING_THREADS_MAX - 1);
    helpers->counted_at = ms_now();
}

unsigned ms_helpers_threads(struct ms_helpers *helpers)
{
    if (helpers && ms_now() - helpers->counted_at > COUNT_LIFETIME)
        count_idle_cpus(helpers, 0);
    return helpers ? 1 + helpers->usable : 1;
}

/* Does parts until all have been begun. The lock is held before and after. */
static void do_parts(struct ms_helpers *helpers)
{
    struct job *job = &helpers->job;
    while (job->begun < job->count) {
        void *part = job->parts + job->begun++ * job->item_size;
        pthread_mutex_unlock(&helpers->lock);
        job->work(part);
        pthread_mutex_lock(&helpers->lock);
        if (++job->ended == job->count)
            pthread_cond_signal(&helpers->has_ended);
    }
}

static void *help(void *context)
{
    struct ms_helpers *helpers = context;
    pthread_mutex_lock(&helpers->lock);
    while (!helpers->must_end) {
        if (helpers->invited) {
            helpers->invited--;
            do_parts(helpers);
        } else {
            pthread_cond_wait(&helpers->has_work, &helpers->lock);
        }
    }
    pthread_mutex_unlock(&helpers->lock);
    return NULL;
}

/* Returns how many of the @wanted helpers exist. A limit on threads only makes the job slower. */
static unsigned start_threads(struct ms_helpers *helpers, unsigned wanted)
{
    while (helpers->started < wanted &&
           ms_thread_start(&helpers->threads[helpers->started], help, helpers) == 0)
        helpers->started++;
    return MS_MIN(wanted, helpers->started);
}

void ms_helpers_run(struct ms_helpers *helpers, void (*work)(void *part), void *parts, size_t count,
                    size_t item_size)
{
    size_t threads = count > 1 ? ms_helpers_threads(helpers) : 1;
    unsigned invited =
        threads > 1 ? start_threads(helpers, (unsigned)MS_MIN(threads, count) - 1) : 0;
    if (!invited) {
        for (size_t i = 0; i < count; i++)
            work((char *)parts + i * item_size);
        return;
    }
    pthread_mutex_lock(&helpers->lock);
    helpers->job = (struct job){
        .work = work, .parts = parts, .item_size = item_size, .count = count, .begun = 1};
    helpers->invited = invited;
    pthread_mutex_unlock(&helpers->lock);
    for (unsigned i = 0; i < invited; i++)
        pthread_cond_signal(&helpers->has_work);
    /* Only now is it known how many helpers are awake: after a job, they may be about to sleep. */
    count_idle_cpus(helpers, invited);

    work(parts);
    pthread_mutex_lock(&helpers->lock);
    helpers->job.ended++;
    do_parts(helpers);
    helpers->invited = 0;
    while (helpers->job.ended < count)
        pthread_cond_wait(&helpers->has_ended, &helpers->lock);
    pthread_mutex_unlock(&helpers->lock);
}
