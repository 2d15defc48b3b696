#include "memspy/analysis/bucket_growth.h"

#include <math.h>

#include "memspy/analysis/survival.h"
#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"

/*
 * In bytes: a smaller change in a bucket is ignored. If lower, noise is blamed on lines. If higher,
 * a leak that is spread over many buckets is missed.
 */
#define BUCKET_GROWTH_MIN (64 << 10)
/* In a process whose size is flat, a bucket that swings must grow by this many swings, or bytes. */
#define SWINGS_TO_TELL 1.5
#define SWINGING_GROWTH_ENOUGH (2 << 20)
/* New mappings of which less than this share became resident are reservations. */
#define TOUCHED_SHARE_MIN 0.5
/*
 * Growth of this many times what the samples account for is a spurt, and not blamed on them. If
 * lower, an uneven leak is underestimated. If higher, a start-up is blamed on steady lines.
 */
#define SPURT 3
/*
 * The relative variance of a site that only a line probe has counted. If smaller, its range is too
 * narrow, as other lines may share the bucket. If larger, the range says even less.
 */
#define NOISE_WITHOUT_SAMPLES 100
/*
 * How far the samples' own sum can fall short of the truth. These are factors on all the bytes that
 * the samples stand for, on the part that is extrapolated, on that from high-rate windows and on
 * line probes' counts, and a number of standard deviations. Growth beyond their total is not the
 * samples'. With less slack, a real leak is left unexplained. With more, a small site is blamed for
 * growth that no sample saw.
 */
#define SLACK_FOR_ALL 1.2
#define SLACK_FOR_UNSEEN 3
#define SLACK_FOR_HIGH_RATE 1000
#define SLACK_FOR_LINE_PROBE 5
#define SLACK_DEVIATIONS 4
/* A line probe counts only from when its line was found. Its slack grows by up to this for that. */
#define SLACK_FOR_LATE_PROBE 3

struct ms_bucket_growth *ms_bucket_growth_of(const struct ms_growth_table *table, uint32_t process,
                                             unsigned bucket)
{
    return ms_map_get(&table->by_key, (uint64_t)process << 8 | bucket);
}

/*
 * Mappings count only as far as they were touched. Where most were not, an allocator has reserved
 * address space, and the line that made it do so need not be the one that fills it.
 */
static void cap_by_resident_size(struct ms_trend *mapped, const struct ms_trend *resident)
{
    /* Pages are touched after they are mapped, so the trend can lack those of a late mapping. */
    double touched = MS_MAX(resident->growth, (double)resident->last - (double)resident->first);
    if (mapped->growth <= MS_MAX(touched, 0))
        return;
    double share = touched / mapped->growth;
    share = share < TOUCHED_SHARE_MIN ? 0 : share;
    mapped->growth *= share;
    for (size_t i = 0; i < MS_COUNT(mapped->thirds); i++)
        mapped->thirds[i] *= share;
}

static void add_use(struct ms_use_growth *sum, const struct ms_bucket_growth *bucket_growth)
{
    sum->bytes += bucket_growth->growth;
    for (size_t i = 0; i < MS_COUNT(sum->thirds); i++)
        sum->thirds[i] += bucket_growth->thirds[i];
}

/*
 * Adds the buckets that grew. A growing container moves from bucket to bucket, so within one
 * allocator what falls is set against what rises.
 */
static void fill_growths(struct ms_growth_table *table, uint32_t process,
                         const struct ms_trend *trends)
{
    const struct ms_process_account *account = &table->estimate->account.processes.items[process];
    double rises[MS_ALLOCATOR_COUNT] = {0};
    double net[MS_ALLOCATOR_COUNT] = {0};
    double total = 0;
    for (unsigned bucket = 0; bucket < MS_BUCKET_COUNT; bucket++) {
        double growth = fabs(trends[bucket].growth) < BUCKET_GROWTH_MIN ? 0 : trends[bucket].growth;
        rises[ms_bucket_allocator(bucket)] += MS_MAX(growth, 0);
        net[ms_bucket_allocator(bucket)] += growth;
        total += growth;
    }
    for (unsigned bucket = 0; total >= MS_LEAK_MIN && bucket < MS_BUCKET_COUNT; bucket++) {
        enum ms_allocator allocator = ms_bucket_allocator(bucket);
        if (trends[bucket].growth < BUCKET_GROWTH_MIN || net[allocator] <= 0)
            continue;
        double kept = net[allocator] / rises[allocator];
        struct ms_bucket_growth *bucket_growth = ms_alloc(sizeof(*bucket_growth));
        bucket_growth->growth =
            MS_MIN(trends[bucket].growth * kept, MS_HELD_BYTES_MAX / MS_BUCKET_COUNT);
        bucket_growth->margin = trends[bucket].margin * kept;
        for (size_t i = 0; i < MS_COUNT(bucket_growth->thirds); i++) {
            bucket_growth->thirds[i] = trends[bucket].thirds[i] * kept;
            bucket_growth->seconds[i] = trends[bucket].seconds[i];
        }
        ms_map_put(&table->by_key, (uint64_t)process << 8 | bucket)->pointer = bucket_growth;
        add_use(&table->estimate->in_use, bucket_growth);
        if (ms_account_has_lasted(account))
            add_use(&table->estimate->lasting_in_use, bucket_growth);
    }
}

static void read_history(struct ms_growth_table *table, uint32_t process,
                         const ms_level_readings *level_readings)
{
    struct ms_leak_estimate *estimate = table->estimate;
    const struct ms_level_reading *last = ms_vec_last(level_readings);
    uint64_t duration = last->date - level_readings->items[0].date;
    uint64_t young = ms_edge_time(duration);
    struct ms_trend trends[MS_LEVEL_COUNT];
    for (unsigned level = 0; level < MS_LEVEL_COUNT; level++)
        trends[level] = ms_trend_of(level_readings, level, young);
    /* The floors of a bucket that swings can rise by chance, so the kernel has to agree. */
    const struct ms_process_account *account = &estimate->account.processes.items[process];
    bool is_flat = account->is_judged && account->growth.course == MS_COURSE_FLAT;
    for (unsigned bucket = 0; is_flat && bucket < MS_BUCKET_COUNT; bucket++) {
        if (trends[bucket].swings && trends[bucket].growth > 0 &&
            trends[bucket].growth <
                MS_MIN(SWINGS_TO_TELL * trends[bucket].fall, SWINGING_GROWTH_ENOUGH))
            trends[bucket].growth = 0;
    }
    cap_by_resident_size(&trends[MS_BUCKET_MAPPED], &trends[MS_LEVEL_RESIDENT]);
    estimate->free_spaces.items[process].in_python = trends[MS_LEVEL_FREE_IN_PYTHON].growth;
    estimate->free_spaces.items[process].in_malloc = trends[MS_LEVEL_FREE_IN_MALLOC].growth;
    if (!estimate->repeated_file ||
        trends[MS_LEVEL_REPEATS].growth > estimate->trends[MS_LEVEL_REPEATS].growth) {
        estimate->repeated_file = last->repeated_file;
        estimate->trends[MS_LEVEL_REPEATS] = trends[MS_LEVEL_REPEATS];
    }
    for (unsigned level = 0; level < MS_LEVEL_REPEATS; level++)
        ms_trend_add(&estimate->trends[level], trends[level]);
    estimate->is_musl |= last->is_musl;
    estimate->other_malloc = last->other_malloc ?: estimate->other_malloc;
    table->spans[process] =
        (struct ms_judged_span){.start = level_readings->items[0].date,
                                .judged_until = last->date - MS_MIN(young, last->date),
                                .third = duration / 3};
    if (duration >= 2 * young)
        fill_growths(table, process, trends);
}

static void read_histories(struct ms_growth_table *table)
{
    const struct ms_alloc_table *alloc_table = &table->profile->alloc_table;
    const struct ms_account *account = &table->estimate->account;
    for (uint32_t process = 0; process < alloc_table->histories.count; process++) {
        const ms_level_readings *level_readings =
            &alloc_table->histories.items[process].level_readings;
        if (level_readings->count)
            table->estimate->blind_spots |= ms_vec_last(level_readings)->blind_spots;
        if (level_readings->count && account->processes.items[process].is_present)
            read_history(table, process, level_readings);
    }
}

struct ms_bucket_growth *ms_bucket_growth_for_row(const struct ms_growth_table *table,
                                                  const struct ms_alloc_table_row *row)
{
    const struct ms_alloc_table_site *site = &table->profile->alloc_table.sites.items[row->site];
    return row->date < table->spans[site->process].judged_until
               ? ms_bucket_growth_of(table, site->process, site->bucket)
               : NULL;
}

/*
 * Adds a site to its bucket. A site with a line probe has two estimates. Either can be far too low,
 * so the higher one is used.
 */
static struct ms_site_share add_site(struct ms_bucket_growth *bucket_growth,
                                     const struct ms_sample_sums *sums, struct ms_survival survival,
                                     double lateness)
{
    double share = survival.share;
    double line_probe = sums->line_probe_gain - MS_DEVIATIONS * sqrt(sums->line_probe_variance);
    bool by_line_probe = sums->line_probe_gain > MS_MAX(sums->gain - sqrt(sums->variance), 0);
    double mass = share * (by_line_probe ? sums->line_probe_gain : sums->gain);
    if (!survival.is_proven || !mass) {
        bucket_growth->doubtful_mass += survival.is_suspect ? mass : 0;
        return (struct ms_site_share){0};
    }
    struct ms_site_share site_share = {
        .share = share,
        .by_line_probe = by_line_probe,
        .assured = survival.survivors ? 0 : MS_LINE_PROBE_TRUST * share * MS_MAX(line_probe, 0)};
    /* Only samples that could have fallen anywhere show that no other line has a part. */
    double noise = sums->gain ? sums->variance / (sums->gain * sums->gain) : NOISE_WITHOUT_SAMPLES;
    bucket_growth->mass += mass;
    bucket_growth->assured += site_share.assured;
    bucket_growth->variance +=
        mass * mass * (noise + (survival.survivors ? 1.0 / survival.survivors : 0));
    bucket_growth->ceiling +=
        share * (SLACK_FOR_ALL * sums->bytes + SLACK_FOR_UNSEEN * sums->extrapolated_bytes +
                 SLACK_FOR_HIGH_RATE * sums->high_rate_bytes +
                 SLACK_FOR_LINE_PROBE * lateness * sums->line_probe_gain +
                 SLACK_DEVIATIONS * sqrt(sums->variance));
    bucket_growth->is_high_rate |= sums->high_rate_bytes && !by_line_probe;
    return site_share;
}

/* A library's own thread maps memory for an allocator, and page faults tell on whose behalf. */
static bool is_mapped_by_worker(const struct ms_profile *profile,
                                const struct ms_alloc_table_site *site)
{
    return site->bucket == MS_BUCKET_MAPPED && profile->page_table.rows.count &&
           profile->frames.items[ms_line_to_blame(profile, site->stack)].kind == MS_FRAME_TRUNCATED;
}

static double lateness_of(const struct ms_judged_span *span, uint64_t probed_from)
{
    if (probed_from <= span->start)
        return 1;
    return MS_MIN((double)(span->judged_until - span->start) /
                      (double)(span->judged_until - probed_from),
                  SLACK_FOR_LATE_PROBE);
}

static void weigh_sites(struct ms_growth_table *table)
{
    const struct ms_alloc_table *alloc_table = &table->profile->alloc_table;
    ms_autofree struct ms_survival *survivals = ms_survival_estimate(table->profile);
    ms_autofree struct ms_sample_sums *sums = ms_alloc(alloc_table->sites.count * sizeof(*sums));
    ms_autofree uint64_t *probed_from = ms_alloc(alloc_table->sites.count * sizeof(*probed_from));

    ms_vec_each(row, &alloc_table->rows) {
        if (!ms_bucket_growth_for_row(table, row))
            continue;
        ms_sample_sums_add(&sums[row->site], &row->sums);
        if (row->sums.line_probe_gain)
            probed_from[row->site] = MS_MIN(probed_from[row->site] ?: row->date, row->date);
    }
    for (size_t i = 0; i < alloc_table->sites.count; i++) {
        const struct ms_alloc_table_site *site = &alloc_table->sites.items[i];
        struct ms_bucket_growth *bucket_growth =
            ms_bucket_growth_of(table, site->process, site->bucket);
        if (bucket_growth && !is_mapped_by_worker(table->profile, site))
            table->site_shares[i] =
                add_site(bucket_growth, &sums[i], survivals[i],
                         lateness_of(&table->spans[site->process], probed_from[i]));
    }
}

double ms_growth_table_row_mass(const struct ms_growth_table *table,
                                const struct ms_alloc_table_row *row)
{
    const struct ms_site_share *site_share = &table->site_shares[row->site];
    return site_share->share *
           (site_share->by_line_probe ? row->sums.line_probe_gain : row->sums.gain);
}

/*
 * Returns the growth less its spurts. Lines that allocate as much while the bucket grows slowly are
 * not the cause of a spurt. That is something else, such as a start-up or a queue that fills.
 */
static double growth_without_spurts(const struct ms_bucket_growth *bucket_growth)
{
    size_t slow = 0;
    for (size_t i = 1; i < MS_COUNT(bucket_growth->thirds); i++)
        slow = bucket_growth->thirds[i] < bucket_growth->thirds[slow] ? i : slow;
    if (bucket_growth->thirds[slow] < BUCKET_GROWTH_MIN || !bucket_growth->mass_thirds[slow] ||
        !bucket_growth->seconds[slow])
        return bucket_growth->growth;
    double growth = bucket_growth->growth;
    for (size_t i = 0; i < MS_COUNT(bucket_growth->thirds); i++) {
        double by_mass = bucket_growth->mass_thirds[i] / bucket_growth->mass_thirds[slow];
        double by_time = bucket_growth->seconds[i] / bucket_growth->seconds[slow];
        double expected = bucket_growth->thirds[slow] * MS_MAX(MS_MAX(by_mass, by_time), 1);
        growth -=
            bucket_growth->thirds[i] > SPURT * expected ? bucket_growth->thirds[i] - expected : 0;
    }
    return MS_MAX(growth, 0);
}

/* Decides how much of each bucket's growth its samples can stand for. */
static void settle_growths(struct ms_growth_table *table)
{
    const struct ms_alloc_table *alloc_table = &table->profile->alloc_table;
    ms_vec_each(row, &alloc_table->rows) {
        struct ms_bucket_growth *bucket_growth = ms_bucket_growth_for_row(table, row);
        const struct ms_judged_span *span =
            &table->spans[alloc_table->sites.items[row->site].process];
        if (bucket_growth)
            bucket_growth->mass_thirds[MS_MIN(
                (row->date - MS_MIN(row->date, span->start)) / span->third, 2)] +=
                ms_growth_table_row_mass(table, row);
    }
    ms_map_each(entry, &table->by_key) {
        struct ms_bucket_growth *bucket_growth = entry->pointer;
        double growth =
            bucket_growth->variance ? growth_without_spurts(bucket_growth) : bucket_growth->growth;
        if (bucket_growth->mass > 0 && growth > bucket_growth->ceiling)
            bucket_growth->claimed =
                MS_MIN(MS_MAX(bucket_growth->ceiling * bucket_growth->ceiling / growth,
                              bucket_growth->mass),
                       growth);
        else if (bucket_growth->mass > 0)
            bucket_growth->claimed = growth;
        table->estimate->unclaimed[(uint8_t)entry->key] +=
            bucket_growth->growth - bucket_growth->claimed;
        table->ownerless +=
            bucket_growth->mass > 0 ? 0 : bucket_growth->growth + bucket_growth->margin;
    }
}

struct ms_growth_table ms_growth_table_build(const struct ms_profile *profile,
                                             struct ms_leak_estimate *estimate)
{
    struct ms_growth_table table = {.profile = profile, .estimate = estimate};
    table.spans = ms_alloc(profile->processes.count * sizeof(*table.spans));
    table.site_shares = ms_alloc(profile->alloc_table.sites.count * sizeof(*table.site_shares));
    read_histories(&table);
    weigh_sites(&table);
    settle_growths(&table);
    return table;
}

void ms_growth_table_free(struct ms_growth_table *table)
{
    ms_map_each(entry, &table->by_key)
        free(entry->pointer);
    ms_map_free(&table->by_key);
    free(table->spans);
    free(table->site_shares);
}
