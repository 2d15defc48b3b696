#include "memspy/memory/fault_engine.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>

#include "memspy/base/fd_limit.h"
#include "memspy/sample/calling_thread.h"
#include "memspy/target/pagemap.h"
#include "memspy/target/perf_event.h"

/*
 * The share of --max-overhead that the engine may use, and the seconds for which it can save that
 * up. Breakpoints get less while it does. With smaller savings, a spike has fewer samples.
 */
#define BUDGET_SHARE 0.3
#define SAVED_SECONDS 1.5
/* With full savings, stops come this many times as often as the budget can keep up. */
#define SPENDING_FACTOR 4
/* The most by which one stop changes the number of faults between stops, and that number's limit.
 */
#define PERIOD_STEP 2
#define PERIOD_MAX 1e6
/*
 * Growth that breakpoints can explain gets about this many samples of faults, up to a period of
 * SPARING_PERIOD_MAX. More would take the budget from breakpoints, which are the better evidence.
 */
#define WATCHED_GROWTH_SAMPLES 16
#define SPARING_PERIOD_MAX 24
/* Samples of small pages in a row, after which a thread's period may begin to grow to that. */
#define SPARING_FROM 24
/* A thread that has not stopped for this long has its period divided by IDLE_STEP. */
#define IDLE_TIME (20 * MS_MILLISECOND)
#define IDLE_STEP 8
#define POLL_INTERVAL (10 * MS_MILLISECOND)
/* The time constant of recent_share, in seconds. */
#define SHARE_TIME_CONSTANT 1.0
/* How long the events stay closed after they have cost more than the budget by merely being there.
 */
#define OFF_TIME (5 * MS_SECOND)
/* The most bytes that one fault brings in: all that a page of the page table maps. */
#define HUGE_PAGE_SIZE (ms_kernel_page_size() / sizeof(uint64_t) * ms_kernel_page_size())
/* A rise of fewer bytes may be a single fault. */
#define RISE_MARGIN (UINT64_C(2) << 20)
/* In nanoseconds: what a perf event adds to each fault that it counts. */
#define COUNTING_COST 100
/* And what the log adds, on average. */
#define LOGGING_COST 40
/* A log has one in this many faults, and so one of any sample whose pages are all touched anew. */
#define LOG_PERIOD (MS_PROBE_PRECEDING_MAX + 1)
/*
 * A page that stays can fault too, after a fork or for NUMA balancing. For this many stops after
 * one such, no fault is taken to show that its page had been given back.
 */
#define DOUBTFUL_STOPS 16
/* A thread that was traced from its start counts as short-lived for this long. */
#define SHORT_LIFE (20 * MS_MILLISECOND)

struct fault_thread {
    struct ms_traced_thread traced; /* first, to convert from it */
    struct ms_perf_event event;
    struct ms_perf_event kernel_log;
    struct ms_perf_event user_log;
    double period; /* the mean number of faults between stops */
    uint64_t stopped_at;
    uint64_t resumed_at;    /* from its last sample */
    uint64_t work_after;    /* memspy's time on that sample from then on */
    uint64_t started_at;    /* if it was traced from its start */
    uint64_t faults;        /* by the kernel's count, at the last stop of its short life */
    uint64_t place;         /* of its last sample */
    uint64_t page_size;     /* the most that each fault of that sample may have brought in */
    uint64_t small_samples; /* in a row, that stood for no huge page */
    bool found_data;        /* the page of its last sample was not all zeros */
};

static struct fault_thread *find(const struct ms_fault_engine *engine, pid_t tid)
{
    return (struct fault_thread *)ms_traced_thread_find(&engine->tracked, tid);
}

static struct ms_traced_thread *open_thread(struct ms_tracked_process *tracked, pid_t tid,
                                            int signal, struct ms_error *err)
{
    (void)tracked;
    struct fault_thread *faulting = ms_alloc(sizeof(*faulting));
    *faulting = (struct fault_thread){
        .traced = {.tid = tid, .signal = signal}, .period = 1, .page_size = ms_kernel_page_size()};
    if (ms_perf_event_open_faults(&faulting->event, tid, signal, 1, err) < 0) {
        int failure = errno;
        free(faulting);
        errno = failure;
        return NULL;
    }
    faulting->kernel_log.fd = faulting->user_log.fd = -1;
    if (ms_fd_can_spare(faulting->event.fd))
        ms_perf_event_open_fault_log(&faulting->kernel_log, tid, LOG_PERIOD, true);
    return &faulting->traced;
}

static void close_thread(struct ms_tracked_process *tracked, struct ms_traced_thread *traced)
{
    (void)tracked;
    struct fault_thread *faulting = (struct fault_thread *)traced;
    ms_perf_event_close(&faulting->event);
    ms_perf_event_close(&faulting->kernel_log);
    ms_perf_event_close(&faulting->user_log);
    free(faulting);
}

static void set_seized(struct ms_tracked_process *tracked, struct ms_traced_thread *traced,
                       bool is_seized)
{
    (void)tracked;
    ms_perf_event_switch(&((struct fault_thread *)traced)->event, is_seized);
}

static uint64_t switch_cost(const struct ms_costs *costs, struct ms_traced_thread *traced)
{
    (void)traced;
    return costs->switch_events;
}

struct ms_fault_engine *ms_fault_engine_create(struct ms_tracker_shared *shared,
                                               struct ms_sampled_process *sampled)
{
    static const struct ms_traced_thread_ops ops = {.open = open_thread,
                                                    .close = close_thread,
                                                    .set_seized = set_seized,
                                                    .switch_cost = switch_cost};
    struct ms_fault_engine *engine = ms_alloc(sizeof(*engine));
    struct ms_budget *budget = &engine->tracked.budget;
    ms_tracked_init(&engine->tracked, shared, sampled, &ops, MS_KEEPER_FAULTS,
                    shared->tick_context->options->max_overhead * BUDGET_SHARE);
    budget->savings_max = (int64_t)(budget->share * SAVED_SECONDS * MS_SECOND);
    budget->balance = budget->savings_max / 2;
    engine->pagemap = -1;
    return engine;
}

void ms_fault_engine_destroy(struct ms_fault_engine *engine)
{
    ms_traced_threads_remove(&engine->tracked);
    engine->tracked.sampled->rises.reserved = 0;
    ms_close_at(&engine->pagemap);
    free(engine);
}

static double saved_share(const struct ms_fault_engine *engine)
{
    return (double)engine->tracked.budget.balance / (double)engine->tracked.budget.savings_max;
}

/* Returns the nanoseconds between two stops of a thread, which grow as the savings run out. */
static double stop_interval(const struct ms_fault_engine *engine)
{
    const struct ms_tracked_process *tracked = &engine->tracked;
    double cost = (double)(2 * tracked->shared->costs.stop + tracked->shared->costs.wake);
    return cost / tracked->budget.share * (double)tracked->shared->thinning *
           pow(SPENDING_FACTOR, 1 - 2 * MS_MAX(saved_share(engine), -2));
}

/* Only a thread that has long faulted in small pages is spared, since huge ones each need a stop.
 */
static double least_period(const struct ms_fault_engine *engine,
                           const struct fault_thread *faulting)
{
    double pages = (double)engine->watched_growth / (double)ms_kernel_page_size();
    double period =
        MS_MIN(pages / WATCHED_GROWTH_SAMPLES, (double)faulting->small_samples - SPARING_FROM);
    return MS_MAX(MS_MIN(period, SPARING_PERIOD_MAX), 1);
}

/* The gap is random, so that no loop stays in step with it. */
static void set_period(struct ms_fault_engine *engine, struct fault_thread *faulting, double period)
{
    faulting->period = MS_MIN(MS_MAX(period, 1), PERIOD_MAX);
    double gap = faulting->period * (0.5 + ms_tracker_random(engine->tracked.shared));
    ms_perf_event_set_delay(&faulting->event, faulting->period < 2 ? 1 : (uint64_t)gap);
}

static uint64_t recent_rise(struct ms_fault_engine *engine)
{
    uint64_t unclaimed = engine->tracked.sampled->pages.unclaimed;
    engine->stale = MS_MIN(engine->stale, unclaimed);
    return unclaimed - engine->stale;
}

/* Returns the most faults that the thread can have taken since its last stop. */
static uint64_t outstanding_faults(const struct fault_thread *faulting)
{
    return faulting->traced.is_seized ? faulting->event.period : 0;
}

/* Each fault brought in a page. If they may have been larger, the resident size tells by how much.
 */
static uint64_t bytes_of(struct ms_fault_engine *engine, const struct fault_thread *faulting,
                         uint64_t faults)
{
    uint64_t rise = recent_rise(engine);
    /* The other threads will claim their own faults, at their next stops. */
    ms_vec_each(traced, &engine->tracked.threads) {
        const struct fault_thread *other = (const struct fault_thread *)*traced;
        if (other != faulting)
            rise -= MS_MIN(rise, outstanding_faults(other) * ms_kernel_page_size());
    }
    return MS_MAX(faults * ms_kernel_page_size(), MS_MIN(rise, faults * faulting->page_size));
}

/* Starts a running thread's count anew. Its faults since the last stop go to that stop's sample. */
static void shorten_period(struct ms_fault_engine *engine, struct fault_thread *faulting,
                           double period)
{
    struct ms_tracked_process *tracked = &engine->tracked;
    uint64_t faults = ms_perf_event_take_count(&faulting->event).hits;
    ms_page_samples_extend(
        &tracked->sampled->pages, faulting->place,
        MS_MIN(bytes_of(engine, faulting, faults), tracked->sampled->pages.unclaimed));
    set_period(engine, faulting, period);
    faulting->stopped_at = ms_now();
    ms_budget_spend(&tracked->budget, 3 * tracked->shared->costs.interrupt);
}

/* Returns the bytes that the threads may have faulted in since their last stops. */
static uint64_t outstanding_bytes(const struct ms_fault_engine *engine)
{
    uint64_t bytes = 0;
    ms_vec_each(traced, &engine->tracked.threads) {
        const struct fault_thread *faulting = (const struct fault_thread *)*traced;
        bytes += outstanding_faults(faulting) * faulting->page_size;
    }
    return bytes;
}

/* A long period suits a thread that faults fast, but not once it is idle or gets huge pages. */
static void review_periods(struct ms_fault_engine *engine, uint64_t now)
{
    struct ms_sampled_process *sampled = engine->tracked.sampled;
    bool is_outrun = now - sampled->pages.rose_at < POLL_INTERVAL &&
                     recent_rise(engine) > outstanding_bytes(engine) + RISE_MARGIN;
    /* The last faults of a rise must not go to the next piece of work, however rare stops are. */
    bool has_ended =
        now - MS_MIN(now, sampled->pages.rose_at) >= IDLE_TIME && recent_rise(engine) > RISE_MARGIN;
    double idle_time = MS_MAX((double)IDLE_TIME, SPENDING_FACTOR * stop_interval(engine));
    ms_vec_each(traced, &engine->tracked.threads) {
        struct fault_thread *faulting = (struct fault_thread *)*traced;
        bool is_idle = has_ended || (double)(now - MS_MIN(now, faulting->stopped_at)) >= idle_time;
        faulting->small_samples *= !is_outrun;
        double least = least_period(engine, faulting);
        if (outstanding_faults(faulting) > 1 && faulting->period > least && (is_idle || is_outrun))
            shorten_period(engine, faulting,
                           is_outrun ? 1 : MS_MAX(faulting->period / IDLE_STEP, least));
        else if (is_idle)
            faulting->page_size = ms_kernel_page_size();
    }
    if ((double)(now - sampled->pages.rose_at) >= idle_time)
        engine->stale = sampled->pages.unclaimed;
    sampled->rises.reserved = outstanding_bytes(engine);
}

static void follow_new_threads(struct ms_fault_engine *engine)
{
    bool can_pay = saved_share(engine) > 0.25;
    ms_traced_threads_set_keepers(
        &engine->tracked,
        MS_KEEPER_FAULTS |
            (engine->short_threads.are_wanted && can_pay ? MS_KEEPER_OF_NEW_THREADS : 0));
}

static void poll_threads(struct ms_fault_engine *engine, uint64_t now)
{
    struct ms_tracked_process *tracked = &engine->tracked;
    double seconds = ms_seconds(MS_MIN(now - engine->polled_at, MS_SECOND));
    engine->polled_at = now;
    if (now >= engine->off_until)
        ms_traced_threads_update(tracked, now);
    ms_budget_spend(&tracked->budget, tracked->switch_cost - engine->paid_switches);
    engine->paid_switches = tracked->switch_cost;
    /* No period is long enough for the cost of context switches, or of a storm of signals. */
    if (saved_share(engine) < -0.5 && tracked->threads.count) {
        ms_traced_threads_remove(tracked);
        engine->off_until = now + OFF_TIME;
    }
    double share = ms_seconds(tracked->budget.spent - engine->spent_at_poll) / seconds;
    engine->recent_share +=
        (share - engine->recent_share) * seconds / (seconds + SHARE_TIME_CONSTANT);
    engine->spent_at_poll = tracked->budget.spent;
    ms_short_threads_review(&engine->short_threads, tracked->sampled, now);
    follow_new_threads(engine);
}

static void read_user_logs(struct ms_fault_engine *engine)
{
    ms_vec_each(traced, &engine->tracked.threads) {
        struct fault_thread *faulting = (struct fault_thread *)*traced;
        for (uint64_t address; ms_perf_event_next_sample(&faulting->user_log, &address);)
            ms_page_samples_note_fault(&engine->tracked.sampled->pages, address);
    }
}

void ms_fault_engine_act(struct ms_fault_engine *engine, uint64_t now)
{
    ms_budget_accrue(&engine->tracked.budget, now);
    if (now - engine->polled_at >= POLL_INTERVAL)
        poll_threads(engine, now);
    review_periods(engine, now);
    read_user_logs(engine);
}

const struct ms_perf_event *ms_fault_engine_event(const struct ms_fault_engine *engine, pid_t tid,
                                                  int signal, int fd)
{
    const struct fault_thread *faulting = find(engine, tid);
    return faulting && faulting->event.fd == fd && faulting->traced.signal == signal
               ? &faulting->event
               : NULL;
}

static uint64_t latest_address(struct ms_perf_event *event)
{
    uint64_t latest = 0;
    for (uint64_t address; ms_perf_event_next_sample(event, &address);)
        latest = address;
    return latest;
}

uint64_t ms_fault_engine_kernel_address(struct ms_fault_engine *engine, pid_t tid)
{
    struct fault_thread *faulting = find(engine, tid);
    if (!faulting || !latest_address(&faulting->kernel_log))
        return 0;
    /* A full log takes no more, so its last entry may be old. */
    ms_sleep(2 * LOG_PERIOD * MS_MICROSECOND);
    return latest_address(&faulting->kernel_log);
}

/* The instruction that faulted has not run again yet, so a new page is still all zeros. */
static bool holds_data(const struct ms_fault_engine *engine, uint64_t address)
{
    uint64_t words[MS_PAGE_SIZE / sizeof(uint64_t)];
    uint64_t bits = 0;
    if (!ms_peek(ms_tracked_reader(&engine->tracked), address & -MS_PAGE_SIZE, words,
                 sizeof(words)))
        return false;
    for (size_t i = 0; i < MS_COUNT(words); i++)
        bits |= words[i];
    return bits;
}

/* Fills in the address and the kind. Returns false for a fault that made no page resident. */
static bool examine_page(struct ms_fault_engine *engine, struct fault_thread *faulting,
                         struct ms_page_sample *sample)
{
    struct ms_page_probe probe = {.state = MS_PAGE_OWN, .has_neighbours = true};
    if (engine->pagemap < 0)
        engine->pagemap =
            ms_process_open_file(&engine->tracked.sampled->process, "pagemap", O_RDONLY);
    sample->address = latest_address(&faulting->event);
    if (sample->address && !ms_pagemap_probe(engine->pagemap, sample->address, &probe))
        sample->address = 0;
    if (!ms_fd_can_spare(engine->pagemap))
        ms_close_at(&engine->pagemap);
    faulting->found_data =
        probe.state == MS_PAGE_OWN && sample->address && holds_data(engine, sample->address);
    bool is_copy =
        faulting->found_data && ms_account_job_shares_pages(engine->tracked.sampled->account);
    sample->kind = probe.state == MS_PAGE_OF_FILE ? MS_PAGES_OF_FILE
                   : is_copy                      ? MS_PAGES_COPIED
                                                  : MS_PAGES_NEW;
    sample->preceding = probe.preceding;
    faulting->page_size = probe.has_neighbours && sample->kind != MS_PAGES_COPIED
                              ? HUGE_PAGE_SIZE
                              : ms_kernel_page_size();
    return probe.state == MS_PAGE_OWN || probe.state == MS_PAGE_OF_FILE;
}

/* Sets the next gap, and returns how many threads this one stands for. */
static double pace(struct ms_fault_engine *engine, struct fault_thread *faulting,
                   struct ms_sampled_thread *thread, uint64_t now)
{
    double elapsed = (double)MS_MAX(now - MS_MIN(now, faulting->stopped_at), 1);
    double factor = sqrt(stop_interval(engine) / elapsed);
    double period = faulting->period * MS_MIN(MS_MAX(factor, 1.0 / PERIOD_STEP), PERIOD_STEP);
    set_period(engine, faulting, MS_MAX(period, least_period(engine, faulting)));
    faulting->stopped_at = now;
    if (now - faulting->started_at > SHORT_LIFE)
        return 1;
    uint64_t before = faulting->faults;
    faulting->faults = MS_MAX(before, ms_task_usage(&thread->task).faults);
    engine->short_threads.traced_faults += (double)(faulting->faults - before);
    /* A thread that takes only a few faults is sampled at each. */
    if (faulting->faults < LOG_PERIOD)
        set_period(engine, faulting, 1);
    return ms_short_threads_weight(&engine->short_threads);
}

/*
 * A thread that faults again at once waits for the rest of the work on its last sample, which is
 * long where pagemap is slow. One that was off its CPU for far longer than that has slept instead.
 */
static void charge_waiting(struct ms_fault_engine *engine, const struct fault_thread *faulting,
                           uint64_t cpu_time, uint64_t now)
{
    const struct ms_costs *costs = &engine->tracked.shared->costs;
    uint64_t usual = costs->stop + costs->wake;
    uint64_t waited = now - MS_MIN(now, faulting->resumed_at + cpu_time + usual);
    if (waited <= 2 * faulting->work_after + usual)
        ms_budget_spend(&engine->tracked.budget, MS_MIN(waited, faulting->work_after));
}

/* Adds @sample, and ends the earlier ones whose addresses have been used again. */
static void add_sample(struct ms_fault_engine *engine, struct fault_thread *faulting,
                       struct ms_page_sample sample)
{
    struct ms_page_samples *pages = &engine->tracked.sampled->pages;
    read_user_logs(engine);
    ms_page_samples_note_fault(pages, sample.address);
    ms_page_samples_add(pages, sample);
    engine->doubtful_stops -= MS_MIN(engine->doubtful_stops, 1);
    if (faulting->found_data)
        engine->doubtful_stops = DOUBTFUL_STOPS;
    ms_page_samples_judge_faults(pages, !engine->doubtful_stops);
    /* Until stops are rarer than a log's entries, their own addresses are enough. */
    bool has_tried = faulting->user_log.period;
    if (faulting->period > LOG_PERIOD && !has_tried && ms_fd_can_spare(faulting->event.fd))
        ms_perf_event_open_fault_log(&faulting->user_log, faulting->traced.tid, LOG_PERIOD, false);
}

struct last_sample {
    uint64_t place;
    uint64_t page_size;
};

/*
 * Returns the bytes of a sample at @place. The @faults since the last one can be of both small and
 * huge pages. If this page is small, the huge ones are of the @earlier sample's work.
 */
static uint64_t share_rise(struct ms_fault_engine *engine, struct fault_thread *faulting,
                           uint64_t faults, uint64_t place, struct last_sample earlier)
{
    uint64_t small = faults * ms_kernel_page_size();
    bool has_moved_on = place != earlier.place && earlier.page_size > faulting->page_size;
    faulting->page_size = MS_MAX(faulting->page_size, earlier.page_size);
    uint64_t bytes = bytes_of(engine, faulting, faults);
    if (has_moved_on) {
        ms_page_samples_extend(&engine->tracked.sampled->pages, earlier.place, bytes - small);
        bytes = small;
    }
    if (bytes < 2 * small)
        faulting->page_size = ms_kernel_page_size();
    return bytes;
}

static void take_sample(struct ms_fault_engine *engine, struct fault_thread *faulting,
                        struct ms_sampled_thread *thread, const struct ms_stop *stop)
{
    struct ms_tracked_process *tracked = &engine->tracked;
    struct ms_tick_context *tick_context = tracked->shared->tick_context;
    struct ms_stack_copy *copy = &tick_context->copy;
    struct ms_page_sample sample = {0};
    struct ms_error ignored;
    uint64_t start = ms_now();
    struct ms_perf_event_count count = ms_perf_event_take_count(&faulting->event);
    ms_budget_borrow(&tracked->budget,
                     count.hits * (COUNTING_COST + (faulting->user_log.is_on ? LOGGING_COST : 0)));
    charge_waiting(engine, faulting, count.time, start);
    uint64_t faults = (uint64_t)((double)count.hits * pace(engine, faulting, thread, start));
    struct last_sample earlier = {.place = faulting->place, .page_size = faulting->page_size};
    bool is_taken = examine_page(engine, faulting, &sample) && ms_thread_identify(thread);
    bool is_copied = is_taken && ms_stack_copy_take(copy, thread, &stop->regs, &stop->call, false,
                                                    &ignored) == 0;
    ms_read_cache_seal(&copy->cache);
    /* The caller cannot leave its call while its worker is stopped. */
    bool has_caller =
        is_copied && !copy->activity.has_state && !faulting->started_at &&
        ms_charge_calling_thread(tick_context, thread, stop->regs.value[MS_REG_PC], &sample);
    ms_run_history_note_stop(&thread->run_history, false);
    faulting->resumed_at = ms_now();
    faulting->work_after = 0;
    ms_budget_spend(&tracked->budget, faulting->resumed_at - start);
    ms_tracer_resume(tick_context->tracer, stop);

    faulting->place = 0;
    if (is_taken)
        ms_stack_copy_learn(copy, thread);
    if (!is_copied || !(has_caller || ms_charge_copied_thread(copy, thread, &sample)))
        return;
    ms_page_samples_update(&tracked->sampled->pages, &tracked->sampled->process);
    sample.bytes = share_rise(engine, faulting, faults, sample.place, earlier);
    /* A page that holds data may have been resident before its fault. */
    if (faulting->found_data && sample.kind == MS_PAGES_NEW)
        sample.bytes = MS_MIN(sample.bytes, recent_rise(engine));
    faulting->small_samples =
        faulting->page_size == ms_kernel_page_size() ? faulting->small_samples + 1 : 0;
    faulting->place = sample.place;
    tick_context->stats.page_faults++;
    add_sample(engine, faulting, sample);
    tracked->sampled->rises.reserved = outstanding_bytes(engine);
    faulting->work_after = ms_now() - faulting->resumed_at;
}

static void adopt(struct ms_fault_engine *engine, const struct ms_stop *stop)
{
    struct ms_tracked_process *tracked = &engine->tracked;
    uint64_t now = ms_now();
    ms_traced_threads_adopt(tracked, stop);
    struct fault_thread *faulting = find(engine, stop->tid);
    if (faulting)
        faulting->started_at = faulting->stopped_at = now;
    ms_tracer_resume(tracked->shared->tick_context->tracer, stop);
}

bool ms_fault_engine_take_stop(struct ms_fault_engine *engine, const struct ms_stop *stop)
{
    struct ms_tracked_process *tracked = &engine->tracked;
    struct fault_thread *faulting = find(engine, stop->tid);
    bool is_sample = faulting && stop->by_event && stop->event == faulting->event.fd;
    ms_budget_accrue(&tracked->budget, ms_now());
    if (is_sample || stop->new_thread || (faulting && stop->signal))
        ms_budget_spend(&tracked->budget,
                        tracked->shared->costs.stop + tracked->shared->costs.wake);
    if (stop->new_thread)
        follow_new_threads(engine);
    struct ms_sampled_thread *thread =
        is_sample ? ms_traced_thread_sampled(tracked, &faulting->traced) : NULL;
    if (stop->creator)
        adopt(engine, stop);
    else if (thread && faulting->traced.is_seized)
        take_sample(engine, faulting, thread, stop);
    else if (is_sample)
        ms_tracer_resume(tracked->shared->tick_context->tracer, stop);
    return is_sample || stop->creator;
}

uint64_t ms_fault_engine_take_cost(struct ms_fault_engine *engine)
{
    uint64_t cost = engine->tracked.budget.spent - engine->reported;
    engine->reported = engine->tracked.budget.spent;
    return cost;
}
