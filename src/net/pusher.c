#include "memspy/net/pusher.h"

#include <pthread.h>
#include <string.h>

#include "memspy/base/clock.h"
#include "memspy/base/map.h"
#include "memspy/base/thread.h"

/* The most profiles, and bytes, to queue. They bound memory use while the server is down. */
#define QUEUED_MAX 360
#define QUEUED_BYTES_MAX ((uint64_t)16 << 20)
/* The wait before a retry doubles from the first to the second, to spare a failing server. */
#define BACKOFF_MIN MS_SECOND
#define BACKOFF_MAX (60 * MS_SECOND)
/* The longest Retry-After to obey, so that one response cannot suspend pushing for good. */
#define RETRY_AFTER_MAX (300 * MS_SECOND)
/* How long sending the rest of the queue may delay the daemon's exit. */
#define FINISHING_TIME (2 * MS_SECOND)
/*
 * How much longer to wait for the thread. libcurl checks the deadline once a second, and not at all
 * while it resolves a name.
 */
#define JOINING_TIME (2 * MS_SECOND)

struct ms_pusher {
    struct ms_ingest *ingest;
    pthread_t thread;
    _Atomic uint64_t deadline; /* MS_NEVER until ms_pusher_finish */
    pthread_mutex_t lock;
    pthread_cond_t change;
    MS_VEC(struct ms_upload) queue; /* oldest first, without the one being sent */
    struct ms_push_stats stats;
};

static struct ms_upload take_oldest(struct ms_pusher *pusher)
{
    struct ms_upload oldest = pusher->queue.items[0];
    ms_vec_remove_first(&pusher->queue);
    return oldest;
}

static void discard(struct ms_pusher *pusher, struct ms_upload *upload)
{
    pusher->stats.queued--;
    pusher->stats.queued_bytes -= upload->pprof.size;
    free((void *)ms_steal(upload->pprof.data));
}

/*
 * Returns the time of the next retry. It has jitter, so that daemons that lost their server
 * together do not all retry together.
 */
static uint64_t next_try(uint64_t backoff, uint64_t retry_after)
{
    uint64_t now = ms_now();
    uint64_t wait = backoff / 2 + ms_hash_pair(now, backoff) % (backoff / 2);
    return now + MS_MAX(wait, MS_MIN(retry_after, RETRY_AFTER_MAX));
}

static void count_outcome(struct ms_pusher *pusher, const struct ms_ingest_outcome *outcome)
{
    struct ms_push_stats *stats = &pusher->stats;
    stats->is_failing = outcome->kind != MS_INGEST_TAKEN;
    stats->sent += !stats->is_failing;
    stats->failures += stats->is_failing;
    stats->dropped += outcome->kind == MS_INGEST_REFUSED;
    if (stats->is_failing)
        stats->problem = outcome->problem;
    else
        stats->last_success = ms_clock_read(CLOCK_REALTIME);
}

static void *run(void *context)
{
    struct ms_pusher *pusher = context;
    struct ms_upload upload = {0};
    uint64_t backoff = BACKOFF_MIN;
    uint64_t due = 0;
    pthread_mutex_lock(&pusher->lock);
    for (;;) {
        bool is_finishing = pusher->deadline != MS_NEVER;
        bool has_work = upload.pprof.data || pusher->queue.count;
        if (is_finishing && (!has_work || ms_now() >= pusher->deadline))
            break;
        if (!is_finishing && (!has_work || ms_now() < due)) {
            struct timespec until = ms_timespec(has_work ? due : ms_now() + BACKOFF_MAX);
            pthread_cond_clockwait(&pusher->change, &pusher->lock, CLOCK_MONOTONIC, &until);
            continue;
        }
        upload = upload.pprof.data ? upload : take_oldest(pusher);
        pthread_mutex_unlock(&pusher->lock);
        struct ms_ingest_outcome outcome =
            ms_ingest_send(pusher->ingest, upload, &pusher->deadline);
        pthread_mutex_lock(&pusher->lock);
        count_outcome(pusher, &outcome);
        if (outcome.kind != MS_INGEST_LATER) {
            discard(pusher, &upload);
            backoff = BACKOFF_MIN;
        } else if (is_finishing) {
            break;
        } else {
            due = next_try(backoff, outcome.retry_after);
            backoff = MS_MIN(backoff * 2, BACKOFF_MAX);
        }
    }
    free((void *)upload.pprof.data);
    pthread_mutex_unlock(&pusher->lock);
    return NULL;
}

int ms_pusher_start(struct ms_ingest *ingest, struct ms_pusher **ret, struct ms_error *err)
{
    struct ms_pusher *pusher = ms_alloc(sizeof(*pusher));
    *pusher = (struct ms_pusher){.ingest = ingest,
                                 .deadline = MS_NEVER,
                                 .lock = PTHREAD_MUTEX_INITIALIZER,
                                 .change = PTHREAD_COND_INITIALIZER};
    int failure = ms_thread_start(&pusher->thread, run, pusher);
    if (!failure) {
        *ret = pusher;
        return 0;
    }
    ms_ingest_close(ingest);
    free(pusher);
    return ms_fail(err, MS_ERR_SYSTEM, "cannot start pushing: %s", strerror(failure));
}

void ms_pusher_add(struct ms_pusher *pusher, struct ms_upload upload)
{
    struct ms_push_stats *stats = &pusher->stats;
    upload.pprof.data = memcpy(ms_alloc(upload.pprof.size), upload.pprof.data, upload.pprof.size);
    pthread_mutex_lock(&pusher->lock);
    ms_vec_push(&pusher->queue, upload);
    stats->queued++;
    stats->queued_bytes += upload.pprof.size;
    while (pusher->queue.count &&
           (stats->queued > QUEUED_MAX || stats->queued_bytes > QUEUED_BYTES_MAX)) {
        struct ms_upload oldest = take_oldest(pusher);
        discard(pusher, &oldest);
        stats->dropped++;
    }
    pthread_cond_signal(&pusher->change);
    pthread_mutex_unlock(&pusher->lock);
}

struct ms_push_stats ms_pusher_stats(struct ms_pusher *pusher)
{
    pthread_mutex_lock(&pusher->lock);
    struct ms_push_stats stats = pusher->stats;
    pthread_mutex_unlock(&pusher->lock);
    return stats;
}

struct ms_push_stats ms_pusher_finish(struct ms_pusher *pusher)
{
    pthread_mutex_lock(&pusher->lock);
    pusher->deadline = ms_now() + FINISHING_TIME;
    pthread_cond_signal(&pusher->change);
    pthread_mutex_unlock(&pusher->lock);
    struct timespec until = ms_timespec(pusher->deadline + JOINING_TIME);
    bool has_ended = pthread_clockjoin_np(pusher->thread, NULL, CLOCK_MONOTONIC, &until) == 0;
    struct ms_push_stats stats = ms_pusher_stats(pusher);
    /* A thread that is stuck may yet wake, so what it uses must not be freed. */
    if (!has_ended)
        return stats;
    ms_vec_each(upload, &pusher->queue)
        free((void *)upload->pprof.data);
    ms_vec_free(&pusher->queue);
    ms_ingest_close(pusher->ingest);
    free(pusher);
    return stats;
}
