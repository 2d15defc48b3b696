#include "memspy/analysis/pots.h"

#include <math.h>

#include "memspy/analysis/survival.h"
#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"

#define YOUNG_SHARE 20
#define YOUNG_MIN (500 * MS_MILLISECOND)
#define YOUNG_MAX (60 * MS_SECOND)
#define BUCKET_GROWTH_MIN (64 << 10)
/* Growth of this many times what a line accounts for is not its doing. */
#define SPURT 3
#define NOISE_WITHOUT_SAMPLES 100
/* How far the samples' own sum can fall short of the truth. Beyond that, growth is not theirs. */
#define SLACK_FOR_ALL 1.2
#define SLACK_FOR_UNSEEN 3
#define SLACK_FOR_HIGH_RATE 1000
#define SLACK_FOR_LINE_PROBE 5
#define SLACK_DEVIATIONS 4

struct ms_pot *ms_pot_of(const struct ms_pots *pots, uint32_t process, unsigned bucket)
{
    return ms_map_get(&pots->by_key, (uint64_t)process << 8 | bucket);
}

static uint64_t young_for(uint64_t duration)
{
    return MS_MIN(MS_MAX(duration / YOUNG_SHARE, YOUNG_MIN), YOUNG_MAX);
}

/* A growing container moves from bucket to bucket, so what falls is set against what rises. */
static void fill_pots(struct ms_pots *pots, uint32_t process, const struct ms_trend *trends)
{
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
        struct ms_pot *pot = ms_alloc(sizeof(*pot));
        pot->growth = MS_MIN(trends[bucket].growth * kept, MS_HELD_BYTES_MAX / MS_BUCKET_COUNT);
        pot->margin = trends[bucket].margin * kept;
        for (size_t i = 0; i < MS_COUNT(pot->thirds); i++)
            pot->thirds[i] = trends[bucket].thirds[i] * kept;
        ms_map_put(&pots->by_key, (uint64_t)process << 8 | bucket)->pointer = pot;
        pots->holdings->in_use += pot->growth;
        pots->holdings->in_use_lately += pot->thirds[2];
    }
}

static void read_history(struct ms_pots *pots, uint32_t process,
                         const ms_level_readings *level_readings)
{
    struct ms_holdings *holdings = pots->holdings;
    const struct ms_level_reading *last = ms_vec_last(level_readings);
    uint64_t duration = last->date - level_readings->items[0].date;
    uint64_t young = young_for(duration);
    struct ms_trend trends[MS_LEVEL_COUNT];
    for (unsigned level = 0; level < MS_LEVEL_COUNT; level++)
        trends[level] = ms_trend_of(level_readings, level, young);
    if (!holdings->repeated_file ||
        trends[MS_LEVEL_REPEATS].growth > holdings->trends[MS_LEVEL_REPEATS].growth) {
        holdings->repeated_file = last->repeated_file;
        holdings->trends[MS_LEVEL_REPEATS] = trends[MS_LEVEL_REPEATS];
    }
    for (unsigned level = 0; level < MS_LEVEL_REPEATS; level++)
        ms_trend_add(&holdings->trends[level], trends[level]);
    holdings->blind_spots |= last->blind_spots;
    holdings->other_malloc = last->other_malloc ?: holdings->other_malloc;
    pots->spans[process] = (struct ms_judged_span){
        level_readings->items[0].date, last->date - MS_MIN(young, last->date), duration / 3};
    if (duration >= 2 * young)
        fill_pots(pots, process, trends);
}

static void read_histories(struct ms_pots *pots)
{
    const struct ms_alloc_table *alloc_table = &pots->profile->alloc_table;
    uint64_t start = MS_NEVER;
    uint64_t end = 0;
    for (uint32_t process = 0; process < alloc_table->histories.count; process++) {
        const ms_level_readings *level_readings =
            &alloc_table->histories.items[process].level_readings;
        if (!level_readings->count)
            continue;
        read_history(pots, process, level_readings);
        start = MS_MIN(start, level_readings->items[0].date);
        end = MS_MAX(end, ms_vec_last(level_readings)->date);
    }
    pots->holdings->duration = end - MS_MIN(start, end);
    pots->holdings->young = young_for(pots->holdings->duration);
}

struct ms_pot *ms_pot_for_row(const struct ms_pots *pots, const struct ms_alloc_table_row *row)
{
    const struct ms_alloc_table_site *site = &pots->profile->alloc_table.sites.items[row->site];
    return row->date < pots->spans[site->process].judged_until
               ? ms_pot_of(pots, site->process, site->bucket)
               : NULL;
}

/* A pinned line has two estimates. Either can be far too low, so the higher one holds. */
static struct ms_stake add_site(struct ms_pot *pot, const struct ms_sample_sums *sums,
                                struct ms_survival survival)
{
    double share = survival.share;
    double line_probe = sums->line_probe_gain - MS_DEVIATIONS * sqrt(sums->line_probe_variance);
    bool by_line_probe = sums->line_probe_gain > MS_MAX(sums->gain - sqrt(sums->variance), 0);
    double mass = share * (by_line_probe ? sums->line_probe_gain : sums->gain);
    if (!survival.is_proven || !mass) {
        pot->doubtful_mass += survival.is_suspect ? mass : 0;
        return (struct ms_stake){0};
    }
    struct ms_stake stake = {
        share, by_line_probe,
        .assured = survival.survivors ? 0 : MS_LINE_PROBE_TRUST * share * MS_MAX(line_probe, 0)};
    /* Only samples that could have fallen anywhere show that no other line has a part. */
    double noise = sums->gain ? sums->variance / (sums->gain * sums->gain) : NOISE_WITHOUT_SAMPLES;
    pot->mass += mass;
    pot->assured += stake.assured;
    pot->variance += mass * mass * (noise + (survival.survivors ? 1.0 / survival.survivors : 0));
    pot->ceiling += share * (SLACK_FOR_ALL * sums->bytes + SLACK_FOR_UNSEEN * sums->unseen_bytes +
                             SLACK_FOR_HIGH_RATE * sums->high_rate_bytes +
                             SLACK_FOR_LINE_PROBE * sums->line_probe_gain +
                             SLACK_DEVIATIONS * sqrt(sums->variance));
    pot->is_high_rate |= sums->high_rate_bytes && !by_line_probe;
    return stake;
}

static void weigh_sites(struct ms_pots *pots)
{
    const struct ms_alloc_table *alloc_table = &pots->profile->alloc_table;
    ms_autofree struct ms_survival *survivals = ms_survival_estimate(pots->profile);
    ms_autofree struct ms_sample_sums *sums = ms_alloc(alloc_table->sites.count * sizeof(*sums));

    ms_vec_each(row, &alloc_table->rows) {
        if (ms_pot_for_row(pots, row))
            ms_sample_sums_add(&sums[row->site], &row->sums);
    }
    for (size_t i = 0; i < alloc_table->sites.count; i++) {
        const struct ms_alloc_table_site *site = &alloc_table->sites.items[i];
        struct ms_pot *pot = ms_pot_of(pots, site->process, site->bucket);
        if (pot)
            pots->stakes[i] = add_site(pot, &sums[i], survivals[i]);
    }
}

double ms_pots_row_mass(const struct ms_pots *pots, const struct ms_alloc_table_row *row)
{
    const struct ms_stake *stake = &pots->stakes[row->site];
    return stake->share * (stake->by_line_probe ? row->sums.line_probe_gain : row->sums.gain);
}

/*
 * Lines that allocate as much while the bucket grows slowly are not the cause of a spurt. That is
 * something else, such as a start-up or a queue that fills.
 */
static double growth_without_spurts(const struct ms_pot *pot)
{
    size_t slow = 0;
    for (size_t i = 1; i < MS_COUNT(pot->thirds); i++)
        slow = pot->thirds[i] < pot->thirds[slow] ? i : slow;
    if (pot->thirds[slow] < BUCKET_GROWTH_MIN || !pot->mass_thirds[slow])
        return pot->growth;
    double growth = pot->growth;
    for (size_t i = 0; i < MS_COUNT(pot->thirds); i++) {
        double expected =
            pot->thirds[slow] * MS_MAX(pot->mass_thirds[i] / pot->mass_thirds[slow], 1);
        growth -= pot->thirds[i] > SPURT * expected ? pot->thirds[i] - expected : 0;
    }
    return MS_MAX(growth, 0);
}

/* Decides how much of each pot's growth its samples can stand for. */
static void settle_pots(struct ms_pots *pots)
{
    const struct ms_alloc_table *alloc_table = &pots->profile->alloc_table;
    ms_vec_each(row, &alloc_table->rows) {
        struct ms_pot *pot = ms_pot_for_row(pots, row);
        const struct ms_judged_span *span =
            &pots->spans[alloc_table->sites.items[row->site].process];
        if (pot)
            pot->mass_thirds[MS_MIN((row->date - MS_MIN(row->date, span->start)) / span->third,
                                    2)] += ms_pots_row_mass(pots, row);
    }
    ms_map_each(entry, &pots->by_key) {
        struct ms_pot *pot = entry->pointer;
        double growth = pot->variance ? growth_without_spurts(pot) : pot->growth;
        if (pot->mass > 0 && growth > pot->ceiling)
            pot->claimed = MS_MIN(MS_MAX(pot->ceiling * pot->ceiling / growth, pot->mass), growth);
        else if (pot->mass > 0)
            pot->claimed = growth;
        pots->holdings->unclaimed[(uint8_t)entry->key] += pot->growth - pot->claimed;
        pots->ownerless += pot->mass > 0 ? 0 : pot->growth + pot->margin;
    }
}

struct ms_pots ms_pots_weigh(const struct ms_profile *profile, struct ms_holdings *holdings)
{
    struct ms_pots pots = {.profile = profile, .holdings = holdings};
    pots.spans = ms_alloc(profile->processes.count * sizeof(*pots.spans));
    pots.stakes = ms_alloc(profile->alloc_table.sites.count * sizeof(*pots.stakes));
    read_histories(&pots);
    weigh_sites(&pots);
    settle_pots(&pots);
    return pots;
}

void ms_pots_free(struct ms_pots *pots)
{
    ms_map_each(entry, &pots->by_key)
        free(entry->pointer);
    ms_map_free(&pots->by_key);
    free(pots->spans);
    free(pots->stakes);
}
