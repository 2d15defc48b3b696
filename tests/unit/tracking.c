/* The parts of --memory that need no target: the budget, allocation sources, sites and events. */
#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/memory/alloc_sources.h"
#include "memspy/memory/budget.h"
#include "memspy/memory/events.h"
#include "memspy/memory/sites.h"
#include "suites.h"

/* A power of two, so that what accrues is exact. */
#define SHARE (1.0 / 16)
#define DRAWS 10000
#define MEBIBYTE ((uint64_t)1 << 20)
#define EXACTLY 1e-9

START_TEST(budget_accrues_its_share_of_each_moment_once)
{
    struct ms_budget budget = {.share = SHARE};
    ms_budget_accrue(&budget, 16000);
    ck_assert_int_eq(budget.balance, 1000);
    ms_budget_accrue(&budget, 8000);
    ms_budget_accrue(&budget, 16000);
    ck_assert_int_eq(budget.balance, 1000);
    ms_budget_spend(&budget, 300);
    ms_budget_accrue(&budget, 32000);
    ck_assert_int_eq(budget.balance, 1700);
    ck_assert_uint_eq(budget.spent, 300);
}
END_TEST

/* docs/memory-methods.md promises that a request in an idle process is delayed by about 4 ms at
 * most. */
START_TEST(idle_time_buys_only_a_short_delay)
{
    struct ms_budget budget = {.share = SHARE};
    ms_budget_accrue(&budget, 3600 * MS_SECOND);
    while (!ms_budget_is_overdrawn(&budget) && budget.spent < MS_SECOND)
        ms_budget_spend(&budget, 10 * MS_MICROSECOND);
    ck_assert_uint_gt(budget.spent, 3 * MS_MILLISECOND);
    ck_assert_uint_lt(budget.spent, 4100 * MS_MICROSECOND);
    ck_assert(!ms_budget_is_exhausted(&budget));
}
END_TEST

START_TEST(debt_is_repaid_after_the_stated_wait)
{
    struct ms_budget budget = {.share = SHARE};
    ms_budget_spend(&budget, 50 * MS_MILLISECOND);
    ck_assert(ms_budget_is_exhausted(&budget));
    uint64_t wait = ms_budget_wait(&budget);
    ms_budget_accrue(&budget, wait);
    ck_assert_int_eq(budget.balance, 0);
    ms_budget_accrue(&budget, wait + MS_MILLISECOND);
    ck_assert_uint_eq(ms_budget_wait(&budget), 0);
}
END_TEST

START_TEST(loan_takes_half_of_what_accrues_until_repaid)
{
    struct ms_budget budget = {.share = SHARE};
    ms_budget_borrow(&budget, 800);
    ck_assert_int_eq(budget.balance, 0);
    ck_assert_uint_eq(budget.spent, 800);
    ms_budget_accrue(&budget, 16000);
    ck_assert_uint_eq(budget.loan, 300);
    ck_assert_int_eq(budget.balance, 500);
    ms_budget_accrue(&budget, 32000);
    ck_assert_uint_eq(budget.loan, 0);
    ck_assert_int_eq(budget.balance, 1200);
}
END_TEST

START_TEST(costs_follow_measurements_but_not_an_outlier)
{
    struct ms_costs costs = {0};
    for (int i = 0; i < 500; i++)
        ms_costs_note_round_trip(&costs, 80 * MS_MICROSECOND);
    ck_assert_double_eq_tol((double)costs.stop, 80 * MS_MICROSECOND, MS_MICROSECOND);
    ms_costs_note_round_trip(&costs, MS_SECOND);
    ms_costs_note_delay(&costs, MS_SECOND);
    ck_assert_uint_lt(costs.stop, 100 * MS_MICROSECOND);
    ck_assert_uint_lt(costs.wake, 100 * MS_MICROSECOND);
}
END_TEST

/* The addresses are never read. */
static struct ms_allocator_info all_allocators(void)
{
    struct ms_allocator_info allocators = {.pools.lists = 0x10000};
    for (size_t i = 0; i < MS_LIBC_FUNCTION_COUNT; i++)
        allocators.libc.functions[i].start = 0x20000 + 0x100 * i;
    return allocators;
}

static struct ms_alloc_source *source_of(struct ms_alloc_sources *sources, enum ms_source_kind kind,
                                         unsigned index)
{
    struct ms_alloc_source *source = sources->all;
    while (source->kind != kind || source->index != index)
        source++;
    return source;
}

/* Returns the share of evenly spaced draws that give @source, which may be NULL. */
static double drawn_share(struct ms_alloc_sources *sources, const struct ms_alloc_source *source)
{
    unsigned count = 0;
    for (unsigned i = 0; i < DRAWS; i++)
        count += ms_sources_draw(sources, (i + 0.5) / DRAWS) == source;
    return (double)count / DRAWS;
}

/* Samples are weighted by 1 / chance, so any difference would bias the estimates. */
static void assert_draws_match_chances(struct ms_alloc_sources *sources)
{
    double sum = 0;
    for (const struct ms_alloc_source *source = sources->all;
         source < sources->all + MS_SOURCE_COUNT; source++) {
        ck_assert_double_eq_tol(drawn_share(sources, source), source->chance, 2.0 / DRAWS);
        sum += source->chance;
    }
    ck_assert_double_eq_tol(sum, 1, EXACTLY);
}

static void make_high_rate(struct ms_alloc_sources *sources, struct ms_alloc_source *source)
{
    ms_source_note_hits(sources, source, 1000, MS_MILLISECOND);
    ck_assert(source->is_high_rate);
}

START_TEST(only_allocators_that_were_found_are_drawn)
{
    struct ms_alloc_sources sources;
    struct ms_allocator_info allocators = {.growth[3] = MEBIBYTE};
    ms_sources_init(&sources);
    ms_sources_review(&sources, &allocators);
    ck_assert_double_eq(drawn_share(&sources, NULL), 1);
    ck_assert_ptr_null(ms_sources_mmap_source(&sources));

    allocators.libc.functions[MS_LIBC_CALLOC].start = 0x20000;
    ms_sources_review(&sources, &allocators);
    struct ms_alloc_source *source = source_of(&sources, MS_SOURCE_LIBC, MS_LIBC_CALLOC);
    ck_assert_double_eq(drawn_share(&sources, source), 1);
    ck_assert_uint_eq(source->breakpoint.address, 0x20000);
}
END_TEST

START_TEST(growing_buckets_are_preferred_but_others_keep_a_chance)
{
    struct ms_alloc_sources sources;
    struct ms_allocator_info allocators = all_allocators();
    allocators.growth[3] = 16 * MEBIBYTE;
    allocators.growth[4] = MEBIBYTE;
    allocators.growth[5] = MS_GROWTH_MIN - 1;
    ms_sources_init(&sources);
    ms_sources_review(&sources, &allocators);

    assert_draws_match_chances(&sources);
    double steady = source_of(&sources, MS_SOURCE_POOL, 6)->chance;
    double slow = source_of(&sources, MS_SOURCE_POOL, 4)->chance;
    ck_assert_double_gt(steady, 0);
    ck_assert_double_eq(source_of(&sources, MS_SOURCE_POOL, 5)->chance, steady);
    ck_assert_double_gt(slow, 5 * steady);
    ck_assert_double_gt(source_of(&sources, MS_SOURCE_POOL, 3)->chance, 2 * slow);
    ck_assert_double_gt(source_of(&sources, MS_SOURCE_RECYCLED, 3)->chance, 0);
    ck_assert_double_eq(source_of(&sources, MS_SOURCE_RECYCLED, 6)->chance, 0);
}
END_TEST

START_TEST(silent_source_yields_to_one_that_is_called)
{
    struct ms_alloc_sources sources;
    struct ms_allocator_info allocators = all_allocators();
    allocators.growth[MS_BUCKET_FIRST_BIN + 2] = MEBIBYTE;
    ms_sources_init(&sources);
    struct ms_alloc_source *called = source_of(&sources, MS_SOURCE_LIBC, MS_LIBC_MALLOC);
    struct ms_alloc_source *silent = source_of(&sources, MS_SOURCE_LIBC, MS_LIBC_CALLOC);
    ms_source_note_hits(&sources, called, 10, MS_SECOND);
    ms_source_note_hits(&sources, silent, 0, MS_SECOND);
    ms_sources_review(&sources, &allocators);
    ck_assert_double_gt(silent->chance, 0);
    ck_assert_double_gt(called->chance, 5 * silent->chance);
}
END_TEST

START_TEST(mmap_is_never_on_both_probes)
{
    struct ms_alloc_sources sources;
    struct ms_allocator_info allocators = all_allocators();
    allocators.growth[MS_BUCKET_MAPPED] = MEBIBYTE;
    ms_sources_init(&sources);
    ms_sources_review(&sources, &allocators);
    struct ms_alloc_source *source = source_of(&sources, MS_SOURCE_LIBC, MS_LIBC_MMAP);
    ck_assert_ptr_eq(ms_sources_mmap_source(&sources), source);
    ck_assert_double_eq(source->chance, 0);

    make_high_rate(&sources, source);
    ms_sources_review(&sources, &allocators);
    ck_assert_ptr_null(ms_sources_mmap_source(&sources));
    ck_assert_double_gt(source->chance, 0);
}
END_TEST

START_TEST(high_rate_takes_evidence_to_begin_and_to_end)
{
    struct ms_alloc_sources sources;
    ms_sources_init(&sources);
    struct ms_alloc_source *source = source_of(&sources, MS_SOURCE_POOL, 3);
    ms_source_note_hits(&sources, source, 1, MS_MICROSECOND);
    ck_assert(!source->is_high_rate);
    ms_source_note_hits(&sources, source, 2500, MS_SECOND);
    ck_assert(!source->is_high_rate);

    /* The rate that was too low to begin the mode is too high to end it. */
    source = source_of(&sources, MS_SOURCE_POOL, 4);
    make_high_rate(&sources, source);
    for (int i = 0; i < 200; i++)
        ms_source_note_window(&sources, source, 2500, true);
    ck_assert(source->is_high_rate);
    ms_source_note_window(&sources, source, 0, false);
    ck_assert(source->is_high_rate);
    for (int i = 0; i < 200 && source->is_high_rate; i++)
        ms_source_note_window(&sources, source, 0, false);
    ck_assert(!source->is_high_rate);
}
END_TEST

START_TEST(code_probes_serve_only_busy_sources_that_grow)
{
    struct ms_alloc_sources sources;
    struct ms_allocator_info allocators = all_allocators();
    ms_sources_init(&sources);
    struct ms_alloc_source *busy = source_of(&sources, MS_SOURCE_LIBC, MS_LIBC_MALLOC);
    struct ms_alloc_source *random_probe = source_of(&sources, MS_SOURCE_RANDOM_PROBE, 0);
    struct ms_alloc_source *lines = ms_sources_line_probes(&sources);
    for (size_t i = 0; i < MS_LINE_PROBE_COUNT; i++)
        lines[i].locator = (struct ms_site_locator){.instruction = 0x30000 + i, .source = busy};
    make_high_rate(&sources, busy);

    /* Code probes go by the growth that the review before has seen. */
    ms_sources_review(&sources, &allocators);
    ms_sources_review(&sources, &allocators);
    ck_assert_double_eq(random_probe->chance + lines->chance, 0);
    ck_assert_ptr_null(ms_sources_draw_growing(&sources, 0.5));

    allocators.growth[MS_BUCKET_FIRST_BIN] = MEBIBYTE;
    ms_sources_review(&sources, &allocators);
    ms_sources_review(&sources, &allocators);
    ck_assert_double_gt(random_probe->chance, 0);
    ck_assert_double_gt(lines->chance, 0);
    ck_assert_double_gt(busy->chance, 0);
    assert_draws_match_chances(&sources);
    ck_assert_ptr_eq(ms_sources_draw_growing(&sources, 0.01), busy);
    ck_assert_ptr_eq(ms_sources_draw_growing(&sources, 0.99), busy);
}
END_TEST

START_TEST(site_of_temporaries_is_followed_rarely_but_not_never)
{
    struct ms_site site = {0};
    ms_site_note_watch(&site, MS_MICROSECOND, true);
    ck_assert_double_eq(ms_site_chance(&site), 1);
    for (int i = 0; i < 10000; i++)
        ms_site_note_watch(&site, MS_MICROSECOND, true);
    double rare = ms_site_chance(&site);
    ck_assert_double_lt(rare, 0.1);
    ck_assert_double_gt(rare, 0.01);

    /* A watch that was cut short proves nothing, but one that lasted does. */
    ms_site_note_watch(&site, 10 * MS_MICROSECOND, false);
    ck_assert_double_eq(ms_site_chance(&site), rare);
    ms_site_note_watch(&site, MS_SECOND, false);
    ck_assert_double_gt(ms_site_chance(&site), 4 * rare);
}
END_TEST

START_TEST(longest_watch_decides_whether_a_site_is_suspect)
{
    struct ms_site leak = {.bytes = 1e4};
    ms_site_note_watch(&leak, MS_SECOND, false);
    ms_site_note_watch(&leak, MS_MILLISECOND, true);
    struct ms_site cache = {.bytes = 1e5};
    ms_site_note_watch(&cache, MS_SECOND, false);
    ms_site_note_watch(&cache, 2 * MS_SECOND, true);
    ck_assert_uint_eq(leak.proven_age, MS_SECOND);
    ck_assert_double_gt(ms_site_suspicion(&leak), ms_site_suspicion(&cache));
}
END_TEST

START_TEST(sites_decay_with_time_and_are_bounded)
{
    struct ms_sites sites = {0};
    ms_sites_review(&sites, MS_SECOND);
    *ms_sites_get(&sites, 1) = (struct ms_site){.bytes = 1000, .proven_age = 800};
    ck_assert_double_eq(ms_sites_get(&sites, 2)->bytes, 0);
    ms_sites_review(&sites, 2 * MS_SECOND);
    ck_assert_double_eq(ms_sites_get(&sites, 1)->bytes, 1000);
    ms_sites_review(&sites, sites.next_decay);
    ck_assert_double_eq(ms_sites_get(&sites, 1)->bytes, 500);
    ck_assert_uint_eq(ms_sites_get(&sites, 1)->proven_age, 400);

    for (uint64_t key = 1; key <= 100000; key++)
        ms_sites_get(&sites, key);
    ms_sites_review(&sites, 0);
    ck_assert_uint_lt(sites.by_key.count, 100000);
    ms_sites_free(&sites);
}
END_TEST

struct pipeline {
    struct ms_alloc_record *record;
    struct ms_memory_events batch;
    struct ms_event_queue queue;
    struct ms_memory_events collected;
};

static void pipeline_init(struct pipeline *pipeline)
{
    *pipeline = (struct pipeline){.record = ms_alloc(sizeof(*pipeline->record))};
    *pipeline->record = (struct ms_alloc_record){.references = 1, .bucket = 7, .variant = 9};
    pthread_mutex_init(&pipeline->queue.lock, NULL);
}

static void pipeline_push(struct pipeline *pipeline, uint64_t size, bool may_wait)
{
    ms_memory_events_add(&pipeline->batch, pipeline->record, (struct ms_block_facts){.size = size});
    ms_event_queue_push(&pipeline->queue, &pipeline->batch, may_wait);
}

/* Also asserts that every event has given its reference back. */
static void pipeline_deinit(struct pipeline *pipeline)
{
    ms_memory_events_free(&pipeline->batch);
    ms_memory_events_free(&pipeline->queue.events);
    ms_memory_events_free(&pipeline->collected);
    pthread_mutex_destroy(&pipeline->queue.lock);
    ck_assert_uint_eq(pipeline->record->references, 1);
    ms_alloc_record_release(pipeline->record);
}

START_TEST(events_arrive_once_and_in_order)
{
    struct pipeline pipeline;
    pipeline_init(&pipeline);
    pipeline_push(&pipeline, 100, true);
    ms_vec_push(&pipeline.batch.stats_samples, (struct ms_stats_sample){.time = 5});
    pipeline_push(&pipeline, 200, false);
    ms_event_queue_collect(&pipeline.queue, &pipeline.collected);

    const struct ms_block_change_event *events = pipeline.collected.blocks.items;
    ck_assert_uint_eq(pipeline.collected.blocks.count, 2);
    ck_assert_uint_eq(events[0].facts.size, 100);
    ck_assert_uint_eq(events[1].facts.size, 200);
    ck_assert_uint_eq(events[1].facts.bucket, 7);
    ck_assert_uint_eq(events[1].facts.variant, 9);
    ck_assert_uint_eq(pipeline.collected.stats_samples.count, 1);
    ck_assert_uint_eq(pipeline.record->references, 3);

    ms_event_queue_collect(&pipeline.queue, &pipeline.collected);
    ck_assert_uint_eq(pipeline.collected.blocks.count + pipeline.collected.stats_samples.count, 0);
    ck_assert_uint_eq(pipeline.queue.lost, 0);
    pipeline_deinit(&pipeline);
}
END_TEST

START_TEST(locked_queue_leaves_events_with_a_sender_that_cannot_wait)
{
    struct pipeline pipeline;
    pipeline_init(&pipeline);
    pthread_mutex_lock(&pipeline.queue.lock);
    pipeline_push(&pipeline, 100, false);
    pthread_mutex_unlock(&pipeline.queue.lock);
    ck_assert_uint_eq(pipeline.batch.blocks.count, 1);

    pipeline_push(&pipeline, 200, false);
    ms_event_queue_collect(&pipeline.queue, &pipeline.collected);
    ck_assert_uint_eq(pipeline.collected.blocks.count, 2);
    ck_assert_uint_eq(pipeline.queue.lost, 0);
    pipeline_deinit(&pipeline);
}
END_TEST

START_TEST(full_queue_counts_its_losses_and_recovers)
{
    const uint64_t sent = 300000;
    struct pipeline pipeline;
    pipeline_init(&pipeline);
    for (uint64_t i = 0; i < sent; i++)
        pipeline_push(&pipeline, i, true);
    ms_event_queue_collect(&pipeline.queue, &pipeline.collected);
    uint64_t lost = pipeline.queue.lost;
    ck_assert_uint_gt(lost, 0);
    ck_assert_uint_eq(pipeline.collected.blocks.count, sent - lost);
    ck_assert_uint_eq(ms_vec_last(&pipeline.collected.blocks)->facts.size, sent - lost - 1);

    pipeline_push(&pipeline, sent, true);
    ms_event_queue_collect(&pipeline.queue, &pipeline.collected);
    ck_assert_uint_eq(pipeline.collected.blocks.count, 1);
    ck_assert_uint_eq(pipeline.queue.lost, lost);
    pipeline_deinit(&pipeline);
}
END_TEST

Suite *tracking_suite(void)
{
    return SUITE_OF(
        "tracking", budget_accrues_its_share_of_each_moment_once, idle_time_buys_only_a_short_delay,
        debt_is_repaid_after_the_stated_wait, loan_takes_half_of_what_accrues_until_repaid,
        costs_follow_measurements_but_not_an_outlier, only_allocators_that_were_found_are_drawn,
        growing_buckets_are_preferred_but_others_keep_a_chance,
        silent_source_yields_to_one_that_is_called, mmap_is_never_on_both_probes,
        high_rate_takes_evidence_to_begin_and_to_end, code_probes_serve_only_busy_sources_that_grow,
        site_of_temporaries_is_followed_rarely_but_not_never,
        longest_watch_decides_whether_a_site_is_suspect, sites_decay_with_time_and_are_bounded,
        events_arrive_once_and_in_order, locked_queue_leaves_events_with_a_sender_that_cannot_wait,
        full_queue_counts_its_losses_and_recovers);
}
