#include "memspy/analysis/trend.h"

#include <math.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"

/*
 * The quantiles that are taken as a level's floor: at either end of the time, and in each third.
 * They are not the minimum, since a reading can be wrong while the process changes under it.
 */
#define END_QUANTILE 0.2
#define THIRD_QUANTILE 0.05
/* A level is steady if it never falls by more than this share of its growth. */
#define STEADY_FALL 0.25
/*
 * While a table is resized, both copies count. So a fall is no swing if it is at most RESIZE_FALL
 * times a lasting rise just before it: within RESIZE_TIME, and one part in RESIZE_SHARE of all
 * time.
 */
#define RESIZE_FALL 2
#define RESIZE_TIME MS_SECOND
#define RESIZE_SHARE 12
/* The floors of a level that swings must rise by this share of its largest fall. */
#define SIGNIFICANT_RISE 0.1
/*
 * Shares of the growth that are added to the margin: for the moments before the first reading and
 * after the last, and for a level that swings.
 */
#define EDGE_MARGIN 0.03
#define SWINGING_MARGIN 0.1
/* The largest margin, as a share of the growth. */
#define MARGIN_MAX 0.7

/* Returns the median of a reading and its neighbours, which leaves out a lone spike or dip. */
static uint64_t smoothed(const ms_trend_points *all, size_t index)
{
    uint64_t a = all->items[index - (index > 0)].value;
    uint64_t b = all->items[index].value;
    uint64_t c = all->items[index + (index + 1 < all->count)].value;
    return MS_MAX(MS_MIN(a, b), MS_MIN(MS_MAX(a, b), c));
}

/*
 * Returns a quantile of the values dated @from to @to, or the first later value if there is none.
 * Its date is the same quantile of their dates, which is when a level that only rises had it.
 */
static struct ms_trend_point floor_of(const ms_trend_points *all, uint64_t from, uint64_t to,
                                      double quantile)
{
    ms_trend_points some = {0};
    ms_vec_each(point, all) {
        if (point->date >= from && (point->date <= to || !some.count))
            ms_vec_push(
                &some, (struct ms_trend_point){.value = smoothed(all, (size_t)(point - all->items)),
                                               .date = point->date});
    }
    struct ms_trend_point low = {0};
    if (some.count) {
        size_t index = (size_t)(quantile * (double)some.count);
        low.date = some.items[index].date;
        ms_vec_sort(&some, ms_compare_keys);
        low.value = some.items[index].value;
    }
    ms_vec_free(&some);
    return low;
}

static double rise_between(struct ms_trend_point before, struct ms_trend_point after)
{
    return (double)after.value - (double)before.value;
}

struct swings {
    double fall;     /* the largest, from any earlier peak */
    double raw_fall; /* the same, with lone spikes and dips */
    double step;     /* the largest rise between two readings */
};

static struct swings swings_of(const ms_trend_points *all)
{
    struct swings swings = {0};
    double peak = 0;
    double raw_peak = 0;
    double before = 0;
    for (size_t i = 0; i < all->count; i++) {
        double value = (double)smoothed(all, i);
        peak = MS_MAX(peak, value);
        swings.fall = MS_MAX(swings.fall, peak - value);
        raw_peak = MS_MAX(raw_peak, (double)all->items[i].value);
        swings.raw_fall = MS_MAX(swings.raw_fall, raw_peak - (double)all->items[i].value);
        swings.step = MS_MAX(swings.step, i ? value - before : 0);
        before = value;
    }
    return swings;
}

/* Returns the largest fall that is not the end of a resize. */
static double largest_swing(const ms_trend_points *all)
{
    uint64_t duration = ms_vec_last(all)->date - all->items[0].date;
    uint64_t resize_time = MS_MIN(RESIZE_TIME, duration / RESIZE_SHARE);
    ms_autofree uint64_t *least_from = ms_alloc(all->count * sizeof(*least_from));
    uint64_t least = UINT64_MAX;
    for (size_t i = all->count; i-- > 0;)
        least = least_from[i] = MS_MIN(least, smoothed(all, i));
    uint64_t largest = 0;
    for (size_t i = 0, before = 0; i < all->count; i++) {
        while (before < i && all->items[before + 1].date + resize_time <= all->items[i].date)
            before++;
        uint64_t fall = smoothed(all, i) - least_from[i];
        if (fall / RESIZE_FALL > least_from[i] - least_from[before])
            largest = MS_MAX(largest, fall);
    }
    return (double)largest;
}

/*
 * Judges a level that swings by its floor in each third of the time. The first and last floors are
 * two thirds of the time apart, hence the factor of 1.5.
 */
static void judge_by_floors(struct ms_trend *trend, const struct ms_trend_point floors[3],
                            uint64_t third, double fall)
{
    double early = rise_between(floors[0], floors[1]);
    double late = rise_between(floors[1], floors[2]);
    double rise = early + late;
    bool is_clear = fabs(rise) > SIGNIFICANT_RISE * fall && early * rise > 0 && late * rise > 0;
    trend->growth = is_clear ? 1.5 * rise : 0;
    for (size_t i = 0; i < MS_COUNT(trend->thirds); i++) {
        trend->thirds[i] = trend->growth / 3;
        trend->seconds[i] = ms_seconds(third);
    }
    trend->margin = 1.5 * fabs(late - early) + SWINGING_MARGIN * fabs(trend->growth);
}

/* With @may_start_high, floors that rise count even if the level is lower at the end. */
static void judge(struct ms_trend *trend, const ms_trend_points *all, uint64_t young,
                  bool may_start_high)
{
    uint64_t start = all->items[0].date;
    uint64_t end = ms_vec_last(all)->date;
    uint64_t third = (end - start) / 3;
    young = MS_MIN(young, third);
    struct ms_trend_point before = floor_of(all, start, start + young, END_QUANTILE);
    struct ms_trend_point after = floor_of(all, end - young, end, END_QUANTILE);
    struct ms_trend_point floors[3];
    for (size_t i = 0; i < MS_COUNT(floors); i++)
        floors[i] = floor_of(all, start + i * third, start + (i + 1) * third, THIRD_QUANTILE);

    struct swings swings = swings_of(all);
    trend->growth = rise_between(before, after);
    trend->fall = swings.raw_fall;
    trend->swings = (trend->growth > 0 || may_start_high) &&
                    largest_swing(all) > STEADY_FALL * fabs(trend->growth);
    if (trend->swings) {
        judge_by_floors(trend, floors, third, swings.fall);
    } else {
        double edges = fabs((double)trend->last - (double)after.value) +
                       fabs((double)before.value - (double)trend->first);
        trend->margin = edges + swings.fall + MS_MIN(swings.step, fabs(trend->growth) / 4);
        struct ms_trend_point bounds[] = {before, floors[1], floors[2], after};
        for (size_t i = 0; i < MS_COUNT(trend->thirds); i++) {
            trend->thirds[i] = rise_between(bounds[i], bounds[i + 1]);
            trend->seconds[i] =
                ms_seconds(bounds[i + 1].date - MS_MIN(bounds[i].date, bounds[i + 1].date));
        }
    }
    trend->margin =
        MS_MIN(trend->margin + EDGE_MARGIN * fabs(trend->growth), MARGIN_MAX * fabs(trend->growth));
}

struct ms_trend ms_trend_of(const ms_level_readings *level_readings, enum ms_level level,
                            uint64_t young)
{
    struct ms_trend trend = {0};
    ms_trend_points all = {0};
    bool changes = false;
    ms_vec_each(level_reading, level_readings) {
        if (level_reading->levels.of[level] == MS_UNKNOWN_LEVEL)
            continue;
        ms_vec_push(&all,
                    (struct ms_trend_point){level_reading->levels.of[level], level_reading->date});
        changes |= ms_vec_last(&all)->value != all.items[0].value;
    }
    if (all.count)
        trend = (struct ms_trend){.first = all.items[0].value, .last = ms_vec_last(&all)->value};
    if (changes)
        judge(&trend, &all, young, false);
    ms_vec_free(&all);
    return trend;
}

struct ms_trend ms_trend_of_sizes(const ms_trend_points *sizes, uint64_t young)
{
    struct ms_trend trend = {.first = sizes->items[0].value, .last = ms_vec_last(sizes)->value};
    judge(&trend, sizes, young, true);
    return trend;
}

void ms_trend_add(struct ms_trend *sum, struct ms_trend more)
{
    sum->first += more.first;
    sum->last += more.last;
    sum->growth += more.growth;
    sum->margin += more.margin;
    for (size_t i = 0; i < MS_COUNT(sum->thirds); i++)
        sum->thirds[i] += more.thirds[i];
}
