#include "memspy/analysis/holder_growth.h"

#include <string.h>

#include "memspy/analysis/heap_findings.h"
#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"

/* In bytes. The interpreter's own caches, and those of libraries, go on gaining less than this. */
#define GROWTH_MIN (64 << 10)
/* An interval has a rise if it has this share of the mean rate, or RISE_ENOUGH bytes. */
#define RISE_SHARE 0.15
#define RISE_ENOUGH (GROWTH_MIN / 2.0)
/* An interval has a fall if it loses this share of the whole growth. */
#define FALL_SHARE 0.2
/*
 * Growth is slowing if its last rate is under this share of its second. A leak that slows its own
 * program, as a string that is copied does, stays above that.
 */
#define SLOWING_SHARE 0.5
/* A limit is as good as none if the container would take this many bytes more to reach it. */
#define BOUNDED_BYTES_MAX (1024.0 * (1 << 20))

double ms_series_seconds(const struct ms_snapshot_series *series, size_t index)
{
    return ms_seconds(series->items[index].date) - ms_seconds(series->items[0].date);
}

static double rate_before(const struct ms_snapshot_series *series, const double *sizes, size_t end)
{
    double seconds = ms_series_seconds(series, end) - ms_series_seconds(series, end - 1);
    return (sizes[end] - sizes[end - 1]) / MS_MAX(seconds, 1e-3);
}

static bool is_slowing(const struct ms_snapshot_series *series, const double *sizes)
{
    size_t last = series->count - 1;
    for (size_t end = 3; end <= last; end++) {
        if (rate_before(series, sizes, end) > rate_before(series, sizes, end - 1))
            return false;
    }
    return last >= 3 &&
           rate_before(series, sizes, last) < SLOWING_SHARE * rate_before(series, sizes, 2);
}

enum ms_growth_pattern ms_growth_pattern_of(const struct ms_snapshot_series *series,
                                            const double *sizes)
{
    size_t last = series->count - 1;
    size_t rises = 0;
    size_t first_rises = 0;
    size_t last_rises = 0;
    if (!last || sizes[last] < GROWTH_MIN)
        return MS_GROWTH_SMALL;
    double mean_rate = sizes[last] / MS_MAX(ms_series_seconds(series, last), 1e-3);
    for (size_t end = 1; end <= last; end++) {
        double change = sizes[end] - sizes[end - 1];
        bool has_risen =
            change >= RISE_ENOUGH || rate_before(series, sizes, end) >= RISE_SHARE * mean_rate;
        if (change < -FALL_SHARE * sizes[last])
            return MS_GROWTH_IRREGULAR;
        rises += has_risen;
        first_rises += rises == end;
        last_rises = has_risen ? last_rises + 1 : 0;
    }
    if (rises == last)
        return is_slowing(series, sizes) ? MS_GROWTH_SLOWING : MS_GROWTH_THROUGHOUT;
    if (rises == first_rises)
        return MS_GROWTH_STOPPED;
    return rises >= 3 || (rises == 2 && last_rises < 2) ? MS_GROWTH_STEPWISE : MS_GROWTH_IRREGULAR;
}

struct search {
    const struct ms_snapshot_series *series;
    const struct ms_heap_snapshot *last;
    struct ms_findings findings[MS_SNAPSHOTS_MAX]; /* of the last snapshot, against each earlier */
    int64_t *gains;                                /* in length, by container */
};

/*
 * Returns how much each container of the last snapshot has gained since it was first seen. One that
 * was never seen before may be the first of its kind to be long enough, or may replace another.
 */
static int64_t *find_gains(const struct ms_snapshot_series *series)
{
    const struct ms_heap_snapshot *last = ms_series_last(series);
    int64_t *gains = ms_alloc(last->containers.count * sizeof(*gains));
    struct ms_map lengths = {0};
    for (size_t i = series->count - 1; i-- > 0;) {
        ms_vec_each(container, &series->items[i].containers)
            ms_map_put(&lengths, container->address)->number = container->length;
    }
    for (size_t i = 0; i < last->containers.count; i++) {
        const struct ms_container *container = &last->containers.items[i];
        const struct ms_map_entry *before = ms_map_find(&lengths, container->address);
        if (before || (series->count == 2 && last->chains.items[container->chain].count == 1))
            gains[i] = (int64_t)(container->length - (before ? before->number : 0));
    }
    ms_map_free(&lengths);
    return gains;
}

static bool descends_from(const struct ms_heap_snapshot *snapshot, uint32_t chain,
                          uint32_t ancestor)
{
    while (chain > ancestor)
        chain = snapshot->chains.items[chain].parent;
    return chain == ancestor;
}

/* Returns the container at or under @chain that gained most, or else the nearest above it. */
static const struct ms_container *find_container(const struct search *search, uint32_t chain)
{
    const struct ms_heap_snapshot *last = search->last;
    const struct ms_container *under = NULL;
    const struct ms_container *above = NULL;
    int64_t most = 0;
    for (size_t i = 0; i < last->containers.count; i++) {
        const struct ms_container *container = &last->containers.items[i];
        if (search->gains[i] <= 0)
            continue;
        if (container->chain == chain)
            return container;
        if (search->gains[i] > most && descends_from(last, container->chain, chain)) {
            under = container;
            most = search->gains[i];
        } else if (last->chains.items[container->chain].parent &&
                   descends_from(last, chain, container->chain) &&
                   (!above || container->chain > above->chain)) {
            above = container;
        }
    }
    return above && (!under || last->chains.items[chain].count > 1) ? above : under;
}

/* Follows the children that have most of the growth of @retainer. */
static void find_items(const struct search *search, uint32_t retainer,
                       struct ms_holder_growth *growth)
{
    const struct ms_findings *findings = &search->findings[0];
    for (uint32_t at = retainer; at;) {
        const struct ms_retainer *retainers = search->last->retainers.items;
        uint32_t next = 0;
        growth->leaf = retainers[at].chain;
        if (findings->count_changes[at] > 1 && !growth->items) {
            growth->items = findings->count_changes[at];
            growth->item_chain = retainers[at].chain;
        }
        for (uint32_t child = at + 1; child < search->last->retainers.count; child++) {
            if (retainers[child].parent == at &&
                findings->retainer_changes[child] >
                    findings->retainer_changes[next ?: at] / (next ? 1 : 4))
                next = child;
        }
        at = next;
    }
}

static struct ms_holder_growth growth_of(const struct search *search, uint32_t retainer)
{
    size_t last = search->series->count - 1;
    struct ms_holder_growth growth = {.chain = search->last->retainers.items[retainer].chain};
    for (size_t i = 0; i <= last; i++)
        growth.sizes[i] = (double)(search->findings[0].retainer_changes[retainer] -
                                   (i < last ? search->findings[i].retainer_changes[retainer] : 0));
    if (growth.sizes[last] < GROWTH_MIN / 4.0)
        return growth;
    find_items(search, retainer, &growth);
    growth.container = find_container(search, growth.chain);
    /* Items that something else refers to as well are retained higher up than their container. */
    if (growth.container && descends_from(search->last, growth.chain, growth.container->chain))
        growth.chain = growth.container->chain;
    return growth;
}

/* Takes the growth of each row out of the nearest row above it. */
static void separate(const struct search *search, ms_holder_growths *growths)
{
    const ms_holder_rows *rows = &search->findings[0].growers;
    const struct ms_retainer *retainers = search->last->retainers.items;
    ms_autofree struct ms_holder_growth *whole = ms_alloc(growths->count * sizeof(*whole));
    struct ms_map by_retainer = {0};
    for (size_t i = 0; i < growths->count; i++) {
        whole[i] = growths->items[i];
        ms_map_put(&by_retainer, rows->items[i].retainer)->pointer = &growths->items[i];
    }
    for (size_t i = 0; i < growths->count; i++) {
        struct ms_holder_growth *above = NULL;
        for (uint32_t at = rows->items[i].retainer; at && !above;)
            above = ms_map_get(&by_retainer, at = retainers[at].parent);
        for (size_t j = 0; above && j < search->series->count; j++)
            above->sizes[j] -= whole[i].sizes[j];
    }
    ms_map_free(&by_retainer);
}

static bool is_bounded(const struct search *search, const struct ms_holder_growth *growth)
{
    const struct ms_container *container = growth->container;
    if (!container || !container->limit)
        return false;
    double gain = (double)search->gains[container - search->last->containers.items];
    return ((double)container->limit - (double)container->length) * growth->bytes / gain <
           BOUNDED_BYTES_MAX;
}

static int most_first(const void *left, const void *right)
{
    const struct ms_holder_growth *a = left;
    const struct ms_holder_growth *b = right;
    return MS_COMPARE(b->bytes, a->bytes) ?: MS_COMPARE(a->chain, b->chain);
}

/* @growths is in order of size, so the largest of those with one chain describes them. */
static void merge(const ms_holder_growths *growths, ms_holder_growths *ret)
{
    ms_vec_each(growth, growths) {
        size_t at = 0;
        while (at < ret->count && ret->items[at].chain != growth->chain)
            at++;
        if (at == ret->count) {
            ms_vec_push(ret, *growth);
            continue;
        }
        for (size_t i = 0; i < MS_SNAPSHOTS_MAX; i++)
            ret->items[at].sizes[i] += growth->sizes[i];
    }
}

void ms_holder_growths_find(const struct ms_snapshot_series *series, ms_holder_growths *ret)
{
    if (series->count < 2)
        return;
    struct search search = {
        .series = series, .last = ms_series_last(series), .gains = find_gains(series)};
    ms_holder_growths rows = {0};
    for (size_t i = 0; i + 1 < series->count; i++)
        ms_findings_build(&search.findings[i], search.last, &series->items[i]);
    ms_vec_each(row, &search.findings[0].growers)
        ms_vec_push(&rows, growth_of(&search, row->retainer));
    separate(&search, &rows);
    merge(&rows, ret);
    ms_vec_each(growth, ret) {
        growth->bytes = growth->sizes[series->count - 1];
        growth->pattern = ms_growth_pattern_of(series, growth->sizes);
        if (growth->pattern > MS_GROWTH_BOUNDED && is_bounded(&search, growth))
            growth->pattern = MS_GROWTH_BOUNDED;
    }
    ms_vec_sort(ret, most_first);
    ms_vec_free(&rows);
    for (size_t i = 0; i + 1 < series->count; i++)
        ms_findings_free(&search.findings[i]);
    free(search.gains);
}
