#include "memspy/memory/stats_thread.h"

#include <errno.h>
#include <semaphore.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/base/shortage.h"

/*
 * Added to the thread's nice value. With less it competes with the sampler and the target; with
 * more it starves on a busy machine.
 */
#define NICENESS 5
/*
 * The interval between readings is the job's age over READINGS_PER_AGE, within these bounds.
 * Shorter intervals cost CPU and enlarge the capture; longer ones leave the trend too few points.
 */
#define READING_INTERVAL_MIN (100 * MS_MILLISECOND)
#define READING_INTERVAL_MAX (2 * MS_SECOND)
#define READINGS_PER_AGE 100
/*
 * Readings take at most one part in this many of the time: usually, and when the target shares
 * memspy's only CPU. Smaller values cost more CPU; larger ones read a large heap rarely.
 */
#define READING_SHARE 5
#define READING_SHARE_ON_ONE_CPU 200
/*
 * How long to wait for the thread to end. If longer, a stuck read delays memspy's exit. If shorter,
 * a slow reading is abandoned with its memory.
 */
#define JOIN_TIMEOUT (5 * MS_SECOND)

struct ms_stats_job {
    struct ms_stats_thread *stats_thread;
    struct ms_process_label *process;
    uint64_t opened_at;
    uint64_t due;
    struct ms_allocator_stats stats;
    struct ms_polled_blocks polled;
    atomic_bool is_closed;

    /* The stats thread's lock guards the members below. */
    ms_blocks inbox;
    unsigned blind_spots;
    struct ms_allocator_info allocators;
};

struct ms_stats_thread {
    struct ms_event_queue *queue;
    pthread_t thread;
    bool has_thread;
    sem_t wakeup;
    atomic_bool must_stop;
    pthread_mutex_t lock;
    MS_VEC(struct ms_stats_job *) jobs;
};

static void job_destroy(struct ms_stats_job *job)
{
    ms_vec_each(block, &job->inbox)
        ms_alloc_record_release(block->record);
    ms_vec_free(&job->inbox);
    ms_polled_blocks_free(&job->polled);
    ms_allocator_stats_close(&job->stats);
    ms_process_label_release(job->process);
    free(job);
}

static void run_job(struct ms_stats_job *job, size_t jobs)
{
    struct ms_stats_thread *stats_thread = job->stats_thread;
    struct ms_memory_events events = {0};
    uint64_t start = ms_now();
    uint64_t cpu_time = ms_own_cpu_time();
    /* Take the blocks before the memory map is read, so that each of them is on that map. */
    pthread_mutex_lock(&stats_thread->lock);
    ms_blocks inbox = job->inbox;
    job->inbox = (ms_blocks){0};
    unsigned blind_spots = job->blind_spots;
    pthread_mutex_unlock(&stats_thread->lock);
    ms_vec_each(block, &inbox)
        ms_polled_blocks_add(&job->polled, *block, &events);
    ms_vec_free(&inbox);

    struct ms_stats_sample sample;
    if (ms_allocator_stats_read(&job->stats, &sample)) {
        sample.process = ms_process_label_share(job->process);
        sample.blind_spots |= blind_spots;
        ms_vec_push(&events.stats_samples, sample);
        ms_polled_blocks_check(&job->polled, &job->stats, &events);
    }
    ms_event_queue_push(stats_thread->queue, &events, true);
    ms_memory_events_free(&events);
    pthread_mutex_lock(&stats_thread->lock);
    job->allocators = job->stats.allocators;
    pthread_mutex_unlock(&stats_thread->lock);

    uint64_t interval = MS_MIN((start - job->opened_at) / READINGS_PER_AGE, READING_INTERVAL_MAX);
    uint64_t cost = ms_own_cpu_time() - cpu_time;
    bool shares_cpu = job->stats.readings > 1 && ms_process_shares_only_cpu(&job->stats.process);
    job->due =
        start + MS_MAX(MS_MAX(interval, READING_INTERVAL_MIN),
                       cost * (shares_cpu ? READING_SHARE_ON_ONE_CPU : READING_SHARE) * jobs);
}

/* Returns the open job that is due first, or NULL. Also frees one closed job, if there is any. */
static struct ms_stats_job *next_job(struct ms_stats_thread *stats_thread, size_t *count)
{
    struct ms_stats_job *next = NULL;
    struct ms_stats_job *closed = NULL;
    pthread_mutex_lock(&stats_thread->lock);
    for (size_t i = stats_thread->jobs.count; i-- > 0;) {
        struct ms_stats_job *job = stats_thread->jobs.items[i];
        if (job->is_closed && !closed) {
            closed = job;
            ms_vec_remove(&stats_thread->jobs, i);
        } else if (!job->is_closed && (!next || job->due < next->due)) {
            next = job;
        }
    }
    *count = stats_thread->jobs.count;
    pthread_mutex_unlock(&stats_thread->lock);
    if (closed)
        job_destroy(closed);
    return next;
}

static void *work(void *context)
{
    struct ms_stats_thread *stats_thread = context;
    id_t self = (id_t)gettid();
    prctl(PR_SET_NAME, "memspy-stats");
    setpriority(PRIO_PROCESS, self, getpriority(PRIO_PROCESS, self) + NICENESS);
    while (!stats_thread->must_stop) {
        size_t count;
        struct ms_stats_job *job = next_job(stats_thread, &count);
        struct timespec due = ms_timespec(job ? job->due : ms_now() + MS_SECOND);
        if (sem_clockwait(&stats_thread->wakeup, CLOCK_MONOTONIC, &due) < 0 && errno == ETIMEDOUT &&
            job)
            run_job(job, count);
    }
    return NULL;
}

struct ms_stats_thread *ms_stats_thread_create(struct ms_event_queue *queue)
{
    struct ms_stats_thread *stats_thread = ms_alloc(sizeof(*stats_thread));
    stats_thread->queue = queue;
    sem_init(&stats_thread->wakeup, 0, 0);
    pthread_mutex_init(&stats_thread->lock, NULL);
    return stats_thread;
}

bool ms_stats_thread_destroy(struct ms_stats_thread *stats_thread)
{
    struct timespec deadline = ms_timespec(ms_now() + JOIN_TIMEOUT);
    stats_thread->must_stop = true;
    sem_post(&stats_thread->wakeup);
    if (stats_thread->has_thread &&
        pthread_clockjoin_np(stats_thread->thread, NULL, CLOCK_MONOTONIC, &deadline))
        return false;
    ms_vec_each(job, &stats_thread->jobs)
        job_destroy(*job);
    ms_vec_free(&stats_thread->jobs);
    pthread_mutex_destroy(&stats_thread->lock);
    free(stats_thread);
    return true;
}

struct ms_stats_job *ms_stats_job_open(struct ms_stats_thread *stats_thread,
                                       struct ms_process_label *process,
                                       const struct ms_runtime *runtime, unsigned blind_spots)
{
    /* Started from the sampler, the thread has every signal blocked. */
    stats_thread->has_thread = stats_thread->has_thread ||
                               pthread_create(&stats_thread->thread, NULL, work, stats_thread) == 0;
    if (!stats_thread->has_thread)
        ms_shortage_note(ENOMEM);
    struct ms_error ignored;
    ms_autofree struct ms_stats_job *job = ms_alloc(sizeof(*job));
    if (!stats_thread->has_thread || ms_shortage_of_fds() ||
        ms_process_open(&job->stats.process, process->pid, &ignored) < 0)
        return NULL;
    job->stats_thread = stats_thread;
    job->process = ms_process_label_share(process);
    job->stats.runtime = *runtime;
    job->blind_spots = blind_spots;
    job->opened_at = ms_now();
    pthread_mutex_lock(&stats_thread->lock);
    ms_vec_push(&stats_thread->jobs, job);
    pthread_mutex_unlock(&stats_thread->lock);
    sem_post(&stats_thread->wakeup);
    return ms_steal(job);
}

void ms_stats_job_exchange(struct ms_stats_job *job, ms_blocks *blocks, unsigned blind_spots,
                           struct ms_allocator_info *allocators)
{
    if (pthread_mutex_trylock(&job->stats_thread->lock) != 0)
        return;
    ms_vec_each(block, blocks)
        ms_vec_push(&job->inbox, *block);
    blocks->count = 0;
    job->blind_spots = blind_spots;
    *allocators = job->allocators;
    pthread_mutex_unlock(&job->stats_thread->lock);
}

void ms_stats_job_close(struct ms_stats_job *job)
{
    sem_t *wakeup = &job->stats_thread->wakeup;
    job->is_closed = true;
    sem_post(wakeup);
}
