#include "memspy/dump/task_sampler.h"

#include <string.h>

#include "memspy/base/clock.h"
#include "memspy/base/thread.h"
#include "memspy/dump/task_poller.h"
#include "memspy/sample/schedule.h"

/* Polling takes at most one part in this many of the time. */
#define CPU_SHARE 3
/* New samples are dropped while more than this many wait for the caller, which bounds memory. */
#define BACKLOG_MAX ((size_t)1 << 19)
/* How long to wait for the thread to end. It may be stuck in a read of the target. */
#define STOP_PATIENCE (5 * MS_SECOND)

struct ms_task_sampler {
    uint64_t period;
    uint64_t deadline;
    pthread_t thread;
    bool is_running;
    MS_VEC(struct ms_task_poller *) pollers; /* owned by the thread while it runs */

    /* Guards the members below. */
    pthread_mutex_t lock;
    pthread_cond_t change;
    bool should_stop;
    MS_VEC(struct ms_process_label *) new_processes;
    ms_samples samples;
    uint64_t dropped;
};

struct ms_task_sampler *ms_task_sampler_create(uint64_t period)
{
    struct ms_task_sampler *sampler = ms_alloc(sizeof(*sampler));
    *sampler = (struct ms_task_sampler){
        .period = period, .lock = PTHREAD_MUTEX_INITIALIZER, .change = PTHREAD_COND_INITIALIZER};
    return sampler;
}

void ms_task_sampler_add(struct ms_task_sampler *sampler, struct ms_process_label *process)
{
    pthread_mutex_lock(&sampler->lock);
    ms_vec_push(&sampler->new_processes, ms_process_label_share(process));
    pthread_cond_signal(&sampler->change);
    pthread_mutex_unlock(&sampler->lock);
}

/* Hands over @samples and waits until @until. Returns a newly added process, or NULL. */
static struct ms_process_label *exchange(struct ms_task_sampler *sampler, ms_samples *samples,
                                         uint64_t until, bool *should_stop)
{
    struct timespec deadline = ms_timespec(until);
    pthread_mutex_lock(&sampler->lock);
    if (sampler->samples.count > BACKLOG_MAX) {
        ms_vec_each(sample, samples)
            sampler->dropped += sample->ticks;
        ms_samples_clear(samples);
    }
    ms_vec_each(sample, samples)
        ms_vec_push(&sampler->samples, *sample);
    samples->count = 0;
    while (!sampler->should_stop && !sampler->new_processes.count &&
           pthread_cond_clockwait(&sampler->change, &sampler->lock, CLOCK_MONOTONIC, &deadline) ==
               0)
        continue;
    *should_stop = sampler->should_stop;
    struct ms_process_label *new_process =
        sampler->new_processes.count && until
            ? sampler->new_processes.items[--sampler->new_processes.count]
            : NULL;
    pthread_mutex_unlock(&sampler->lock);
    return new_process;
}

static void update_all(struct ms_task_sampler *sampler, uint64_t now, ms_samples *samples)
{
    for (size_t i = sampler->pollers.count; i-- > 0;) {
        if (ms_task_poller_update(sampler->pollers.items[i], now, samples))
            continue;
        ms_task_poller_close(sampler->pollers.items[i]);
        ms_vec_remove(&sampler->pollers, i);
    }
}

static void *run(void *context)
{
    struct ms_task_sampler *sampler = context;
    struct ms_schedule schedule;
    ms_samples samples = {0};
    bool should_stop = false;
    uint64_t idle_until = 0;
    ms_schedule_start(&schedule, sampler->period, ms_now());
    while (!should_stop && ms_now() < sampler->deadline) {
        uint64_t due = MS_MAX(schedule.due, idle_until);
        struct ms_process_label *new_process =
            exchange(sampler, &samples, MS_MIN(due, sampler->deadline), &should_stop);
        struct ms_task_poller *poller =
            new_process ? ms_task_poller_open(new_process, sampler->period) : NULL;
        if (poller)
            ms_vec_push(&sampler->pollers, poller);
        ms_process_label_release(new_process);
        uint64_t now = ms_now();
        if (should_stop || now < due || now >= sampler->deadline)
            continue;
        uint64_t cpu_time = ms_own_cpu_time();
        update_all(sampler, now, &samples);
        ms_schedule_advance(&schedule, now);
        idle_until = now + (ms_own_cpu_time() - cpu_time) * CPU_SHARE;
    }
    ms_vec_each(poller, &sampler->pollers)
        ms_task_poller_flush(*poller, MS_MIN(ms_now(), sampler->deadline), &samples);
    exchange(sampler, &samples, 0, &should_stop);
    ms_vec_free(&samples);
    return NULL;
}

int ms_task_sampler_start(struct ms_task_sampler *sampler, uint64_t deadline, struct ms_error *err)
{
    if (sampler->is_running)
        return 0;
    sampler->should_stop = false;
    sampler->deadline = deadline;
    int failure = ms_thread_start(&sampler->thread, run, sampler);
    sampler->is_running = !failure;
    return failure ? ms_fail(err, MS_ERR_SYSTEM, "cannot sample tasks: %s", strerror(failure)) : 0;
}

void ms_task_sampler_stop(struct ms_task_sampler *sampler)
{
    struct timespec deadline = ms_timespec(ms_now() + STOP_PATIENCE);
    pthread_mutex_lock(&sampler->lock);
    bool was_asked = sampler->should_stop;
    sampler->should_stop = true;
    pthread_cond_signal(&sampler->change);
    pthread_mutex_unlock(&sampler->lock);
    if (sampler->is_running && !was_asked)
        sampler->is_running =
            pthread_clockjoin_np(sampler->thread, NULL, CLOCK_MONOTONIC, &deadline);
}

uint64_t ms_task_sampler_collect(struct ms_task_sampler *sampler, ms_samples *ret)
{
    pthread_mutex_lock(&sampler->lock);
    ms_vec_each(sample, &sampler->samples)
        ms_vec_push(ret, *sample);
    sampler->samples.count = 0;
    uint64_t dropped = sampler->dropped;
    pthread_mutex_unlock(&sampler->lock);
    return dropped;
}

void ms_task_sampler_destroy(struct ms_task_sampler *sampler)
{
    if (sampler)
        ms_task_sampler_stop(sampler);
    /* A thread that is stuck in a read may still wake, so what it uses is not freed. */
    if (!sampler || sampler->is_running)
        return;
    ms_vec_each(poller, &sampler->pollers)
        ms_task_poller_close(*poller);
    ms_vec_each(process, &sampler->new_processes)
        ms_process_label_release(*process);
    ms_samples_clear(&sampler->samples);
    ms_vec_free(&sampler->samples);
    ms_vec_free(&sampler->pollers);
    ms_vec_free(&sampler->new_processes);
    free(sampler);
}
