#include "memspy/net/pusher.h"

#include <pthread.h>
#include <string.h>

#include "memspy/base/clock.h"
#include "memspy/base/map.h"
#include "memspy/base/thread.h"

/* The most profiles, and bytes, to queue. They bound memory use while the server is down. */
#define QUEUED_MAX 360
#define QUEUED_BYTES_MAX ((uint64_t)16 << 20)
/* A profile is given up after this many failures that each followed the success of another. */
#define OWN_FAILURES_MAX 4
/* Pyroscope refuses an older profile. */
#define AGE_MAX (3600 * MS_SECOND)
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

struct entry {
    struct ms_upload upload;
    uint64_t queued_at;
    unsigned tries;
    unsigned own_failures;
    uint64_t sent_before; /* the count of all that were sent, at its last try */
};

struct ms_pusher {
    struct ms_ingest *ingest;
    pthread_t thread;
    _Atomic uint64_t deadline; /* MS_NEVER until ms_pusher_finish */
    pthread_mutex_t lock;
    pthread_cond_t change;
    MS_VEC(struct entry) queue; /* in no order, and without the one being sent */
    struct ms_push_stats stats;
};

static bool is_older(const struct entry *a, const struct entry *b)
{
    return a->queued_at < b->queued_at;
}

/* Those with the fewest tries go first, so that a profile that always fails holds up no other. */
static bool is_due_sooner(const struct entry *a, const struct entry *b)
{
    return a->tries == b->tries ? is_older(a, b) : a->tries < b->tries;
}

static struct entry take_first(struct ms_pusher *pusher,
                               bool (*is_before)(const struct entry *, const struct entry *))
{
    size_t first = 0;
    for (size_t i = 1; i < pusher->queue.count; i++)
        first = is_before(&pusher->queue.items[i], &pusher->queue.items[first]) ? i : first;
    struct entry entry = pusher->queue.items[first];
    ms_vec_remove(&pusher->queue, first);
    return entry;
}

static void discard(struct ms_pusher *pusher, struct entry entry)
{
    pusher->stats.queued--;
    pusher->stats.queued_bytes -= entry.upload.pprof.size;
    free((void *)entry.upload.pprof.data);
}

static void drop(struct ms_pusher *pusher, struct entry entry, const char *reason)
{
    discard(pusher, entry);
    pusher->stats.dropped++;
    ms_error_set(&pusher->stats.drop_reason, MS_ERR_SYSTEM, "%s", reason);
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
    if (stats->is_failing)
        stats->problem = outcome->problem;
    else
        stats->last_success = ms_clock_read(CLOCK_REALTIME);
}

/*
 * Queues @entry again, or gives it up. A failure counts against it only if another profile got
 * through since its last try, so that an outage of the server costs none.
 */
static void retry_or_drop(struct ms_pusher *pusher, struct entry entry)
{
    entry.own_failures += entry.tries++ && pusher->stats.sent > entry.sent_before;
    entry.sent_before = pusher->stats.sent;
    if (entry.own_failures < OWN_FAILURES_MAX)
        ms_vec_push(&pusher->queue, entry);
    else
        drop(pusher, entry, pusher->stats.problem.text);
}

static void *run(void *context)
{
    struct ms_pusher *pusher = context;
    uint64_t backoff = BACKOFF_MIN;
    uint64_t due = 0;
    pthread_mutex_lock(&pusher->lock);
    for (;;) {
        bool is_finishing = pusher->deadline != MS_NEVER;
        bool has_work = pusher->queue.count;
        if (is_finishing && (!has_work || ms_now() >= pusher->deadline))
            break;
        if (!is_finishing && (!has_work || ms_now() < due)) {
            struct timespec until = ms_timespec(has_work ? due : ms_now() + BACKOFF_MAX);
            pthread_cond_clockwait(&pusher->change, &pusher->lock, CLOCK_MONOTONIC, &until);
            continue;
        }
        struct entry entry = take_first(pusher, is_due_sooner);
        if (ms_now() - entry.queued_at > AGE_MAX) {
            drop(pusher, entry, "it could not be pushed within an hour");
            continue;
        }
        pthread_mutex_unlock(&pusher->lock);
        struct ms_ingest_outcome outcome =
            ms_ingest_send(pusher->ingest, entry.upload, &pusher->deadline);
        pthread_mutex_lock(&pusher->lock);
        count_outcome(pusher, &outcome);
        if (outcome.kind == MS_INGEST_LATER) {
            retry_or_drop(pusher, entry);
            if (is_finishing)
                break;
            due = next_try(backoff, outcome.retry_after);
            backoff = MS_MIN(backoff * 2, BACKOFF_MAX);
            continue;
        }
        if (outcome.kind == MS_INGEST_TAKEN)
            discard(pusher, entry);
        else
            drop(pusher, entry, outcome.problem.text);
        backoff = BACKOFF_MIN;
    }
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
    ms_vec_push(&pusher->queue, (struct entry){.upload = upload, .queued_at = ms_now()});
    stats->queued++;
    stats->queued_bytes += upload.pprof.size;
    while (pusher->queue.count &&
           (stats->queued > QUEUED_MAX || stats->queued_bytes > QUEUED_BYTES_MAX))
        drop(pusher, take_first(pusher, is_older), "the queue was full");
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
    ms_vec_each(entry, &pusher->queue)
        free((void *)entry->upload.pprof.data);
    ms_vec_free(&pusher->queue);
    ms_ingest_close(pusher->ingest);
    free(pusher);
    return stats;
}
