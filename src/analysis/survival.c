#include "memspy/analysis/survival.h"

#include "memspy/base/alloc.h"

/* A block that outlives this age band, which ends at 8 ms, makes its site suspect. */
#define SUSPECT_BAND 3
/*
 * With this many frees, a single survivor is disregarded: a free in a thread without breakpoints
 * goes unseen, so one among many is no proof.
 */
#define DEATHS_TO_OUTWEIGH_ONE 8
/* A site with no watches of its own takes the share of its wider groups only if it is this high. */
#define GROUP_SHARE_MIN 0.5
/* The fewest early blocks that are judged alone, without the later ones. */
#define EARLY_BLOCKS_MIN 2

/*
 * Few blocks can be watched for long, so where a site's own evidence ends, the estimate goes on
 * with that of ever wider groups of sites.
 */
enum scope {
    SAME_SITE,
    SAME_STACK,
    SAME_LINE,
    SCOPE_COUNT,
};

struct pooled {
    MS_VEC(struct ms_life_table) tables;
    struct ms_map by_key;
};

static uint64_t key_of(const struct ms_profile *profile, const struct ms_alloc_table_site *site,
                       enum scope scope)
{
    uint32_t code =
        scope == SAME_LINE ? profile->stacks.nodes.items[site->stack].frame : site->stack;
    return ms_hash_pair((uint64_t)site->process << 32 | code,
                        (uint64_t)(scope == SAME_SITE ? site->variant : 0) << 16 |
                            (uint64_t)site->bucket << 8 | scope);
}

static void pool(struct pooled *pooled, uint64_t key, const struct ms_life_table *more)
{
    struct ms_map_entry *entry = ms_map_put(&pooled->by_key, key);
    if (!entry->number) {
        ms_vec_push(&pooled->tables, (struct ms_life_table){0});
        entry->number = pooled->tables.count;
    }
    struct ms_life_table *table = &pooled->tables.items[entry->number - 1];
    for (size_t band = 0; band < MS_BAND_COUNT; band++) {
        table->outlived[band] += more->outlived[band];
        table->freed[band] += more->freed[band];
    }
}

static unsigned bands_in(const struct ms_life_table *table)
{
    unsigned count = MS_BAND_COUNT;
    while (count && !table->outlived[count - 1] && !table->freed[count - 1])
        count--;
    return count;
}

/* The Kaplan-Meier estimate, which allows for watches that were given up. */
static struct ms_survival estimate(const struct ms_profile *profile, const struct pooled *pooled,
                                   const struct ms_alloc_table_site *site)
{
    struct ms_survival survival = {.share = 1};
    uint64_t deaths = 0;
    unsigned band = 0;
    for (enum scope scope = SAME_SITE; scope < SCOPE_COUNT; scope++) {
        const struct ms_map_entry *entry =
            ms_map_find(&pooled->by_key, key_of(profile, site, scope));
        const struct ms_life_table *table = entry ? &pooled->tables.items[entry->number - 1] : NULL;
        for (unsigned end = table ? bands_in(table) : 0; band < end; band++) {
            double outlived = table->outlived[band];
            survival.is_proven |= outlived && ms_band_end(band) >= MS_PROVEN_AGE;
            survival.is_suspect |= outlived && band >= SUSPECT_BAND;
            if (!table->freed[band])
                continue;
            survival.share *= outlived / (outlived + table->freed[band]);
            survival.survivors = table->outlived[band];
            deaths += table->freed[band];
        }
    }
    if (survival.share >= GROUP_SHARE_MIN)
        survival.survivors = 0;
    else if (!site->lives || (survival.survivors <= 1 && deaths >= DEATHS_TO_OUTWEIGH_ONE))
        survival.share = 0;
    return survival;
}

/* The blocks of one stack that outlived their watch, and were then polled. */
struct polled_sums {
    uint64_t first_date;
    uint64_t last_date;
    struct ms_sample_sums early;
    struct ms_sample_sums all;
};

static struct polled_sums *polled_sums_of(const struct ms_profile *profile, struct ms_map *by_key,
                                          uint32_t site)
{
    struct ms_map_entry *entry =
        ms_map_put(by_key, key_of(profile, &profile->alloc_table.sites.items[site], SAME_STACK));
    return entry->pointer = entry->pointer ?: ms_alloc(sizeof(struct polled_sums));
}

/*
 * Lowers the shares by the blocks that polling found free. A cache that is full still holds its
 * latest blocks, so those from the first third of the time tell more.
 */
static void allow_for_late_frees(const struct ms_profile *profile, struct ms_survival *survivals)
{
    const struct ms_alloc_table *alloc_table = &profile->alloc_table;
    struct ms_map by_key = {0};
    ms_vec_each(row, &alloc_table->rows) {
        if (row->sums.survivors <= 0)
            continue;
        struct polled_sums *polled_sums = polled_sums_of(profile, &by_key, row->site);
        polled_sums->first_date = MS_MIN(polled_sums->first_date ?: row->date, row->date);
        polled_sums->last_date = MS_MAX(polled_sums->last_date, row->date);
    }
    ms_vec_each(row, &alloc_table->rows) {
        if (!row->sums.survivors && !row->sums.found_free)
            continue;
        struct polled_sums *polled_sums = polled_sums_of(profile, &by_key, row->site);
        ms_sample_sums_add(&polled_sums->all, &row->sums);
        if (row->date <=
            polled_sums->first_date + (polled_sums->last_date - polled_sums->first_date) / 3)
            ms_sample_sums_add(&polled_sums->early, &row->sums);
    }
    for (uint32_t i = 0; i < alloc_table->sites.count; i++) {
        const struct polled_sums *polled_sums =
            ms_map_get(&by_key, key_of(profile, &alloc_table->sites.items[i], SAME_STACK));
        if (!polled_sums)
            continue;
        const struct ms_sample_sums *sums = polled_sums->early.survivors >= EARLY_BLOCKS_MIN
                                                ? &polled_sums->early
                                                : &polled_sums->all;
        if (sums->survivors > 0)
            survivals[i].share =
                MS_MIN(survivals[i].share, MS_MAX(1 - sums->found_free / sums->survivors, 0));
    }
    ms_map_each(entry, &by_key)
        free(entry->pointer);
    ms_map_free(&by_key);
}

struct ms_survival *ms_survival_estimate(const struct ms_profile *profile)
{
    const struct ms_alloc_table *alloc_table = &profile->alloc_table;
    struct pooled pooled = {0};
    ms_vec_each(site, &alloc_table->sites) {
        for (enum scope scope = SAME_SITE; site->lives && scope < SCOPE_COUNT; scope++)
            pool(&pooled, key_of(profile, site, scope), &alloc_table->lives.items[site->lives - 1]);
    }
    struct ms_survival *survivals = ms_alloc(alloc_table->sites.count * sizeof(*survivals));
    for (size_t i = 0; i < alloc_table->sites.count; i++)
        survivals[i] = estimate(profile, &pooled, &alloc_table->sites.items[i]);
    allow_for_late_frees(profile, survivals);
    ms_vec_free(&pooled.tables);
    ms_map_free(&pooled.by_key);
    return survivals;
}
