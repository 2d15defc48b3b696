#include "memspy/analysis/leak_estimate.h"

#include <math.h>

#include "memspy/analysis/bucket_growth.h"
#include "memspy/analysis/growth_parts.h"
#include "memspy/base/alloc.h"

/* High-rate calls are sampled unevenly, so the odds of a line's share can be off by this factor. */
#define HIGH_RATE_ODDS 2
/* With more than this share of the bytes from high-rate windows, the total is called too low. */
#define HIGH_RATE_SHARE_TO_TELL 0.1
/*
 * The most bytes that an allocator adds to a request, which a program would not count as its own.
 */
#define PYTHON_PADDING 15
#define MALLOC_PADDING 24

/* One line's part of a bucket's growth. */
struct claim {
    const struct ms_bucket_growth *bucket_growth;
    const struct ms_alloc_table_site *heaviest;
    double heaviest_mass;
    uint32_t frame;
    double mass;
    double assured;
    double samples;
};

struct estimator {
    const struct ms_profile *profile;
    struct ms_leak_estimate *estimate;
    struct ms_growth_table table;
    MS_VEC(struct claim) claims;
    struct ms_map claims_by_key;
};

static void add_claim(struct estimator *estimator, const struct ms_bucket_growth *bucket_growth,
                      const struct ms_alloc_table_site *site,
                      const struct ms_site_share *site_share)
{
    uint32_t frame = ms_line_to_blame(estimator->profile,
                                      ms_stack_without_allocator(estimator->profile, site->stack));
    struct ms_map_entry *entry =
        ms_map_put(&estimator->claims_by_key, ms_hash_pair((uintptr_t)bucket_growth, frame));
    if (!entry->number) {
        ms_vec_push(&estimator->claims,
                    (struct claim){.bucket_growth = bucket_growth, .frame = frame});
        entry->number = estimator->claims.count;
    }
    struct claim *claim = &estimator->claims.items[entry->number - 1];
    claim->mass += site_share->mass;
    claim->assured += site_share->assured;
    claim->samples += site_share->samples;
    if (site_share->mass > claim->heaviest_mass) {
        claim->heaviest = site;
        claim->heaviest_mass = site_share->mass;
    }
}

static uint64_t whole_bytes(double bytes, const struct ms_tallies *so_far)
{
    return (uint64_t)MS_MAX(MS_MIN(bytes, MS_HELD_BYTES_MAX - (double)so_far->weight), 0);
}

/*
 * What a stack holds was allocated, whatever its samples' own count says. The two are compared as
 * totals: line probes and samples see the same blocks at different dates.
 */
static void sum_allocated(struct ms_leak_estimate *estimate, const struct ms_tallies *sampled)
{
    ms_vec_each(slice, &estimate->slices) {
        bool is_low = ms_tallies_find(sampled, slice->thread, slice->stack) <
                      ms_tallies_find(&estimate->held, slice->thread, slice->stack);
        slice->allocated =
            whole_bytes((double)(is_low ? slice->held : slice->allocated), &estimate->allocated);
        if (slice->allocated)
            ms_tallies_add(&estimate->allocated,
                           (struct ms_tally){slice->thread, slice->stack, slice->allocated});
    }
}

static void share_out(struct estimator *estimator)
{
    const struct ms_alloc_table *alloc_table = &estimator->profile->alloc_table;
    struct ms_leak_estimate *estimate = estimator->estimate;
    struct ms_tallies sampled = {0};
    double high_rate = 0;
    ms_autofree uint32_t *stacks = ms_alloc(alloc_table->sites.count * sizeof(*stacks));
    for (size_t i = 0; i < alloc_table->sites.count; i++)
        stacks[i] =
            ms_stack_without_allocator(estimator->profile, alloc_table->sites.items[i].stack);
    ms_vec_each(row, &alloc_table->rows) {
        const struct ms_bucket_growth *bucket_growth =
            ms_bucket_growth_for_row(&estimator->table, row);
        struct ms_site_share *site_share = &estimator->table.site_shares[row->site];
        double mass = bucket_growth ? ms_growth_table_row_mass(&estimator->table, row) : 0;
        uint64_t held =
            bucket_growth && mass
                ? whole_bytes(bucket_growth->claimed * mass / bucket_growth->mass, &estimate->held)
                : 0;
        bool is_wanted = row->thread != MS_ANY_THREAD;
        estimate->in_other_threads += is_wanted ? 0 : (double)held;
        const struct ms_alloc_table_site *site = &alloc_table->sites.items[row->site];
        estimate->free_spaces.items[site->process].in_other_threads += is_wanted ? 0 : (double)held;
        if (!is_wanted)
            continue;
        uint32_t stack = stacks[row->site];
        uint64_t bytes = whole_bytes(row->sums.bytes, &sampled);
        ms_tallies_add(&sampled, (struct ms_tally){row->thread, stack, bytes});
        if (bytes || held)
            ms_vec_push(&estimate->slices,
                        (struct ms_held_slice){row->date, row->thread, stack, bytes, held});
        high_rate += row->sums.high_rate_bytes;
        if (held)
            ms_tallies_add(
                &estimate->held,
                (struct ms_tally){.thread = row->thread, .stack = stack, .weight = held});
        site_share->mass += mass;
        site_share->samples += bucket_growth ? row->sums.samples : 0;
    }
    sum_allocated(estimate, &sampled);
    ms_tallies_free(&sampled);
    estimate->allocated_is_low =
        high_rate > HIGH_RATE_SHARE_TO_TELL * (double)estimate->allocated.weight;
    for (size_t i = 0; i < alloc_table->sites.count; i++) {
        const struct ms_alloc_table_site *site = &alloc_table->sites.items[i];
        if (estimator->table.site_shares[i].mass > 0)
            add_claim(estimator,
                      ms_bucket_growth_of(&estimator->table, site->process, site->bucket), site,
                      &estimator->table.site_shares[i]);
    }
}

/* Returns the Wilson score bound on @share: the upper for a @sign of 1, and the lower for -1. */
static double bound_share(const struct ms_bucket_growth *bucket_growth, double share, double sign)
{
    double noise = MS_DEVIATIONS * MS_DEVIATIONS * bucket_growth->variance /
                   (bucket_growth->mass * bucket_growth->mass);
    double spread = sqrt(MS_MAX(noise * share * (1 - share), 0) + noise * noise / 4);
    double bound = (share + noise / 2 + sign * spread) / (1 + noise);
    double odds = !bucket_growth->is_high_rate || share > 0.999 ? 1 : pow(HIGH_RATE_ODDS, sign);
    return MS_MAX(bound * odds / (bound * odds + 1 - bound), 0);
}

static double padding_share(unsigned bucket)
{
    switch (ms_bucket_allocator(bucket)) {
    case MS_ALLOCATOR_PYTHON:
        return MS_MIN(PYTHON_PADDING / (double)ms_bucket_limit(bucket), 0.5);
    case MS_ALLOCATOR_MALLOC:
        return MS_MIN(MALLOC_PADDING * 2 / (double)ms_bucket_limit(bucket), 0.5);
    default:
        return 0;
    }
}

static struct ms_holder holder_for(const struct ms_profile *profile, const struct claim *claim)
{
    const struct ms_bucket_growth *bucket_growth = claim->bucket_growth;
    double share = MS_MIN(claim->mass / bucket_growth->mass, 1);
    double least = MS_MAX(bucket_growth->claimed - bucket_growth->margin * bucket_growth->claimed /
                                                       bucket_growth->growth,
                          0);
    double by_chance = least * bound_share(bucket_growth, share, -1) * bucket_growth->mass /
                       (bucket_growth->mass + bucket_growth->doubtful_mass);
    double most = bucket_growth->growth + bucket_growth->margin;
    double bytes = bucket_growth->claimed * share;
    /* Lines can allocate more than the bucket grew, if some free their blocks after any watch. */
    double by_others = (bucket_growth->assured - claim->assured) / MS_LINE_PROBE_TRUST;
    double low = MS_MIN(MS_MAX(by_chance, MS_MIN(claim->assured, least * share)),
                        MS_MAX(least - by_others, 0));
    return (struct ms_holder){
        .frame = claim->frame,
        .stack = ms_stack_without_allocator(profile, claim->heaviest->stack),
        .bucket = claim->heaviest->bucket,
        .bytes = bytes,
        .low = low * (1 - padding_share(claim->heaviest->bucket)),
        .high = MS_MAX(MS_MIN(most * bound_share(bucket_growth, share, 1),
                              bucket_growth->assured < most
                                  ? most - (bucket_growth->assured - claim->assured)
                                  : most),
                       bytes + bucket_growth->margin * share),
        .samples = claim->samples,
    };
}

static int largest_first(const void *left, const void *right)
{
    const struct ms_holder *a = left;
    const struct ms_holder *b = right;
    return MS_COMPARE(b->bytes, a->bytes) ?: MS_COMPARE(a->frame, b->frame);
}

static void list_holders(struct estimator *estimator)
{
    __auto_type holders = &estimator->estimate->holders;
    struct ms_map by_frame = {0};
    ms_vec_each(claim, &estimator->claims)
        ms_vec_push(holders, holder_for(estimator->profile, claim));
    ms_vec_sort(holders, largest_first);
    size_t kept = 0;
    ms_vec_each(holder, holders) {
        struct ms_map_entry *entry = ms_map_put(&by_frame, holder->frame);
        if (!entry->number) {
            holders->items[kept] = *holder;
            holders->items[kept].high += estimator->table.ownerless;
            entry->number = ++kept;
            continue;
        }
        struct ms_holder *sum = &holders->items[entry->number - 1];
        sum->bytes += holder->bytes;
        sum->low += holder->low;
        sum->high += holder->high;
        sum->samples += holder->samples;
    }
    holders->count = kept;
    ms_vec_sort(holders, largest_first);
    ms_map_free(&by_frame);
}

/* Adds pages that stacks brought in to the views, spread over the dates of their samples. */
static void add_to_views(const struct ms_profile *profile, struct ms_leak_estimate *estimate,
                         const struct ms_tallies *part, bool is_copied)
{
    struct ms_tallies sampled = {0};
    size_t first = estimate->slices.count;
    ms_vec_each(row, &profile->page_table.rows) {
        uint64_t bytes =
            ms_page_row_at_end(row, estimate->account.processes.items[row->process].end);
        struct ms_tally tally = {.thread = row->thread, .weight = bytes};
        if (!bytes || (row->kind == MS_PAGES_COPIED) != is_copied)
            continue;
        tally.stack = ms_stack_without_allocator(profile, row->stack);
        if (!ms_tallies_find(part, tally.thread, tally.stack))
            continue;
        ms_tallies_add(&sampled, tally);
        ms_vec_push(&estimate->slices, (struct ms_held_slice){.date = row->since,
                                                              .thread = tally.thread,
                                                              .stack = tally.stack,
                                                              .held = bytes});
    }
    for (size_t i = first; i < estimate->slices.count; i++) {
        struct ms_held_slice *slice = &estimate->slices.items[i];
        double share = (double)ms_tallies_find(part, slice->thread, slice->stack) /
                       (double)ms_tallies_find(&sampled, slice->thread, slice->stack);
        slice->held = slice->allocated = ms_scale(slice->held, share);
        struct ms_tally tally = {
            .thread = slice->thread, .stack = slice->stack, .weight = slice->held};
        if (!tally.weight)
            continue;
        ms_tallies_add(&estimate->held, tally);
        ms_tallies_add(&estimate->allocated, tally);
    }
    ms_tallies_free(&sampled);
}

/* "Steady" needs every process to have been read. */
static void judge(const struct ms_profile *profile, struct ms_leak_estimate *estimate)
{
    const struct ms_stats *stats = &profile->recording.stats;
    /* A process that has only taken another's place fills its heap without any leak. */
    bool has_replacements = estimate->account.growth.bytes < estimate->account.of_present / 2;
    struct ms_use_growth in_use = has_replacements ? estimate->lasting_in_use : estimate->in_use;
    estimate->course =
        MS_MAX(estimate->account.growth.course,
               in_use.bytes ? ms_course_of(in_use.bytes, in_use.thirds) : MS_COURSE_FLAT);
    bool is_whole = !stats->unread_processes && !stats->has_python_children;
    if (estimate->account.duration < 2 * estimate->young)
        estimate->verdict = MS_VERDICT_UNKNOWN;
    else if (estimate->course == MS_COURSE_GROWING)
        estimate->verdict = MS_VERDICT_GROWING;
    else if (estimate->course != MS_COURSE_LEVELLED && is_whole)
        estimate->verdict = MS_VERDICT_STEADY;
}

void ms_leak_estimate_compute(const struct ms_profile *profile, struct ms_leak_estimate *ret)
{
    ms_leak_estimate_free(ret);
    ret->profile = profile;
    ms_account_compute(profile, &ret->account);
    ms_peak_compute(profile, &ret->peak);
    ret->young = ms_edge_time(ret->account.duration);
    ms_vec_lengthen(&ret->free_spaces, profile->processes.count);
    struct estimator estimator = {
        .profile = profile, .estimate = ret, .table = ms_growth_table_build(profile, ret)};
    share_out(&estimator);
    list_holders(&estimator);
    ms_growth_table_free(&estimator.table);
    ms_vec_free(&estimator.claims);
    ms_map_free(&estimator.claims_by_key);

    ret->held_by_holders = ret->held.weight;
    ret->is_hidden = ret->account.of_present < ret->in_use.bytes / 4;
    ret->divided = ret->is_hidden ? ret->in_use.bytes
                                  : MS_MAX(ret->account.of_present,
                                           (double)ret->held.weight + ret->in_other_threads);
    ms_growth_parts_compute(profile, ret);
    add_to_views(profile, ret, &ret->parts.touched, false);
    add_to_views(profile, ret, &ret->parts.copiers, true);
    judge(profile, ret);
}

void ms_leak_estimate_free(struct ms_leak_estimate *estimate)
{
    ms_vec_free(&estimate->account.processes);
    ms_peak_free(&estimate->peak);
    ms_tallies_free(&estimate->parts.copiers);
    ms_tallies_free(&estimate->parts.freers);
    ms_tallies_free(&estimate->parts.touched);
    ms_tallies_free(&estimate->parts.touched_any);
    ms_vec_free(&estimate->parts.main_lines);
    ms_vec_free(&estimate->free_spaces);
    ms_tallies_free(&estimate->held);
    ms_tallies_free(&estimate->allocated);
    ms_vec_free(&estimate->slices);
    ms_vec_free(&estimate->holders);
    *estimate = (struct ms_leak_estimate){0};
}
