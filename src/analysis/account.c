#include "memspy/analysis/account.h"

#include <math.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"

/*
 * The edge is 1/EDGE_SHARE of a duration, within these bounds. If it is shorter, blocks that had no
 * time to be freed count as held. If longer, more of a leak is left out.
 */
#define EDGE_SHARE 20
#define EDGE_MIN (500 * MS_MILLISECOND)
#define EDGE_MAX (60 * MS_SECOND)
/* The number of moments at which a history is read, evenly spaced. */
#define MOMENTS 240
/* Pages were copied at once if this share of them was, within so many moments. */
#define STEP_SHARE 0.75
#define STEP_MOMENTS (MOMENTS / 4)
/*
 * In bytes: less growth than GROWTH_MIN counts only if each third of the time has STEADY_RISE_MIN.
 * Allocators take memory in steps of up to a megabyte.
 */
#define GROWTH_MIN (2 << 20)
#define STEADY_RISE_MIN (80 << 10)
/* The same for pages of files, of which reading a process itself brings in some. */
#define FILE_GROWTH_MIN (32 << 20)
#define STEADY_FILE_RISE_MIN (1 << 20)
/* A third of the time with less than this share of the growth has none. */
#define LEVELLED_SHARE 0.03
/* A shutdown is falls of at least SHUTDOWN_STEP bytes, no more than SHUTDOWN_GAP apart. */
#define SHUTDOWN_STEP (1 << 20)
#define SHUTDOWN_GAP MS_SECOND
/* Pages are seen to go up to this much earlier than the size that shows it. */
#define FALL_LEAD (30 * MS_MILLISECOND)
/* A limit that is further off than a year gets no date. */
#define FORECAST_SECONDS_MAX (365 * 24 * 3600)

uint64_t ms_edge_time(uint64_t duration)
{
    return MS_MIN(MS_MAX(duration / EDGE_SHARE, EDGE_MIN), EDGE_MAX);
}

enum ms_course ms_course_of(double bytes, const double thirds[3])
{
    if (thirds[2] >= LEVELLED_SHARE * bytes || MS_MIN(thirds[1], thirds[2]) >= STEADY_RISE_MIN)
        return MS_COURSE_GROWING;
    return thirds[1] >= LEVELLED_SHARE * bytes ? MS_COURSE_LEVELLED : MS_COURSE_SETTLED;
}

static enum ms_course course_of(const struct ms_trend *trend, double least, double least_rise)
{
    double slowest = MS_MIN(MS_MIN(trend->thirds[0], trend->thirds[1]), trend->thirds[2]);
    return trend->growth >= least || (slowest >= least_rise && !trend->swings)
               ? ms_course_of(trend->growth, trend->thirds)
               : MS_COURSE_FLAT;
}

/* Returns a date just before the falls that lead up to @end, or @end if there are none. */
static uint64_t before_shutdown(const struct ms_size_history *history, uint64_t end)
{
    const struct ms_resident_size *sizes = history->sizes.items;
    uint64_t fell_at = end;
    for (size_t i = history->sizes.count - 1;
         i && sizes[i].date + MS_SHUTDOWN_TIME >= end && sizes[i].date + SHUTDOWN_GAP >= fell_at &&
         sizes[i].bytes < sizes[i - 1].bytes + SHUTDOWN_STEP;
         i--)
        fell_at = sizes[i].bytes + SHUTDOWN_STEP <= sizes[i - 1].bytes ? sizes[i].date : fell_at;
    return fell_at == end ? end : MS_MAX(fell_at - MS_MIN(fell_at, FALL_LEAD), sizes[0].date);
}

struct series {
    ms_trend_points own;
    ms_trend_points files;
    uint64_t copied[MOMENTS + 1]; /* as counted, and not spread */
    struct ms_resident_size first;
    struct ms_resident_size last;
};

/* Copies are counted at long intervals in a large process, so they are spread over each interval.
 */
static uint64_t copied_by(const struct ms_size_history *history, size_t index, uint64_t date)
{
    const struct ms_resident_size *sizes = history->sizes.items;
    uint64_t copied = sizes[index].details.copied;
    size_t from = index;
    size_t to = index;
    while (from && sizes[from - 1].details.copied == copied)
        from--;
    while (to < history->sizes.count && sizes[to].details.copied == copied)
        to++;
    if (to == history->sizes.count || sizes[to].details.copied < copied)
        return copied;
    return copied + ms_scale(sizes[to].details.copied - copied,
                             (double)(date - sizes[from].date) /
                                 (double)(sizes[to].date - sizes[from].date));
}

static struct series read_series(const struct ms_size_history *history, uint64_t end)
{
    const struct ms_resident_size *sizes = history->sizes.items;
    struct series series = {.first = sizes[0]};
    size_t index = 0;
    for (unsigned moment = 0; moment <= MOMENTS; moment++) {
        uint64_t date = sizes[0].date + ms_scale(end - sizes[0].date, (double)moment / MOMENTS);
        while (index + 1 < history->sizes.count && sizes[index + 1].date <= date)
            index++;
        const struct ms_resident_size *size = &sizes[index];
        uint64_t files = MS_MIN(size->details.files, size->bytes);
        uint64_t own =
            size->bytes - files + size->details.swapped + copied_by(history, index, date);
        series.copied[moment] = size->details.copied;
        ms_vec_push(&series.own, (struct ms_trend_point){.value = own, .date = date});
        ms_vec_push(&series.files, (struct ms_trend_point){.value = files, .date = date});
    }
    series.last = sizes[index];
    return series;
}

static double change_of(const struct ms_trend *trend)
{
    return trend->swings ? trend->growth : (double)trend->last - (double)trend->first;
}

static double rise(uint64_t before, uint64_t after)
{
    return MS_MAX((double)after - (double)before, 0);
}

static bool has_step(const uint64_t values[MOMENTS + 1])
{
    for (unsigned moment = STEP_MOMENTS; moment <= MOMENTS; moment++) {
        if (rise(values[moment - STEP_MOMENTS], values[moment]) >
            STEP_SHARE * rise(values[0], values[MOMENTS]))
            return true;
    }
    return false;
}

/* The first third is left out, since it may hold a start-up. */
static double late_rate(const struct ms_trend *trend)
{
    double seconds = trend->seconds[1] + trend->seconds[2];
    return seconds > 0 ? (trend->thirds[1] + trend->thirds[2]) / seconds : 0;
}

static void judge_history(const struct ms_size_history *history, struct ms_process_account *account)
{
    struct series series = read_series(history, account->end);
    const struct ms_size_details *first = &series.first.details;
    uint64_t edge = ms_edge_time(account->end - account->start);
    struct ms_trend own = ms_trend_of_sizes(&series.own, edge);
    struct ms_trend files = ms_trend_of_sizes(&series.files, edge);
    ms_vec_free(&series.own);
    ms_vec_free(&series.files);
    account->details = series.last.details;
    account->is_judged = account->end - account->start >= 2 * edge;
    account->growth = (struct ms_growth){.swings = own.swings,
                                         .first = ms_counted_size(&series.first),
                                         .last = ms_counted_size(&series.last)};
    enum ms_course own_course = course_of(&own, GROWTH_MIN, STEADY_RISE_MIN);
    account->growth.course =
        MS_MAX(own_course, course_of(&files, FILE_GROWTH_MIN, STEADY_FILE_RISE_MIN));
    if (account->growth.course == MS_COURSE_FLAT)
        return;
    account->growth.rate = own_course == MS_COURSE_GROWING ? late_rate(&own) : 0;
    account->copied = rise(first->copied, account->details.copied);
    account->has_copied_at_once = has_step(series.copied);
    /* Pages of files that other processes have too are counted in part. */
    account->files =
        MS_MAX(change_of(&files) - rise(first->overlap + first->copied,
                                        account->details.overlap + account->details.copied),
               0);
    account->growth.bytes = MS_MAX(own_course ? change_of(&own) : 0, 0) + account->files;
    account->copied = MS_MIN(account->copied, account->growth.bytes - account->files);
}

/* The allocators' readings have the resident size too, for a process that has no other. */
static struct ms_size_history history_from_levels(const struct ms_profile *profile,
                                                  uint32_t process)
{
    struct ms_size_history history = {0};
    if (process >= profile->alloc_table.histories.count)
        return history;
    ms_vec_each(reading, &profile->alloc_table.histories.items[process].level_readings) {
        uint64_t bytes = reading->levels.of[MS_LEVEL_RESIDENT];
        if (bytes != MS_UNKNOWN_LEVEL)
            ms_vec_push(&history.sizes,
                        (struct ms_resident_size){.date = reading->date, .bytes = bytes});
    }
    return history;
}

static struct ms_process_account judge_process(const struct ms_profile *profile, uint32_t process)
{
    const struct ms_size_table *table = &profile->size_table;
    struct ms_process_account account = {0};
    bool has_sizes =
        process < table->histories.count && table->histories.items[process].sizes.count;
    struct ms_size_history history =
        has_sizes ? table->histories.items[process] : history_from_levels(profile, process);
    if (history.sizes.count) {
        uint64_t last = ms_vec_last(&history.sizes)->date;
        account.start = history.sizes.items[0].date;
        account.end = history.ended_at ? before_shutdown(&history, history.ended_at)
                      : has_sizes      ? MS_MAX(last, profile->recording.end)
                                       : last;
        judge_history(&history, &account);
    }
    if (!has_sizes)
        ms_vec_free(&history.sizes);
    return account;
}

static void add_growth(struct ms_growth *sum, const struct ms_growth *more)
{
    sum->course = MS_MAX(sum->course, more->course);
    sum->swings |= more->swings && more->bytes;
    sum->bytes += more->bytes;
    sum->rate += more->rate;
    sum->first += more->first;
    sum->last += more->last;
}

static uint64_t largest_size(const struct ms_size_history *history, uint64_t from, uint64_t to)
{
    uint64_t largest = 0;
    ms_vec_each(size, &history->sizes) {
        if (size->date <= to)
            largest = size->date <= from ? size->bytes : MS_MAX(largest, size->bytes);
    }
    return largest;
}

/* The low points between workers are brief, and can rise by chance. Growth raises the high too. */
static bool is_chance(const struct ms_size_history *sums, const struct ms_process_account *all)
{
    uint64_t third = (all->end - all->start) / 3;
    return all->growth.swings &&
           rise(largest_size(sums, all->start, all->start + third),
                largest_size(sums, all->end - third, all->end)) < all->growth.bytes / 3;
}

/*
 * Where processes come and go, as workers that are recycled, one that grows may only take the place
 * of another. Then the sum of their sizes decides, unless those that lasted grew by more.
 */
static void judge_turnover(const struct ms_profile *profile, struct ms_account *account,
                           struct ms_growth lasting, uint64_t end)
{
    /* The first sums lack the processes that were still to be read. */
    struct ms_size_history whole = profile->size_table.sums;
    const struct ms_size_history *sums = &whole;
    uint64_t read_at = 0;
    ms_vec_each(process, &account->processes)
        read_at = process->is_late ? read_at : MS_MAX(read_at, process->start);
    for (; whole.sizes.count > 1 && whole.sizes.items[0].date < read_at; whole.sizes.count--)
        whole.sizes.items++;
    struct ms_process_account all = {.start = sums->sizes.items[0].date};
    all.end = MS_MAX(all.start, end);
    judge_history(sums, &all);
    if (is_chance(sums, &all))
        all.growth = (struct ms_growth){.first = all.growth.first, .last = all.growth.last};
    enum ms_course present = account->growth.course;
    account->growth = all.growth;
    account->growth.course =
        MS_MAX(lasting.course, all.growth.course ? MS_MAX(all.growth.course, present) : 0);
    if (lasting.bytes > all.growth.bytes) {
        account->growth.bytes = lasting.bytes;
        account->growth.rate = lasting.rate;
        account->growth.swings = true;
    }
}

static void find_limit(const struct ms_profile *profile, struct ms_account *all, uint64_t end)
{
    bool runs_on = false;
    for (uint32_t process = 0; process < all->processes.count; process++) {
        const struct ms_process_account *account = &all->processes.items[process];
        struct ms_size_details details = account->details;
        if (!account->is_present || !details.limit ||
            (all->limit.bytes && details.room >= all->limit.room))
            continue;
        all->limit = (struct ms_limit){.bytes = details.limit, .room = details.room};
        runs_on = !ms_size_table_end_of(&profile->size_table, process);
    }
    double seconds = all->growth.rate > 0 ? (double)all->limit.room / all->growth.rate : INFINITY;
    if (runs_on && seconds < FORECAST_SECONDS_MAX)
        all->limit.reached_at = end + (uint64_t)(seconds * MS_SECOND);
}

void ms_account_compute(const struct ms_profile *profile, struct ms_account *ret)
{
    uint64_t start = MS_NEVER;
    uint64_t end = 0;
    for (uint32_t process = 0; process < profile->processes.count; process++) {
        struct ms_process_account account = judge_process(profile, process);
        ms_vec_push(&ret->processes, account);
        ret->count += account.start != 0;
        start = account.start ? MS_MIN(start, account.start) : start;
        end = MS_MAX(end, account.end);
    }
    /* The processes of a tree that shuts down end one after another. */
    const struct ms_size_history *sums = &profile->size_table.sums;
    if (sums->sizes.count && !ms_vec_last(&sums->sizes)->bytes && ret->count > 1)
        end = MS_MIN(end, before_shutdown(sums, ms_vec_last(&sums->sizes)->date));
    ret->duration = end - MS_MIN(start, end);

    struct ms_growth lasting = {0};
    bool has_turnover = false;
    ms_vec_each(account, &ret->processes) {
        uint64_t ended_at =
            ms_size_table_end_of(&profile->size_table, (uint32_t)(account - ret->processes.items));
        account->is_late = account->start > start + ms_edge_time(ret->duration);
        account->is_present =
            account->start && account->start <= end && (!ended_at || ended_at >= end);
        has_turnover |= account->start && !ms_account_has_lasted(account);
        if (account->is_present)
            add_growth(&ret->growth, &account->growth);
        if (ms_account_has_lasted(account))
            add_growth(&lasting, &account->growth);
    }
    ret->of_present = ret->growth.bytes;
    if (has_turnover && sums->sizes.count)
        judge_turnover(profile, ret, lasting, end);
    find_limit(profile, ret, end);
}
