#include "memspy/profile/holdings.h"

#include <math.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/profile/origin.h"
#include "memspy/profile/survival.h"

#define YOUNG_SHARE 20
#define YOUNG_MIN (500 * MS_MILLISECOND)
#define YOUNG_MAX (60 * MS_SECOND)
#define BUCKET_GROWTH_MIN (64 << 10)
#define SPURT 3
#define DEVIATIONS 1.96
#define NOISE_WITHOUT_SAMPLES 100
/* How far the samples' own sum can fall short of the truth. Beyond that, growth is not theirs. */
#define SLACK_FOR_ALL 1.2
#define SLACK_FOR_UNSEEN 3
#define SLACK_FOR_CROWDED 1000
#define SLACK_FOR_PINNED 5
/* A count of one line alone can be somewhat high, too. */
#define PINNED_TRUST 0.8
#define SLACK_DEVIATIONS 4
/* Calls that come too fast to time are sampled unevenly, so their odds can be off by this much. */
#define CROWDED_ODDS 2
#define CROWDED_SHARE_TO_TELL 0.1
/* The most that an allocator adds to a request, which a program would not count as its own. */
#define PYTHON_PADDING 15
#define MALLOC_PADDING 24
/* In Python frames. Further out, a line is only the start of the program or of a request. */
#define BLAME_DEPTH 6

#define BYTES_MAX 0x1p58

/* One bucket of one process. */
struct pot {
    double growth;
    double margin;
    double thirds[3]; /* of the growth, and of the mass */
    double mass_thirds[3];
    double mass; /* of the samples that survive */
    double variance;
    double doubtful_mass; /* of those that may */
    double assured;       /* by counts of single lines */
    double ceiling;
    bool is_crowded;
    double claimed;
};

/* One line's part of a pot. */
struct claim {
    const struct pot *pot;
    const struct ms_ledger_site *heaviest;
    double heaviest_mass;
    uint32_t frame;
    double mass;
    double assured;
    double samples;
};

/* How one site's samples count. */
struct standing {
    double share; /* of them that is held */
    bool by_pin;
    double assured;
    double mass; /* these two in the threads that were asked for */
    double samples;
};

/* Of one process's books. */
struct span {
    uint64_t start;
    uint64_t judged_until;
    uint64_t third;
};

struct estimator {
    const struct ms_profile *profile;
    struct ms_holdings *holdings;
    struct ms_map pots;
    struct span *spans;         /* by process */
    struct standing *standings; /* by site */
    double ownerless;           /* growth in pots with no sample, which could be any line's */
    MS_VEC(struct claim) claims;
    struct ms_map claims_by_key;
};

static struct pot *pot_of(const struct estimator *estimator, uint32_t process, unsigned bucket)
{
    return ms_map_get(&estimator->pots, (uint64_t)process << 8 | bucket);
}

static uint64_t young_for(uint64_t duration)
{
    return MS_MIN(MS_MAX(duration / YOUNG_SHARE, YOUNG_MIN), YOUNG_MAX);
}

/* A container that grows leaves one bucket for the next, so what falls is set against what rises.
 */
static void fill_pots(struct estimator *estimator, uint32_t process, const struct ms_trend *trends)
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
        struct pot *pot = ms_alloc(sizeof(*pot));
        pot->growth = MS_MIN(trends[bucket].growth * kept, BYTES_MAX / MS_BUCKET_COUNT);
        pot->margin = trends[bucket].margin * kept;
        for (size_t i = 0; i < MS_COUNT(pot->thirds); i++)
            pot->thirds[i] = trends[bucket].thirds[i] * kept;
        ms_map_put(&estimator->pots, (uint64_t)process << 8 | bucket)->pointer = pot;
        estimator->holdings->in_use += pot->growth;
        estimator->holdings->in_use_lately += pot->thirds[2];
    }
}

static void read_history(struct estimator *estimator, uint32_t process, const ms_balances *balances)
{
    struct ms_holdings *holdings = estimator->holdings;
    const struct ms_balance *last = ms_vec_last(balances);
    uint64_t duration = last->date - balances->items[0].date;
    uint64_t young = young_for(duration);
    struct ms_trend trends[MS_LEVEL_COUNT];
    for (unsigned level = 0; level < MS_LEVEL_COUNT; level++)
        trends[level] = ms_trend_of(balances, level, young);
    if (!holdings->repeated_file ||
        trends[MS_LEVEL_REPEATS].growth > holdings->trends[MS_LEVEL_REPEATS].growth) {
        holdings->repeated_file = last->repeated_file;
        holdings->trends[MS_LEVEL_REPEATS] = trends[MS_LEVEL_REPEATS];
    }
    for (unsigned level = 0; level < MS_LEVEL_REPEATS; level++)
        ms_trend_add(&holdings->trends[level], trends[level]);
    holdings->blind_spots |= last->blind_spots;
    holdings->rival = last->rival ?: holdings->rival;
    estimator->spans[process] = (struct span){balances->items[0].date,
                                              last->date - MS_MIN(young, last->date), duration / 3};
    if (duration >= 2 * young)
        fill_pots(estimator, process, trends);
}

static void read_histories(struct estimator *estimator)
{
    const struct ms_ledger *ledger = &estimator->profile->ledger;
    uint64_t start = MS_NEVER;
    uint64_t end = 0;
    for (uint32_t process = 0; process < ledger->histories.count; process++) {
        const ms_balances *balances = &ledger->histories.items[process].balances;
        if (!balances->count)
            continue;
        read_history(estimator, process, balances);
        start = MS_MIN(start, balances->items[0].date);
        end = MS_MAX(end, ms_vec_last(balances)->date);
    }
    estimator->holdings->duration = end - MS_MIN(start, end);
    estimator->holdings->young = young_for(estimator->holdings->duration);
}

/* NULL unless the row is old enough to judge, and its bucket has grown. */
static struct pot *pot_for_row(const struct estimator *estimator, const struct ms_ledger_row *row)
{
    const struct ms_ledger_site *site = &estimator->profile->ledger.sites.items[row->site];
    return row->date < estimator->spans[site->process].judged_until
               ? pot_of(estimator, site->process, site->bucket)
               : NULL;
}

/* A line that was counted alone has two estimates. Either can be far too low, and so the higher
 * holds. */
static struct standing add_site(struct pot *pot, const struct ms_sample_sums *sums,
                                struct ms_survival survival)
{
    double share = survival.share;
    double pinned = sums->pinned_gain - DEVIATIONS * sqrt(sums->pinned_variance);
    bool by_pin = sums->pinned_gain > MS_MAX(sums->gain - sqrt(sums->variance), 0);
    double mass = share * (by_pin ? sums->pinned_gain : sums->gain);
    if (!survival.is_proven || !mass) {
        pot->doubtful_mass += survival.is_suspect ? mass : 0;
        return (struct standing){0};
    }
    struct standing standing = {
        share, by_pin,
        .assured = survival.survivors ? 0 : PINNED_TRUST * share * MS_MAX(pinned, 0)};
    /* Only samples that could have fallen anywhere show that no other line has a part. */
    double noise = sums->gain ? sums->variance / (sums->gain * sums->gain) : NOISE_WITHOUT_SAMPLES;
    pot->mass += mass;
    pot->assured += standing.assured;
    pot->variance += mass * mass * (noise + (survival.survivors ? 1.0 / survival.survivors : 0));
    pot->ceiling +=
        share * (SLACK_FOR_ALL * sums->bytes + SLACK_FOR_UNSEEN * sums->unseen_bytes +
                 SLACK_FOR_CROWDED * sums->crowded_bytes + SLACK_FOR_PINNED * sums->pinned_gain +
                 SLACK_DEVIATIONS * sqrt(sums->variance));
    pot->is_crowded |= sums->crowded_bytes && !by_pin;
    return standing;
}

static void weigh_sites(struct estimator *estimator)
{
    const struct ms_ledger *ledger = &estimator->profile->ledger;
    ms_autofree struct ms_survival *survivals = ms_survival_estimate(estimator->profile);
    ms_autofree struct ms_sample_sums *sums = ms_alloc(ledger->sites.count * sizeof(*sums));

    ms_vec_each(row, &ledger->rows) {
        if (pot_for_row(estimator, row))
            ms_sample_sums_add(&sums[row->site], &row->sums);
    }
    for (size_t i = 0; i < ledger->sites.count; i++) {
        const struct ms_ledger_site *site = &ledger->sites.items[i];
        struct pot *pot = pot_of(estimator, site->process, site->bucket);
        if (pot)
            estimator->standings[i] = add_site(pot, &sums[i], survivals[i]);
    }
}

static double mass_of(const struct estimator *estimator, const struct ms_ledger_row *row)
{
    const struct standing *standing = &estimator->standings[row->site];
    return standing->share * (standing->by_pin ? row->sums.pinned_gain : row->sums.gain);
}

/*
 * Lines that allocate as much while the bucket grows slowly are not the cause of a spurt. That is
 * something else, such as a start-up or a queue that fills.
 */
static double growth_without_spurts(const struct pot *pot)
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
static void settle_pots(struct estimator *estimator)
{
    const struct ms_ledger *ledger = &estimator->profile->ledger;
    ms_vec_each(row, &ledger->rows) {
        struct pot *pot = pot_for_row(estimator, row);
        const struct span *span = &estimator->spans[ledger->sites.items[row->site].process];
        if (pot)
            pot->mass_thirds[MS_MIN((row->date - MS_MIN(row->date, span->start)) / span->third,
                                    2)] += mass_of(estimator, row);
    }
    ms_map_each(entry, &estimator->pots) {
        struct pot *pot = entry->pointer;
        double growth = pot->variance ? growth_without_spurts(pot) : pot->growth;
        if (pot->mass > 0 && growth > pot->ceiling)
            pot->claimed = MS_MIN(MS_MAX(pot->ceiling * pot->ceiling / growth, pot->mass), growth);
        else if (pot->mass > 0)
            pot->claimed = growth;
        estimator->holdings->unclaimed[(uint8_t)entry->key] += pot->growth - pot->claimed;
        estimator->ownerless += pot->mass > 0 ? 0 : pot->growth + pot->margin;
    }
}

/* The nearest line that its user could change: their own, or else a library's. */
static uint32_t line_to_blame(const struct ms_profile *profile, uint32_t stack)
{
    const struct ms_stack_node *nodes = profile->stacks.nodes.items;
    uint32_t best = nodes[stack].frame;
    enum ms_origin best_origin = MS_ORIGIN_NATIVE;
    unsigned depth = 0;
    for (uint32_t at = stack; at != MS_EMPTY_STACK && depth < BLAME_DEPTH; at = nodes[at].caller) {
        const struct ms_frame *frame = &profile->frames.items[nodes[at].frame];
        depth += frame->kind == MS_FRAME_PYTHON;
        if (ms_frame_origin(frame) < best_origin) {
            best = nodes[at].frame;
            best_origin = ms_frame_origin(frame);
        }
    }
    return best;
}

static void add_claim(struct estimator *estimator, const struct pot *pot,
                      const struct ms_ledger_site *site, const struct standing *standing)
{
    uint32_t frame = line_to_blame(estimator->profile, site->stack);
    struct ms_map_entry *entry =
        ms_map_put(&estimator->claims_by_key, ms_hash_pair((uintptr_t)pot, frame));
    if (!entry->number) {
        ms_vec_push(&estimator->claims, (struct claim){.pot = pot, .frame = frame});
        entry->number = estimator->claims.count;
    }
    struct claim *claim = &estimator->claims.items[entry->number - 1];
    claim->mass += standing->mass;
    claim->assured += standing->assured;
    claim->samples += standing->samples;
    if (standing->mass > claim->heaviest_mass) {
        claim->heaviest = site;
        claim->heaviest_mass = standing->mass;
    }
}

static uint64_t whole_bytes(double bytes, const struct ms_tallies *so_far)
{
    return (uint64_t)MS_MAX(MS_MIN(bytes, BYTES_MAX - (double)so_far->weight), 0);
}

static void share_out(struct estimator *estimator)
{
    const struct ms_ledger *ledger = &estimator->profile->ledger;
    struct ms_holdings *holdings = estimator->holdings;
    double crowded = 0;
    ms_vec_each(row, &ledger->rows) {
        const struct pot *pot = pot_for_row(estimator, row);
        struct standing *standing = &estimator->standings[row->site];
        double mass = pot ? mass_of(estimator, row) : 0;
        uint64_t held = mass ? whole_bytes(pot->claimed * mass / pot->mass, &holdings->held) : 0;
        bool is_wanted = row->thread != MS_ANY_THREAD;
        holdings->in_other_threads += is_wanted ? 0 : (double)held;
        if (!is_wanted)
            continue;
        uint32_t stack = ledger->sites.items[row->site].stack;
        /* What is held was allocated, whatever the samples' own count says. */
        uint64_t bytes = whole_bytes(MS_MAX(row->sums.bytes, (double)held), &holdings->allocated);
        if (bytes) {
            ms_tallies_add(&holdings->allocated, (struct ms_tally){row->thread, stack, bytes});
            ms_vec_push(&holdings->slices,
                        (struct ms_held_slice){row->date, row->thread, stack, bytes, held});
        }
        crowded += row->sums.crowded_bytes;
        if (held)
            ms_tallies_add(&holdings->held, (struct ms_tally){row->thread, stack, held});
        standing->mass += mass;
        standing->samples += pot ? row->sums.samples : 0;
    }
    holdings->allocated_is_low =
        crowded > CROWDED_SHARE_TO_TELL * (double)holdings->allocated.weight;
    for (size_t i = 0; i < ledger->sites.count; i++) {
        const struct ms_ledger_site *site = &ledger->sites.items[i];
        if (estimator->standings[i].mass > 0)
            add_claim(estimator, pot_of(estimator, site->process, site->bucket), site,
                      &estimator->standings[i]);
    }
}

/* Wilson's bound on a share, above it or with a negative @sign below. */
static double bound_share(const struct pot *pot, double share, double sign)
{
    double noise = DEVIATIONS * DEVIATIONS * pot->variance / (pot->mass * pot->mass);
    double spread = sqrt(MS_MAX(noise * share * (1 - share), 0) + noise * noise / 4);
    double bound = (share + noise / 2 + sign * spread) / (1 + noise);
    double odds = !pot->is_crowded || share > 0.999 ? 1 : pow(CROWDED_ODDS, sign);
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

static struct ms_holder holder_for(const struct claim *claim)
{
    const struct pot *pot = claim->pot;
    double share = MS_MIN(claim->mass / pot->mass, 1);
    double least = MS_MAX(pot->claimed - pot->margin * pot->claimed / pot->growth, 0);
    double by_chance =
        least * bound_share(pot, share, -1) * pot->mass / (pot->mass + pot->doubtful_mass);
    double most = (pot->variance ? pot->growth : pot->claimed) + pot->margin;
    double bytes = pot->claimed * share;
    /* Lines can allocate more than the bucket grew, if some free their blocks after any watch. */
    double by_others = (pot->assured - claim->assured) / PINNED_TRUST;
    double low = MS_MIN(MS_MAX(by_chance, MS_MIN(claim->assured, least * share)),
                        MS_MAX(least - by_others, 0));
    return (struct ms_holder){
        .frame = claim->frame,
        .stack = claim->heaviest->stack,
        .bucket = claim->heaviest->bucket,
        .bytes = bytes,
        .low = low * (1 - padding_share(claim->heaviest->bucket)),
        .high = MS_MAX(MS_MIN(most * bound_share(pot, share, 1),
                              pot->assured < most ? most - (pot->assured - claim->assured) : most),
                       bytes + pot->margin * share),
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
    __auto_type holders = &estimator->holdings->holders;
    struct ms_map by_frame = {0};
    ms_vec_each(claim, &estimator->claims)
        ms_vec_push(holders, holder_for(claim));
    ms_vec_sort(holders, largest_first);
    size_t kept = 0;
    ms_vec_each(holder, holders) {
        struct ms_map_entry *entry = ms_map_put(&by_frame, holder->frame);
        if (!entry->number) {
            holders->items[kept] = *holder;
            holders->items[kept].high += estimator->ownerless;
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

void ms_holdings_estimate(const struct ms_profile *profile, struct ms_holdings *ret)
{
    ms_autofree struct span *spans = ms_alloc(profile->processes.count * sizeof(*spans));
    ms_autofree struct standing *standings =
        ms_alloc(profile->ledger.sites.count * sizeof(*standings));
    struct estimator estimator = {
        .profile = profile, .holdings = ret, .spans = spans, .standings = standings};
    ms_holdings_free(ret);
    read_histories(&estimator);
    weigh_sites(&estimator);
    settle_pots(&estimator);
    share_out(&estimator);
    list_holders(&estimator);
    ms_map_each(entry, &estimator.pots)
        free(entry->pointer);
    ms_map_free(&estimator.pots);
    ms_vec_free(&estimator.claims);
    ms_map_free(&estimator.claims_by_key);
}

void ms_holdings_free(struct ms_holdings *holdings)
{
    ms_tallies_free(&holdings->held);
    ms_tallies_free(&holdings->allocated);
    ms_vec_free(&holdings->slices);
    ms_vec_free(&holdings->holders);
    *holdings = (struct ms_holdings){0};
}
