/* Turns a stop at a page fault into a page sample. fault_state.h declares these functions. */
#include <fcntl.h>

#include "memspy/base/fd_limit.h"
#include "memspy/memory/fault_state.h"
#include "memspy/sample/calling_thread.h"

/* The most bytes that one fault brings in: all that a page of the page table maps. */
#define HUGE_PAGE_SIZE (ms_kernel_page_size() / sizeof(uint64_t) * ms_kernel_page_size())
/* In nanoseconds: what a perf event adds to each fault that it counts. */
#define COUNTING_COST 100
/* And what the log adds, on average. */
#define LOGGING_COST 40
/*
 * A page that stays can fault too, after a fork or for NUMA balancing. For this many stops after
 * one such, no fault is taken to show that its page had been given back.
 */
#define DOUBTFUL_STOPS 16
/*
 * A thread that was off its CPU for this many times the work on its last sample has slept. If
 * lower, its wait for memspy's other work, or for a CPU, hides the wait for that sample.
 */
#define SLEEP_FACTOR 8

void ms_fault_read_user_logs(struct ms_fault_engine *engine)
{
    ms_vec_each(traced, &engine->tracked.threads) {
        struct ms_fault_thread *faulting = (struct ms_fault_thread *)*traced;
        for (uint64_t address; ms_perf_event_next_sample(&faulting->user_log, &address);)
            ms_page_samples_note_fault(&engine->tracked.sampled->pages, address);
    }
}

uint64_t ms_fault_latest_address(struct ms_perf_event *event)
{
    uint64_t latest = 0;
    for (uint64_t address; ms_perf_event_next_sample(event, &address);)
        latest = address;
    return latest;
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
static bool examine_page(struct ms_fault_engine *engine, struct ms_fault_thread *faulting,
                         struct ms_page_sample *sample)
{
    struct ms_page_probe probe = {.state = MS_PAGE_OWN, .has_neighbours = true};
    if (engine->pagemap < 0)
        engine->pagemap =
            ms_process_open_file(&engine->tracked.sampled->process, "pagemap", O_RDONLY);
    sample->address = ms_fault_latest_address(&faulting->event);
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

/*
 * A thread that faults again at once waits for the rest of the work on its last sample, which is
 * long where pagemap is slow.
 */
static void charge_waiting(struct ms_fault_engine *engine, const struct ms_fault_thread *faulting,
                           uint64_t cpu_time, uint64_t now)
{
    const struct ms_costs *costs = &engine->tracked.shared->costs;
    uint64_t usual = costs->stop + costs->wake;
    uint64_t waited = now - MS_MIN(now, faulting->resumed_at + cpu_time + usual);
    if (waited <= SLEEP_FACTOR * faulting->work_after + usual)
        ms_budget_spend(&engine->tracked.budget, MS_MIN(waited, faulting->work_after));
}

/* Adds @sample, and ends the earlier ones whose addresses have been used again. */
static void add_sample(struct ms_fault_engine *engine, struct ms_fault_thread *faulting,
                       struct ms_page_sample sample)
{
    struct ms_page_samples *pages = &engine->tracked.sampled->pages;
    ms_fault_read_user_logs(engine);
    ms_page_samples_note_fault(pages, sample.address);
    ms_page_samples_add(pages, sample);
    engine->doubtful_stops -= MS_MIN(engine->doubtful_stops, 1);
    if (faulting->found_data)
        engine->doubtful_stops = DOUBTFUL_STOPS;
    ms_page_samples_judge_faults(pages, !engine->doubtful_stops);
    /* Until stops are rarer than a log's entries, their own addresses are enough. */
    bool has_tried = faulting->user_log.period;
    if (faulting->period > MS_FAULT_LOG_PERIOD && !has_tried && ms_fd_can_spare(faulting->event.fd))
        ms_perf_event_open_fault_log(&faulting->user_log, faulting->traced.tid, MS_FAULT_LOG_PERIOD,
                                     false);
}

struct last_sample {
    uint64_t place;
    uint64_t page_size;
};

/*
 * Returns the bytes of a sample at @place. The @faults since the last one can be of both small and
 * huge pages. If this page is small, the huge ones are of the @earlier sample's work.
 */
static uint64_t share_rise(struct ms_fault_engine *engine, struct ms_fault_thread *faulting,
                           uint64_t faults, uint64_t place, struct last_sample earlier)
{
    uint64_t small = faults * ms_kernel_page_size();
    bool has_moved_on = place != earlier.place && earlier.page_size > faulting->page_size;
    faulting->page_size = MS_MAX(faulting->page_size, earlier.page_size);
    uint64_t bytes = ms_fault_bytes(engine, faulting, faults);
    if (has_moved_on) {
        ms_page_samples_extend(&engine->tracked.sampled->pages, earlier.place, bytes - small);
        bytes = small;
    }
    if (bytes < 2 * small)
        faulting->page_size = ms_kernel_page_size();
    return bytes;
}

void ms_fault_take_sample(struct ms_fault_engine *engine, struct ms_fault_thread *faulting,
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
    uint64_t faults =
        (uint64_t)((double)count.hits * ms_fault_pace(engine, faulting, thread, start));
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
        sample.bytes = MS_MIN(sample.bytes, ms_fault_recent_rise(engine));
    faulting->small_samples =
        faulting->page_size == ms_kernel_page_size() ? faulting->small_samples + 1 : 0;
    faulting->place = sample.place;
    tick_context->stats.page_faults++;
    add_sample(engine, faulting, sample);
    tracked->sampled->rises.reserved = ms_fault_outstanding_bytes(engine);
    faulting->work_after = ms_now() - faulting->resumed_at;
}
