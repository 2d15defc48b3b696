#include "memspy/cli/times.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"

#define DURATION_MAX (10.0 * 365 * 24 * 3600 * MS_SECOND)
#define LAST_YEAR 2200

/* strtod alone would take "inf", "0x1" and "1e3". */
const char *ms_take_decimal(const char *text, double *ret)
{
    char *end;
    *ret = strtod(text, &end);
    return end > text && end == text + strspn(text, "0123456789.") ? end : NULL;
}

static bool parse_length(const char *text, uint64_t *ret)
{
    static const struct {
        const char *suffix;
        uint64_t length;
    } units[] = {{"", MS_SECOND},       {"ms", MS_MILLISECOND},  {"s", MS_SECOND},
                 {"m", 60 * MS_SECOND}, {"h", 3600 * MS_SECOND}, {"d", 24 * 3600 * MS_SECOND}};
    double count;
    const char *suffix = ms_take_decimal(text, &count);
    for (size_t i = 0; suffix && i < MS_COUNT(units); i++) {
        double length = count * (double)units[i].length;
        if (strcmp(suffix, units[i].suffix) == 0 && length <= DURATION_MAX) {
            *ret = (uint64_t)(length + 0.5);
            return true;
        }
    }
    return false;
}

bool ms_parse_duration(const char *text, uint64_t *ret)
{
    return parse_length(text, ret) && *ret;
}

/* "HH:MM", with seconds and their fraction if wanted. Returns what follows, or NULL. */
static const char *take_time_of_day(const char *text, uint64_t *ret)
{
    struct tm parts = {0};
    double seconds = 0;
    const char *rest = isdigit((unsigned char)*text) ? strptime(text, "%H:%M", &parts) : NULL;
    if (rest && *rest == ':')
        rest = ms_take_decimal(rest + 1, &seconds);
    if (!rest || seconds >= 60)
        return NULL;
    *ret = (uint64_t)(((parts.tm_hour * 60 + parts.tm_min) * 60 + seconds) * MS_SECOND + 0.5);
    return rest;
}

/* @zone is seconds east of UTC, or NULL for local time. */
static uint64_t date_on(struct tm day, uint64_t time_of_day, const long *zone)
{
    int seconds = (int)(time_of_day / MS_SECOND);
    day.tm_hour = seconds / 3600;
    day.tm_min = seconds / 60 % 60;
    day.tm_sec = seconds % 60;
    day.tm_isdst = -1;
    time_t result = zone ? timegm(&day) - *zone : mktime(&day);
    return (uint64_t)MS_MAX(result, 0) * MS_SECOND + time_of_day % MS_SECOND;
}

static bool parse_date(const char *text, uint64_t *ret)
{
    struct tm day = {0};
    struct tm zone = {0};
    uint64_t time_of_day = 0;
    const char *rest = strptime(text, "%Y-%m-%d", &day);
    if (rest && (*rest == 'T' || *rest == ' '))
        rest = take_time_of_day(rest + 1, &time_of_day);
    bool has_zone = rest && *rest;
    if (has_zone)
        rest = strptime(rest, "%z", &zone);

    /* February the 30th would come out as a day in March. */
    struct tm normal = day;
    timegm(&normal);
    if (!rest || *rest || normal.tm_mday != day.tm_mday || day.tm_year < 70 ||
        day.tm_year > LAST_YEAR - 1900)
        return false;
    *ret = date_on(day, time_of_day, has_zone ? &zone.tm_gmtoff : NULL);
    return true;
}

bool ms_parse_moment(const char *text, struct ms_moment *ret)
{
    const char *rest = take_time_of_day(text, &ret->value);
    if (rest && !*rest)
        ret->kind = MS_MOMENT_OF_DAY;
    else if (parse_length(text + (*text == '-'), &ret->value))
        ret->kind = *text == '-' ? MS_MOMENT_BEFORE_END : MS_MOMENT_AFTER_START;
    else
        ret->kind = parse_date(text, &ret->value) ? MS_MOMENT_DATE : MS_MOMENT_NONE;
    return ret->kind != MS_MOMENT_NONE;
}

/* The last time that the clock showed @time_of_day up to @limit, or the first after it. */
static uint64_t nearest_showing(uint64_t time_of_day, uint64_t limit, bool after)
{
    time_t seconds = (time_t)(limit / MS_SECOND);
    struct tm day = {0};
    tzset();
    localtime_r(&seconds, &day);
    if ((date_on(day, time_of_day, NULL) > limit) != after)
        day.tm_mday += after ? 1 : -1;
    return date_on(day, time_of_day, NULL);
}

static uint64_t resolve(struct ms_moment moment, struct ms_dates recorded, uint64_t otherwise)
{
    switch (moment.kind) {
    case MS_MOMENT_AFTER_START:
        return recorded.from + moment.value;
    case MS_MOMENT_BEFORE_END:
        return recorded.to - MS_MIN(moment.value, recorded.to);
    case MS_MOMENT_OF_DAY:
        return nearest_showing(moment.value, recorded.to, false);
    case MS_MOMENT_DATE:
        return moment.value;
    default:
        return otherwise;
    }
}

/* Of the day before and the day after, a time outside the recording means the nearer. */
static uint64_t on_nearer_day(struct ms_moment moment, uint64_t date, struct ms_dates recorded)
{
    if (moment.kind != MS_MOMENT_OF_DAY || date >= recorded.from)
        return date;
    uint64_t later = nearest_showing(moment.value, recorded.to, true);
    return later - recorded.to < recorded.from - date ? later : date;
}

struct ms_dates ms_resolve_moments(struct ms_moments moments, struct ms_dates recorded)
{
    struct ms_dates dates = {
        on_nearer_day(moments.from, resolve(moments.from, recorded, 0), recorded),
        on_nearer_day(moments.to, resolve(moments.to, recorded, MS_NEVER), recorded),
    };
    if (moments.to.kind == MS_MOMENT_OF_DAY && dates.from)
        dates.to = nearest_showing(moments.to.value, dates.from, true);
    return dates;
}
