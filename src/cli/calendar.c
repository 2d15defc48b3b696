#include "memspy/cli/calendar.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/cli/quantities.h"

#define DIGITS "0123456789"
#define FIRST_YEAR 1970
#define LAST_YEAR 2200
/* In seconds. */
#define HALF_YEAR ((time_t)183 * 24 * 3600)

enum half_of_day {
    NO_HALF,
    BEFORE_NOON,
    AFTER_NOON,
};

struct tm ms_day_of(uint64_t date, struct ms_time_of_day time)
{
    time_t seconds = (time_t)(date / MS_SECOND) + time.zone;
    struct tm day = {0};
    tzset();
    (time.has_zone ? gmtime_r : localtime_r)(&seconds, &day);
    return day;
}

uint64_t ms_date_on(struct tm day, struct ms_time_of_day time)
{
    int seconds = (int)(time.since_midnight / MS_SECOND);
    day.tm_hour = seconds / 3600;
    day.tm_min = seconds / 60 % 60;
    day.tm_sec = seconds % 60;
    day.tm_isdst = -1;
    time_t result = time.has_zone ? timegm(&day) - time.zone : mktime(&day);
    return (uint64_t)MS_MAX(result, 0) * MS_SECOND + time.since_midnight % MS_SECOND;
}

/* Takes from @least to @most digits. -1 if there are fewer. */
static int take_digits(const char **text, size_t least, size_t most)
{
    size_t count = MS_MIN(strspn(*text, DIGITS), most);
    int number = 0;
    for (size_t i = 0; i < count; i++)
        number = number * 10 + *(*text)++ - '0';
    return count < least ? -1 : number;
}

/*
 * Takes a fraction of a second, as nanoseconds. Python's logging and ISO 8601 use a comma for it.
 */
static uint64_t take_fraction(const char **text)
{
    uint64_t fraction = 0;
    if ((**text != '.' && **text != ',') || !isdigit((unsigned char)(*text)[1]))
        return 0;
    ++*text;
    for (uint64_t worth = MS_SECOND / 10; isdigit((unsigned char)**text); worth /= 10)
        fraction += worth * (uint64_t)(*(*text)++ - '0');
    return fraction;
}

static enum half_of_day take_half_of_day(const char **text)
{
    if (ms_take_word(text, "am") || ms_take_word(text, "a.m."))
        return BEFORE_NOON;
    return ms_take_word(text, "pm") || ms_take_word(text, "p.m.") ? AFTER_NOON : NO_HALF;
}

/* Takes a time of day. With @is_compact it has no colons, as in file names. */
static const char *take_clock(const char **text, bool is_compact, uint64_t *ret)
{
    int parts[3] = {take_digits(text, 1, 2)};
    size_t count = 1;
    for (; count < MS_COUNT(parts) && (is_compact ? isdigit((unsigned char)**text) : **text == ':');
         count++) {
        *text += !is_compact;
        parts[count] = take_digits(text, 1, 2);
    }
    uint64_t fraction = count == MS_COUNT(parts) ? take_fraction(text) : 0;
    enum half_of_day half = take_half_of_day(text);
    if (parts[0] < 0 || parts[1] < 0 || parts[2] < 0 || (count == 1 && !half))
        return "a time of day has hours and minutes, or am or pm";
    if (half && (parts[0] < 1 || parts[0] > 12))
        return "with am or pm, hours go from 1 to 12";
    if (parts[0] > 23 || parts[1] > 59 || parts[2] > 59)
        return "hours go up to 23, and minutes and seconds to 59";
    int hour = half ? parts[0] % 12 + (half == AFTER_NOON ? 12 : 0) : parts[0];
    *ret = (uint64_t)((hour * 60 + parts[1]) * 60 + parts[2]) * MS_SECOND + fraction;
    return NULL;
}

/* Zones share abbreviations such as CST, so only those of the local zone around @date are known. */
static bool take_local_zone(const char **text, time_t date, long *ret)
{
    const time_t dates[] = {date, date - HALF_YEAR / 2, date + HALF_YEAR / 2, date - HALF_YEAR};
    tzset();
    for (size_t i = 0; i < MS_COUNT(dates); i++) {
        struct tm local;
        if (localtime_r(&dates[i], &local) && isalpha((unsigned char)*local.tm_zone) &&
            ms_take_word(text, local.tm_zone)) {
            *ret = local.tm_gmtoff;
            return true;
        }
    }
    return false;
}

/* "+01:00", "+0100", "+01" or, as browsers write it after GMT, "+1". */
static const char *take_offset(const char **text, long *ret)
{
    int sign = *(*text)++ == '-' ? -1 : 1;
    int hours = take_digits(text, 1, strspn(*text, DIGITS) == 3 ? 1 : 2);
    *text += **text == ':';
    int minutes = isdigit((unsigned char)**text) ? take_digits(text, 2, 2) : 0;
    *ret = sign * (hours * 60L + minutes) * 60;
    return hours < 0 || hours > 23 || minutes < 0 || minutes > 59
               ? "the offset from UTC is not like +01:00"
               : NULL;
}

/* Parses all that follows the time of day, which is a zone or nothing. */
static const char *parse_zone(const char *text, time_t date, struct ms_time_of_day *ret)
{
    bool is_utc =
        ms_take_word(&text, "Z") || ms_take_word(&text, "UTC") || ms_take_word(&text, "GMT");
    text = ms_skip_spaces(text);
    ret->has_zone = is_utc || *text;
    const char *problem = NULL;
    if (*text == '+' || *text == '-')
        problem = take_offset(&text, &ret->zone);
    else if (!is_utc && isalpha((unsigned char)*text) && !take_local_zone(&text, date, &ret->zone))
        problem = "its zone is neither UTC nor the local one, so write an offset such as +01:00";
    return problem ?: *ms_skip_spaces(text) ? "something follows the time" : NULL;
}

bool ms_looks_like_time_of_day(const char *text)
{
    text = ms_skip_spaces(text);
    return take_digits(&text, 1, 2) >= 0 && (*text == ':' || take_half_of_day(&text));
}

const char *ms_parse_time_of_day(const char *text, struct ms_time_of_day *ret)
{
    *ret = (struct ms_time_of_day){0};
    text = ms_skip_spaces(text);
    return take_clock(&text, false, &ret->since_midnight) ?: parse_zone(text, time(NULL), ret);
}

/* "20260301T030000" and "20260301-030000". */
static bool is_compact_date(const char *text)
{
    return strspn(text, DIGITS) == 8 && text[8] && strchr("Tt-", text[8]);
}

/* Returns what follows the day, or NULL. */
static const char *take_day(const char *text, struct tm *ret)
{
    /* The HTML report writes September as "Sept". */
    static const char *const formats[] = {"%Y-%m-%d",  "%Y/%m/%d",  "%d %b %Y",
                                          "%d %bt %Y", "%b %d, %Y", "%b %d %Y"};
    if (is_compact_date(text))
        return strptime(text, "%Y%m%d", ret);
    for (size_t i = 0; i < MS_COUNT(formats); i++) {
        const char *rest = strptime(text, formats[i], ret);
        if (rest)
            return rest;
    }
    return NULL;
}

bool ms_looks_like_date(const char *text)
{
    text = ms_skip_spaces(text);
    size_t digits = strspn(text, DIGITS);
    return take_day(text, &(struct tm){0}) || is_compact_date(text) ||
           (digits && (text[digits] == '-' || text[digits] == '/'));
}

const char *ms_parse_date(const char *text, uint64_t *ret)
{
    struct tm day = {0};
    text = ms_skip_spaces(text);
    if (strspn(text, DIGITS) <= 2 && strchr("-/", text[strspn(text, DIGITS)]))
        return "the order of its day and month is ambiguous, so start with the year";
    const char *rest = take_day(text, &day);
    /* February the 30th comes out as a day in March. */
    struct tm normal = day;
    time_t midnight = timegm(&normal);
    if (!rest || normal.tm_mday != day.tm_mday)
        return "the calendar has no such day";
    if (day.tm_year + 1900 < FIRST_YEAR || day.tm_year + 1900 > LAST_YEAR)
        return "its year is not from 1970 to 2200";

    struct ms_time_of_day time = {0};
    bool is_compact = is_compact_date(text);
    bool has_clock = is_compact || toupper((unsigned char)*rest) == 'T' || *rest == ',';
    rest += has_clock;
    has_clock |= ms_take_word(&rest, "at");
    rest = ms_skip_spaces(rest);
    has_clock |= isdigit((unsigned char)*rest) != 0;
    const char *problem = (has_clock ? take_clock(&rest, is_compact, &time.since_midnight) : NULL)
                              ?: parse_zone(rest, midnight, &time);
    *ret = ms_date_on(day, time);
    return problem;
}
