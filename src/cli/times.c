#include "memspy/cli/times.h"

#include <stdlib.h>
#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/cli/quantities.h"

/* In seconds since 1970: 2001 and 2200. No length of time that memspy takes is as long. */
#define TIMESTAMP_MIN 1e9
#define TIMESTAMP_MAX 7.25e9

/* Seconds since 1970, as in memspy's JSON, or after an @ as date(1) takes them. */
static bool parse_timestamp(const char *text, uint64_t *ret)
{
    double seconds;
    const char *rest = ms_take_decimal(text + (*text == '@'), &seconds);
    if (!rest || *ms_skip_spaces(rest) || seconds < TIMESTAMP_MIN || seconds > TIMESTAMP_MAX)
        return false;
    *ret = (uint64_t)(seconds * 1e6 + 0.5) * MS_MICROSECOND;
    return true;
}

/* Parses the duration @length, and gives the date that long ago. */
static const char *parse_before_now(const char *length, uint64_t *ret)
{
    uint64_t before = 0;
    uint64_t now = ms_clock_read(CLOCK_REALTIME);
    const char *problem = ms_parse_duration(length, &before);
    *ret = now - MS_MIN(before, now);
    return problem;
}

const char *ms_parse_moment(const char *text, struct ms_moment *ret)
{
    *ret = (struct ms_moment){.kind = MS_MOMENT_DATE};
    text = ms_skip_spaces(text);
    if (ms_take_word(&text, "now")) {
        text = ms_skip_spaces(text);
        return *text && *text != '-' ? "only a minus and a length of time can follow now"
                                     : parse_before_now(*text ? text + 1 : "0", &ret->value);
    }
    const char *ago = strcasestr(text, " ago");
    if (ago && !*ms_skip_spaces(ago + strlen(" ago"))) {
        ms_autofree char *length = ms_strndup(text, (size_t)(ago - text));
        return parse_before_now(length, &ret->value);
    }
    if (parse_timestamp(text, &ret->value))
        return NULL;
    if (ms_looks_like_date(text))
        return ms_parse_date(text, &ret->value);
    if (ms_looks_like_time_of_day(text)) {
        ret->kind = MS_MOMENT_OF_DAY;
        return ms_parse_time_of_day(text, &ret->time_of_day);
    }
    ret->kind = *text == '-' ? MS_MOMENT_BEFORE_END : MS_MOMENT_AFTER_START;
    return ms_parse_duration(text + (*text == '-' || *text == '+'), &ret->value);
}

/* The last time that the clock showed @time up to @limit, or the first after it. */
static uint64_t nearest_showing(struct ms_time_of_day time, uint64_t limit, bool after)
{
    struct tm day = ms_day_of(limit, time);
    if ((ms_date_on(day, time) > limit) != after)
        day.tm_mday += after ? 1 : -1;
    return ms_date_on(day, time);
}

static uint64_t resolve(struct ms_moment moment, struct ms_dates recorded, uint64_t otherwise)
{
    switch (moment.kind) {
    case MS_MOMENT_AFTER_START:
        return recorded.from + moment.value;
    case MS_MOMENT_BEFORE_END:
        return recorded.to - MS_MIN(moment.value, recorded.to);
    case MS_MOMENT_OF_DAY:
        return nearest_showing(moment.time_of_day, recorded.to, false);
    case MS_MOMENT_DATE:
        return moment.value;
    default:
        return otherwise;
    }
}

/* A time of day outside the recording could be before it or after it. Returns the nearer date. */
static uint64_t on_nearer_day(struct ms_moment moment, uint64_t date, struct ms_dates recorded)
{
    if (moment.kind != MS_MOMENT_OF_DAY || date >= recorded.from)
        return date;
    uint64_t later = nearest_showing(moment.time_of_day, recorded.to, true);
    return later - recorded.to < recorded.from - date ? later : date;
}

struct ms_dates ms_resolve_moments(struct ms_moments moments, struct ms_dates recorded)
{
    struct ms_dates dates = {
        .from = on_nearer_day(moments.from, resolve(moments.from, recorded, 0), recorded),
        .to = on_nearer_day(moments.to, resolve(moments.to, recorded, MS_NEVER), recorded),
    };
    if (moments.to.kind == MS_MOMENT_OF_DAY && dates.from)
        dates.to = nearest_showing(moments.to.time_of_day, dates.from, true);
    return dates;
}
