#include "memspy/memory/tracker.h"

#include <stddef.h>
#include <unistd.h>

#include "memspy/base/clock.h"
#include "memspy/memory/breakpoint_engine.h"
#include "memspy/sample/companion.h"
#include "memspy/sample/process_set.h"
#include "memspy/sample/waits.h"
#include "memspy/target/access.h"
#include "memspy/target/sigcont_timer.h"

/*
 * How often to look for new processes. If longer, their first allocations are missed. If shorter,
 * memspy wakes more often.
 */
#define SEARCH_INTERVAL (10 * MS_MILLISECOND)
/*
 * How often the cost is added to the sampler's statistics. If longer, they lag. If shorter, the
 * maximum over the processes adds up more noise.
 */
#define REPORT_INTERVAL (250 * MS_MILLISECOND)
/*
 * The most processes that are tracked; others get no memory samples. Each takes a few descriptors
 * for each of its threads, and a share of memspy's one tracer.
 */
#define PROCESSES_MAX 256
/*
 * Up to this many busy processes can each have all the samples that their budget pays for. If
 * larger, their stops queue for the one tracer. If smaller, samples are thinned needlessly.
 */
#define PROCESSES_AT_FULL_RATE 2
/*
 * The CPU seconds per second at which a process counts as busy. If lower, idle workers thin the
 * samples of the others. If higher, many light ones can swamp the tracer.
 */
#define BUSY_UTILIZATION 0.01

struct ms_tracker {
    struct ms_companion companion;
    struct ms_tracker_shared shared;
    struct ms_event_queue queue;
    struct ms_stats_thread *stats_thread;
    struct ms_sigcont_timer sigcont_timer;
    MS_VEC(struct ms_breakpoint_engine *) engines;
    uint64_t next_search;
    uint64_t reported_at;
};

static struct ms_tracker *tracker_of(void *companion)
{
    _Static_assert(offsetof(struct ms_tracker, companion.advisor) == 0,
                   "the advisor must be first in the companion, and that first in the tracker");
    return companion;
}

int ms_tracker_check(pid_t pid, struct ms_error *err)
{
    struct ms_error cause;
    int result = ms_check_perf_events(&cause);
    if (result == 0 && pid)
        result = ms_check_breakpoints(pid, &cause);
    if (result == 0)
        return 0;
    return ms_fail(err, cause.kind,
                   "--memory needs hardware breakpoints, but %s. `memspy heap` needs none, and "
                   "shows what fills the process",
                   cause.text);
}

static struct ms_breakpoint_engine **find_engine(const struct ms_tracker *tracker,
                                                 const struct ms_sampled_process *sampled)
{
    ms_vec_each(engine, &tracker->engines) {
        if ((*engine)->tracked.sampled == sampled)
            return engine;
    }
    return NULL;
}

static struct ms_traced_thread *find_thread(const struct ms_tracker *tracker, pid_t tid,
                                            struct ms_breakpoint_engine **engine)
{
    struct ms_traced_thread *traced = NULL;
    for (size_t i = 0; i < tracker->engines.count && !traced; i++)
        traced = ms_traced_thread_find(&(*engine = tracker->engines.items[i])->tracked, tid);
    return traced;
}

static bool owns_event(struct ms_tracer_advisor *self, pid_t tid, int signal, int fd)
{
    struct ms_breakpoint_engine *engine;
    struct ms_traced_thread *traced = find_thread(tracker_of(self), tid, &engine);
    return traced && signal == traced->signal &&
           ms_probed_thread_owns(ms_probed_thread_of(traced), fd);
}

static bool retries_call(struct ms_tracer_advisor *self, const struct ms_stop *stop)
{
    struct ms_breakpoint_engine *engine;
    return find_thread(tracker_of(self), stop->tid, &engine) &&
           ms_wait_is_retried(engine->tracked.sampled, &stop->call, stop->regs.value[MS_REG_SP]);
}

static void begin_shift(struct ms_companion *self, struct ms_tick_context *tick_context)
{
    struct ms_tracker *tracker = tracker_of(self);
    tracker->shared.tick_context = tick_context;
    ms_vec_each(engine, &tracker->engines)
        ms_traced_threads_seize_again(&(*engine)->tracked);
}

static void begin_engines(struct ms_tracker *tracker, const struct ms_process_set *processes)
{
    size_t busy = 0;
    ms_vec_each(member, &processes->members) {
        struct ms_sampled_process *sampled = *member;
        struct ms_breakpoint_engine **engine = find_engine(tracker, sampled);
        busy += engine && (*engine)->sources.utilization >= BUSY_UTILIZATION;
        if (engine || !sampled->has_python || tracker->engines.count >= PROCESSES_MAX)
            continue;
        struct ms_stats_job *job =
            ms_stats_job_open(tracker->stats_thread, sampled->label, &sampled->python.runtime);
        if (job)
            ms_vec_push(&tracker->engines, ms_engine_create(&tracker->shared, sampled, job));
    }
    tracker->shared.thinning =
        MS_MAX((busy + PROCESSES_AT_FULL_RATE - 1) / PROCESSES_AT_FULL_RATE, 1);
}

/* Adds to the statistics the cost since the last report, of the process that has lost the most. */
static void report_cost(struct ms_tracker *tracker, uint64_t now)
{
    struct ms_stats *stats = &tracker->shared.tick_context->stats;
    uint64_t most = 0;
    ms_vec_each(engine, &tracker->engines) {
        uint64_t cost = ms_overhead_take(&(*engine)->overhead);
        most = MS_MAX(most, cost);
    }
    stats->memory_cost += most;
    stats->lost_memory_events = tracker->queue.lost;
    stats->memory_time += tracker->reported_at ? now - tracker->reported_at : 0;
    tracker->reported_at = now;
}

static void act(struct ms_companion *self, const struct ms_process_set *processes, uint64_t now)
{
    struct ms_tracker *tracker = tracker_of(self);
    if (self->due)
        ms_costs_note_delay(&tracker->shared.costs, now - self->due);
    if (now >= tracker->next_search) {
        begin_engines(tracker, processes);
        ms_sigcont_timer_postpone(&tracker->sigcont_timer);
        tracker->next_search = now + SEARCH_INTERVAL;
    }
    if (now - tracker->reported_at >= REPORT_INTERVAL)
        report_cost(tracker, now);
    self->due = tracker->next_search;
    ms_vec_each(each, &tracker->engines) {
        struct ms_breakpoint_engine *engine = *each;
        if (now >= engine->due) {
            if (each > tracker->engines.items)
                tracker->shared.tick_context->serve_stops(tracker->shared.tick_context->context);
            engine->due = ms_engine_act(engine, ms_now());
        }
        self->due = MS_MIN(self->due, engine->due);
    }
    ms_event_queue_push(&tracker->queue, &tracker->shared.outbox, false);
}

static bool take_stop(struct ms_companion *self, struct ms_sampled_thread *thread,
                      const struct ms_stop *stop)
{
    struct ms_breakpoint_engine **engine = find_engine(tracker_of(self), thread->sampled);
    struct ms_traced_thread *traced =
        engine ? ms_traced_thread_find(&(*engine)->tracked, stop->tid) : NULL;
    if (traced && stop->by_event)
        ms_engine_serve(*engine, ms_probed_thread_of(traced), *stop, false);
    else if (traced && stop->signal)
        ms_engine_note_stop(*engine);
    return traced && stop->by_event;
}

static void detach(struct ms_companion *self, struct ms_sampled_process *sampled)
{
    struct ms_tracker *tracker = tracker_of(self);
    struct ms_breakpoint_engine **engine = find_engine(tracker, sampled);
    if (engine) {
        report_cost(tracker, ms_now());
        ms_engine_destroy(*engine);
        ms_vec_remove(&tracker->engines, engine - tracker->engines.items);
    }
    ms_event_queue_push(&tracker->queue, &tracker->shared.outbox, true);
    if (tracker->engines.count)
        return;
    ms_sigcont_timer_cancel(&tracker->sigcont_timer);
    self->due = tracker->next_search = tracker->reported_at = 0;
}

struct ms_tracker *ms_tracker_create(const struct ms_sampling *options)
{
    struct ms_tracker *tracker = ms_alloc(sizeof(*tracker));
    tracker->companion =
        (struct ms_companion){.advisor = {.owns_event = owns_event, .retries_call = retries_call},
                              .begin_shift = begin_shift,
                              .act = act,
                              .take_stop = take_stop,
                              .detach = detach};
    tracker->shared.costs = ms_costs_measure();
    tracker->shared.random = ms_hash_pair(ms_now(), (uint64_t)getpid());
    tracker->shared.thinning = 1;
    tracker->shared.unwinder = ms_unwinder_create();
    ms_stack_copy_init(&tracker->shared.copy, options->native);
    pthread_mutex_init(&tracker->queue.lock, NULL);
    tracker->stats_thread = ms_stats_thread_create(&tracker->queue);
    return tracker;
}

struct ms_companion *ms_tracker_companion(struct ms_tracker *tracker)
{
    return &tracker->companion;
}

void ms_tracker_collect(struct ms_tracker *tracker, struct ms_memory_events *ret)
{
    ms_event_queue_collect(&tracker->queue, ret);
}

void ms_tracker_destroy(struct ms_tracker *tracker)
{
    if (!tracker)
        return;
    if (!ms_stats_thread_destroy(tracker->stats_thread))
        return;
    struct ms_tracker_shared *shared = &tracker->shared;
    ms_stack_copy_deinit(&shared->copy);
    ms_read_cache_free(&shared->scratch);
    ms_python_stack_free(&shared->scratch_stack);
    ms_unwinder_destroy(shared->unwinder);
    ms_memory_events_free(&shared->outbox);
    ms_memory_events_free(&tracker->queue.events);
    pthread_mutex_destroy(&tracker->queue.lock);
    ms_vec_free(&tracker->engines);
    free(tracker);
}
