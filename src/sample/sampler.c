#include "memspy/sample/sampler.h"

#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <string.h>
#include <sys/eventfd.h>

#include "memspy/base/clock.h"
#include "memspy/base/thread.h"
#include "memspy/sample/admit.h"
#include "memspy/sample/companion.h"
#include "memspy/sample/cpu_time.h"
#include "memspy/sample/governor.h"
#include "memspy/sample/process_set.h"
#include "memspy/sample/schedule.h"
#include "memspy/sample/stop.h"
#include "memspy/sample/throttling.h"
#include "memspy/sample/tick.h"
#include "memspy/sample/visit.h"
#include "memspy/sample/waits.h"
#include "memspy/target/access.h"
#include "memspy/target/stop_clock.h"

/* Samples are dropped while this much is waiting for the caller, which bounds memory. */
#define BACKLOG_BYTES_MAX ((size_t)64 << 20)
/*
 * Releasing a thread before its requested stop could leave it an EINTR. So pending stops get this
 * long at a change of shift, and at the end of sampling.
 */
#define SHIFT_CHANGE_PATIENCE (50 * MS_MILLISECOND)
#define FINAL_PATIENCE (300 * MS_MILLISECOND)
/* A thread that always stops again at once must not keep the sampler from its deadline. */
#define SERVING_TIME_MAX (100 * MS_MILLISECOND)
/* The end of a process is noticed this soon, however low the rate. */
#define PULSE_INTERVAL (100 * MS_MILLISECOND)
/*
 * The sampler counts as stuck after this many checks without a heartbeat. Checks are counted rather
 * than time, since memspy as a whole may have been stopped.
 */
#define MISSED_HEARTBEATS_MAX 40
/* Missed ticks give their weight to the next one, unless that would have to stand for longer. */
#define MERGED_TIME_MAX MS_SECOND
/* With fewer threads than this in all, the first tick has the time to find them. */
#define PREPARED_THREADS_MIN 32
/* The sampler's share of --max-overhead when there is a companion, which gets the rest. */
#define SHARE_BESIDE_COMPANION 0.25

struct ms_sampler {
    struct ms_sampling options;
    int finish_fd;
    pthread_t supervisor;
    /*
     * The supervisor for the next start. The last one creates it, since a thread created by the
     * caller would inherit the caller's low priority.
     */
    pthread_t standby;
    bool has_standby;
    bool dismissed; /* the standby thread is to exit */
    sem_t start_signal;
    bool running;
    atomic_bool letting_go;
    atomic_uint heartbeat; /* for the caller to see that the work goes on */
    unsigned last_heartbeat;
    uint64_t next_heartbeat_check;
    unsigned missed_heartbeats;

    /* While the sampler runs, only its background threads use these. */
    struct ms_process_set processes;
    struct ms_governor governor;
    struct ms_tick_context tick_context;
    struct ms_schedule schedule;
    struct ms_throttling throttling;
    uint64_t deadline;
    uint64_t shift_change_deadline;
    bool is_prepared;
    bool ticked;
    bool is_in_tick;
    bool failed;
    bool done;

    /* Guards what is handed to the caller: @events and @backlog_bytes. */
    pthread_mutex_t lock;
    struct ms_sampler_events events;
    size_t backlog_bytes;
};

struct ms_sampler *ms_sampler_create(const struct ms_sampling *options,
                                     struct ms_companion *companion)
{
    struct ms_sampler *sampler = ms_alloc(sizeof(*sampler));
    sampler->options = *options;
    sampler->finish_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    sampler->tick_context.options = &sampler->options;
    sampler->tick_context.companion = companion;
    sampler->tick_context.tracer = ms_tracer_create(companion ? &companion->advisor : NULL);
    ms_stack_copy_init(&sampler->tick_context.copy, options->native);
    sampler->tick_context.copy.keeps_wait_context = options->single_tick;
    sampler->tick_context.copy.marks_pauses = !options->single_tick;
    sampler->governor = (struct ms_governor){
        .asked_period = options->period,
        .max_overhead = options->max_overhead * (companion ? SHARE_BESIDE_COMPANION : 1)};
    sem_init(&sampler->start_signal, 0, 0);
    pthread_mutex_init(&sampler->lock, NULL);
    return sampler;
}

bool ms_sampler_destroy(struct ms_sampler *sampler)
{
    if (!sampler)
        return true;
    ms_sampler_detach(sampler);
    /* A thread that is stuck may still wake, so what it uses is not freed. */
    if (sampler->running)
        return false;
    if (sampler->has_standby) {
        sampler->dismissed = true;
        sem_post(&sampler->start_signal);
        pthread_join(sampler->standby, NULL);
    }
    ms_process_set_free(&sampler->processes);
    ms_sampler_events_free(&sampler->events);
    ms_vec_free(&sampler->tick_context.samples);
    ms_stack_copy_deinit(&sampler->tick_context.copy);
    ms_stack_copy_deinit(&sampler->tick_context.python_copy);
    ms_tracer_destroy(sampler->tick_context.tracer);
    ms_close_at(&sampler->finish_fd);
    pthread_mutex_destroy(&sampler->lock);
    free(sampler);
    return true;
}

int ms_sampler_add(struct ms_sampler *sampler, pid_t pid, bool patient, struct ms_error *err)
{
    /* A seccomp filter may kill rather than refuse, so check before making the call. */
    struct ms_privileges privileges = ms_own_privileges();
    bool needs_barred_call =
        privileges.barred_call &&
        (!sampler->options.nonblocking || strcmp(privileges.barred_call, "ptrace") != 0);
    if (needs_barred_call)
        return ms_check_seccomp(&privileges, err);

    struct ms_sampled_process *sampled = NULL;
    if (ms_sampled_process_open(pid, ms_sampling_unwinds(&sampler->options), &sampled, err) < 0 ||
        (!patient && ms_admit(sampled, &sampler->options, err) < 0)) {
        ms_sampled_process_close(sampled);
        return -1;
    }
    ms_process_set_add(&sampler->processes, sampled);
    /* The first perf event is slow to open, which would cost a recording its first ticks. */
    if (!sampler->options.nonblocking && !sampler->options.single_tick)
        ms_stop_clocks_exist();
    return 0;
}

struct ms_process_label *ms_sampler_first_process(const struct ms_sampler *sampler)
{
    return sampler->processes.members.items[0]->label;
}

struct ms_sampled_process *ms_sampler_process(struct ms_sampler *sampler,
                                              const struct ms_process_label *label)
{
    ms_vec_each(sampled, &sampler->processes.members) {
        if ((*sampled)->label == label && !sampler->running)
            return *sampled;
    }
    return NULL;
}

/* Hands the sizes over. A process's end is never dropped, or it would seem alive for ever. */
static void publish_sizes(struct ms_sampler *sampler)
{
    struct ms_gauge_reader *reader = &sampler->processes.gauge_reader;
    ms_page_events *page_events = &sampler->processes.page_events;
    bool is_full = sampler->backlog_bytes > BACKLOG_BYTES_MAX;
    ms_vec_each(gauge, &reader->gauges) {
        if (is_full && gauge->resident)
            ms_process_label_release(gauge->process);
        else
            ms_vec_push(&sampler->events.gauges, *gauge);
    }
    ms_vec_each(end, &reader->ends)
        ms_vec_push(&sampler->events.ends, *end);
    /* A release is never dropped either, but there are no more of those than were rises. */
    ms_vec_each(event, page_events) {
        if (is_full && event->bytes > 0) {
            ms_thread_label_release(event->thread);
            ms_trace_release(event->trace);
        } else {
            ms_vec_push(&sampler->events.page_events, *event);
        }
    }
    sampler->backlog_bytes += reader->gauges.count * sizeof(struct ms_gauge) +
                              page_events->count * sizeof(struct ms_page_event);
    reader->gauges.count = reader->ends.count = page_events->count = 0;
}

/* Hands the tick context's samples to the caller, or drops them if the caller is far behind. */
static void publish(struct ms_sampler *sampler)
{
    struct ms_tick_context *tick_context = &sampler->tick_context;
    struct ms_sampler_events *events = &sampler->events;
    pthread_mutex_lock(&sampler->lock);
    if (sampler->backlog_bytes > BACKLOG_BYTES_MAX) {
        ms_vec_each(sample, &tick_context->samples) {
            tick_context->stats.dropped[MS_DROP_BACKLOG] += sample->ticks;
            tick_context->stats.samples -= sample->ticks;
        }
        ms_samples_clear(&tick_context->samples);
    }
    ms_vec_each(sample, &tick_context->samples) {
        bool own_trace = sample->trace && sample->trace->references == 1;
        sampler->backlog_bytes +=
            sizeof(*sample) + (own_trace ? sample->trace->count * sizeof(struct ms_entry) : 0);
        ms_vec_push(&events->samples, *sample);
    }
    tick_context->samples.count = 0;
    events->stats = tick_context->stats;
    events->problem = tick_context->problem;
    events->refusal = tick_context->refusal;
    events->failed = sampler->failed || sampler->processes.failed;
    events->targets_ended = sampler->processes.ended;
    publish_sizes(sampler);
    pthread_mutex_unlock(&sampler->lock);
}

/*
 * Returns whether the heartbeat has stopped. Reading a page can block for ever: on a dead file
 * server, or on a userfaultfd that nobody serves.
 */
static bool is_stuck(struct ms_sampler *sampler)
{
    uint64_t now = ms_now();
    if (now >= sampler->next_heartbeat_check) {
        unsigned heartbeat = sampler->heartbeat;
        sampler->missed_heartbeats =
            heartbeat == sampler->last_heartbeat ? sampler->missed_heartbeats + 1 : 0;
        sampler->last_heartbeat = heartbeat;
        sampler->next_heartbeat_check = now + PULSE_INTERVAL / 2;
    }
    return sampler->running && sampler->missed_heartbeats >= MISSED_HEARTBEATS_MAX;
}

static void clear_events(struct ms_sampler_events *events)
{
    ms_samples_clear(&events->samples);
    ms_gauges_clear(&events->gauges);
    ms_page_events_clear(&events->page_events);
    ms_process_ends_clear(&events->ends);
}

void ms_sampler_collect(struct ms_sampler *sampler, struct ms_sampler_events *events)
{
    clear_events(events);
    struct ms_sampler_events empty = *events;
    pthread_mutex_lock(&sampler->lock);
    *events = sampler->events;
    sampler->events.samples = empty.samples;
    sampler->events.gauges = empty.gauges;
    sampler->events.page_events = empty.page_events;
    sampler->events.ends = empty.ends;
    sampler->backlog_bytes = 0;
    pthread_mutex_unlock(&sampler->lock);
    if (!events->finished && is_stuck(sampler)) {
        events->finished = events->failed = true;
        ms_error_set(&events->problem, MS_ERR_SYSTEM, MS_BLOCKED_READ_TEXT);
    }
}

void ms_sampler_events_free(struct ms_sampler_events *events)
{
    clear_events(events);
    ms_vec_free(&events->page_events);
    ms_vec_free(&events->ends);
    ms_vec_free(&events->samples);
    ms_vec_free(&events->gauges);
}

static void tick(struct ms_sampler *sampler, uint64_t now)
{
    struct ms_tick_context *tick_context = &sampler->tick_context;
    struct ms_stats *stats = &tick_context->stats;
    uint64_t weight = sampler->options.period;
    uint64_t missed = ms_schedule_advance(&sampler->schedule, MS_MIN(now, sampler->deadline));
    uint64_t merged = missed * weight <= MERGED_TIME_MAX ? missed : 0;
    struct ms_tick_span span = {
        .time = now - merged * weight, .weight = (merged + 1) * weight, .samples = 1};
    sampler->is_in_tick = true;
    bool counts = ms_tick(tick_context, &sampler->processes, span, now, missed > merged);
    sampler->is_in_tick = false;
    sampler->ticked = true;
    if (!counts)
        return;
    stats->ticks++;
    stats->missed_ticks += missed;
    stats->merged_ticks += merged;
    stats->time += (missed + 1) * weight;

    sampler->options.period = ms_governor_review(&sampler->governor, stats, weight);
    if (sampler->options.period != weight)
        ms_schedule_set_period(&sampler->schedule, sampler->options.period);
}

/* Waits until @deadline for one stop, and handles it. Returns false if none came. */
static bool serve_stop(struct ms_sampler *sampler, uint64_t deadline)
{
    struct ms_stop stop;
    sampler->heartbeat++;
    if (!ms_tracer_next(sampler->tick_context.tracer, deadline, &stop))
        return false;
    struct ms_companion *companion = sampler->tick_context.companion;
    /* A new thread cannot be added to the table of threads while a tick walks it. */
    pid_t tid = stop.creator && !sampler->is_in_tick ? stop.creator : stop.tid;
    struct ms_sampled_thread *thread = ms_process_set_find_thread(&sampler->processes, tid);
    bool lets_go =
        thread && stop.got_ignored_signal && ms_count_ignored_signal(thread->sampled, ms_now());
    pid_t main_tid = thread ? thread->sampled->process.pid : 0;
    if (!companion || !thread || !companion->take_stop(companion, thread, &stop))
        ms_visit_stop(&sampler->tick_context, stop.creator ? NULL : thread, &stop);
    /* Each further signal is a risk, so the main thread does not wait for the companion's poll. */
    if (lets_go)
        ms_tracer_dismiss(sampler->tick_context.tracer, main_tid, MS_KEEPER_ANY);
    return true;
}

static void serve_waiting_stops(void *context)
{
    if (!serve_stop(context, 0))
        return;
    for (uint64_t end = ms_now() + SERVING_TIME_MAX; ms_now() < end && serve_stop(context, 0);)
        continue;
}

/* Checks the threads whose stops are pending. Returns how many stops can be expected soon. */
static size_t follow_up(struct ms_sampler *sampler)
{
    size_t expected = 0;
    ms_pid_list asked = {0};
    sampler->tick_context.follow_up_at = MS_NEVER;
    ms_tracer_list_asked(sampler->tick_context.tracer, &asked);
    ms_vec_each(tid, &asked) {
        struct ms_sampled_thread *thread = ms_process_set_find_thread(&sampler->processes, *tid);
        if (thread)
            ms_stop_follow_up(&sampler->tick_context, thread);
        expected += thread && thread->pending.request && !thread->pending.is_long_sleep;
    }
    ms_vec_free(&asked);
    return expected;
}

static bool is_over(const struct ms_sampler *sampler, uint64_t now)
{
    return sampler->letting_go || sampler->processes.ended || now >= sampler->deadline ||
           (sampler->options.single_tick && sampler->ticked);
}

static bool shift_must_change(struct ms_sampler *sampler, uint64_t now)
{
    if (!ms_tracer_wants_new_shift(sampler->tick_context.tracer)) {
        sampler->shift_change_deadline = MS_NEVER;
        return false;
    }
    sampler->shift_change_deadline =
        MS_MIN(sampler->shift_change_deadline, now + SHIFT_CHANGE_PATIENCE);
    return !sampler->tick_context.pending_stops || now >= sampler->shift_change_deadline;
}

static void detach_companion(struct ms_sampler *sampler)
{
    struct ms_companion *companion = sampler->tick_context.companion;
    for (size_t i = 0; companion && i < sampler->processes.members.count; i++)
        companion->detach(companion, sampler->processes.members.items[i]);
}

static void await_last_stops(struct ms_sampler *sampler)
{
    uint64_t start = ms_now();
    for (uint64_t now = start; (now < start + FINAL_PATIENCE && follow_up(sampler)) ||
                               (now < start + MS_FINISH_CALL_TIMEOUT &&
                                ms_tracer_is_finishing_call(sampler->tick_context.tracer));
         now = ms_now()) {
        serve_stop(sampler, now + MS_FOLLOW_UP_DELAY);
        serve_waiting_stops(sampler);
    }
}

/*
 * Takes a first look at the threads, if they are so many that it lasts for many ticks. The duration
 * counts from its end, or one sample of each thread would have to stand for all that time. Returns
 * the time for the first tick, which would have been @start.
 */
static uint64_t prepare(struct ms_sampler *sampler, uint64_t start)
{
    size_t threads = 0;
    sampler->is_prepared = true;
    ms_vec_each(sampled, &sampler->processes.members)
        threads += ms_process_thread_count(&(*sampled)->process);
    if (threads < PREPARED_THREADS_MIN || sampler->options.single_tick)
        return start;
    ms_vec_each(sampled, &sampler->processes.members)
        ms_visit_prepare(&sampler->tick_context, *sampled);
    ms_process_set_read_memory(&sampler->processes, &sampler->tick_context);
    uint64_t now = ms_now();
    sampler->deadline += sampler->deadline == MS_NEVER ? 0 : now - start;
    ms_schedule_start(&sampler->schedule, sampler->options.period, now);
    ms_process_set_update(&sampler->processes, &sampler->tick_context, now, true);
    return now;
}

/* The sampling loop. Runs on the tracer's thread until sampling is over or the shift must end. */
static bool shift(void *context)
{
    struct ms_sampler *sampler = context;
    struct ms_companion *companion = sampler->tick_context.companion;
    sampler->tick_context.serve_stops = serve_waiting_stops;
    sampler->tick_context.context = sampler;
    sampler->shift_change_deadline = sampler->tick_context.follow_up_at = MS_NEVER;
    if (companion)
        companion->begin_shift(companion, &sampler->tick_context);
    uint64_t now = ms_now();
    for (uint64_t pulse = now + PULSE_INTERVAL;
         !is_over(sampler, now) && !shift_must_change(sampler, now); now = ms_now()) {
        uint64_t wake = MS_MIN(MS_MIN(sampler->schedule.due, pulse),
                               MS_MIN(sampler->deadline, sampler->shift_change_deadline));
        /* Stops come first, even when ticks are overdue: a thread is waiting in each. */
        uint64_t follow_up_at =
            sampler->tick_context.pending_stops ? sampler->tick_context.follow_up_at : MS_NEVER;
        bool served = serve_stop(
            sampler, MS_MIN(MS_MIN(wake, follow_up_at), companion ? companion->due : MS_NEVER));
        if (sampler->tick_context.has_map_call_ended)
            ms_process_set_read_memory(&sampler->processes, &sampler->tick_context);
        now = ms_now();
        if (!served && now >= sampler->tick_context.follow_up_at)
            follow_up(sampler);
        if (!served && companion && now >= companion->due)
            companion->act(companion, &sampler->processes, now);
        if (served || now < wake || now >= sampler->deadline)
            continue;
        bool is_due = now >= sampler->schedule.due;
        ms_process_set_update(&sampler->processes, &sampler->tick_context, now, is_due);
        if (!sampler->processes.ended && !sampler->is_prepared)
            now = prepare(sampler, now);
        if (!sampler->processes.ended && is_due)
            tick(sampler, now);
        ms_process_set_read_memory(&sampler->processes, &sampler->tick_context);
        /* The companion works on threads between the ticks. */
        if (is_due && !companion)
            ms_idle_processes_choose(&sampler->processes.idle, &sampler->processes.members, now);
        if (!sampler->options.single_tick)
            ms_throttling_update(&sampler->throttling,
                                 sampler->processes.members.items[0]->process.pid,
                                 &sampler->tick_context.stats);
        publish(sampler);
        pulse = now + PULSE_INTERVAL;
    }

    ms_idle_processes_catch_up(&sampler->processes.idle);
    sampler->done = is_over(sampler, now);
    if (sampler->done && !sampler->processes.ended && !sampler->options.single_tick)
        ms_process_set_note_last_ends(&sampler->processes, &sampler->tick_context, now);
    if (sampler->done) {
        detach_companion(sampler);
        sampler->is_in_tick = true;
        ms_vec_each(sampled, &sampler->processes.members)
            ms_visit_finish(&sampler->tick_context, *sampled);
        sampler->is_in_tick = false;
        await_last_stops(sampler);
    }
    ms_register_sampler_close(&sampler->tick_context.register_sampler);
    ms_vec_each(sampled, &sampler->processes.members) {
        ms_visit_detach(&sampler->tick_context, *sampled);
        if (sampler->done)
            ms_cpu_time_finish(&sampler->tick_context, *sampled, true);
    }
    publish(sampler);
    return !sampler->done;
}

/* The supervisor thread: runs one shift after another until sampling is over. */
static void *supervise(void *context)
{
    struct ms_sampler *sampler = context;
    while (sem_wait(&sampler->start_signal) < 0)
        continue;
    if (sampler->dismissed)
        return NULL;
    while (!sampler->done) {
        if (ms_tracer_run_shift(sampler->tick_context.tracer, shift, sampler,
                                &sampler->tick_context.problem) < 0)
            sampler->failed = sampler->done = true;
    }
    if (sampler->failed)
        detach_companion(sampler);
    if (!sampler->options.single_tick) {
        ms_process_set_finish(&sampler->processes, &sampler->tick_context);
        ms_throttling_finish(&sampler->throttling, &sampler->tick_context.stats);
    }
    publish(sampler);
    if (sampler->letting_go && !sampler->failed && !sampler->processes.ended) {
        sampler->has_standby = pthread_create(&sampler->standby, NULL, supervise, sampler) == 0;
        return NULL;
    }
    pthread_mutex_lock(&sampler->lock);
    sampler->events.finished = true;
    pthread_mutex_unlock(&sampler->lock);
    eventfd_write(sampler->finish_fd, 1);
    return NULL;
}

static int take_supervisor(struct ms_sampler *sampler)
{
    if (sampler->has_standby) {
        sampler->supervisor = sampler->standby;
        sampler->has_standby = false;
        return 0;
    }
    return ms_thread_start(&sampler->supervisor, supervise, sampler);
}

int ms_sampler_start(struct ms_sampler *sampler, struct ms_error *err)
{
    if (sampler->running)
        return 0;
    uint64_t now = ms_now();
    eventfd_t ignored;
    eventfd_read(sampler->finish_fd, &ignored);
    if (!sampler->deadline)
        sampler->deadline = sampler->options.duration ? now + sampler->options.duration : MS_NEVER;
    ms_schedule_start(&sampler->schedule, sampler->options.period, now);
    sampler->letting_go = sampler->done = sampler->ticked = sampler->events.finished = false;

    int failure = sampler->finish_fd < 0 ? EMFILE : take_supervisor(sampler);
    if (failure)
        return ms_fail(err, MS_ERR_SYSTEM, "cannot start sampling: %s", strerror(failure));
    sem_post(&sampler->start_signal);
    sampler->running = true;
    sampler->missed_heartbeats = 0;
    return 0;
}

void ms_sampler_join(struct ms_sampler *sampler)
{
    while (sampler->running && !is_stuck(sampler)) {
        struct timespec deadline = ms_timespec(ms_now() + PULSE_INTERVAL);
        sampler->running = pthread_clockjoin_np(sampler->supervisor, NULL, CLOCK_MONOTONIC,
                                                &deadline) == ETIMEDOUT;
    }
}

void ms_sampler_detach(struct ms_sampler *sampler)
{
    sampler->letting_go = true;
    ms_tracer_wake();
    ms_sampler_join(sampler);
}

int ms_sampler_finish_fd(const struct ms_sampler *sampler)
{
    return sampler->finish_fd;
}
