#include "memspy/cli/quantities.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/base/text.h"

#define MINUTE (60.0 * MS_SECOND)
#define HOUR (60 * MINUTE)
#define DAY (24 * HOUR)
/* Keeps a date plus a duration well within 64 bits of nanoseconds. */
#define DURATION_MAX (10 * 365 * DAY)

/* A table of these ends with a zeroed one. */
struct unit {
    double factor;
    const char *names[8];
};

static const struct unit time_units[] = {
    {1, {"ns", "nsec", "nanosecond", "nanoseconds"}},
    {MS_MICROSECOND, {"us", "\u00b5s", "\u03bcs", "usec", "microsecond", "microseconds"}},
    {MS_MILLISECOND, {"ms", "msec", "msecs", "millis", "millisecond", "milliseconds"}},
    {MS_SECOND, {"s", "sec", "secs", "second", "seconds"}},
    {MINUTE, {"m", "min", "mins", "minute", "minutes"}},
    {HOUR, {"h", "hr", "hrs", "hour", "hours"}},
    {DAY, {"d", "day", "days"}},
    {7 * DAY, {"w", "wk", "week", "weeks"}},
    {0},
};
static const struct unit size_units[] = {
    {1, {"b", "byte", "bytes"}},
    {0x1p10, {"k", "kb", "ki", "kib", "kilobytes"}},
    {0x1p20, {"m", "mb", "mi", "mib", "megabytes"}},
    {0x1p30, {"g", "gb", "gi", "gib", "gigabytes"}},
    {0x1p40, {"t", "tb", "ti", "tib", "terabytes"}},
    {0x1p50, {"p", "pb", "pi", "pib", "petabytes"}},
    {0},
};
static const struct unit rate_units[] = {
    {1, {"hz", "hertz", "/s", "/sec", "/second"}},
    {1000, {"k", "khz"}},
    {0},
};
static const struct unit percent_units[] = {{1, {"%", "percent"}}, {0}};

const char *ms_skip_spaces(const char *text)
{
    /* Browsers and word processors put these two between a number and its unit. */
    static const char no_break[] = "\u00a0";
    static const char narrow_no_break[] = "\u202f";
    for (;;) {
        if (isspace((unsigned char)*text))
            text++;
        else if (ms_starts_with(text, no_break))
            text += strlen(no_break);
        else if (ms_starts_with(text, narrow_no_break))
            text += strlen(narrow_no_break);
        else
            return text;
    }
}

bool ms_take_word(const char **text, const char *word)
{
    const char *start = ms_skip_spaces(*text);
    size_t length = strlen(word);
    if (strncasecmp(start, word, length) != 0 || isalpha((unsigned char)start[length]))
        return false;
    *text = start + length;
    return true;
}

/* strtod alone would take "inf", "0x1" and "1e3". */
const char *ms_take_decimal(const char *text, double *ret)
{
    char *end;
    *ret = strtod(text, &end);
    return end > text && end == text + strspn(text, "0123456789.") ? end : NULL;
}

static const char *take_number(const char **text, double *ret)
{
    const char *start = ms_skip_spaces(*text);
    *text = ms_take_decimal(start, ret);
    if (!*text)
        return *start == '-' ? "it is negative" : "a plain number is missing";
    if (**text == ',' && isdigit((unsigned char)(*text)[1]))
        return "a comma could mark decimals or thousands, so write 1.5 or 1500";
    return NULL;
}

/* The factor of the unit at the start of *@text, or 0 if there is none. */
static double take_unit(const char **text, const struct unit *units)
{
    for (const struct unit *unit = units; unit->factor; unit++) {
        for (const char *const *name = unit->names; *name; name++) {
            if (ms_take_word(text, *name))
                return unit->factor;
        }
    }
    return 0;
}

static const char *parse_amount(const char *text, const struct unit *units, double *ret)
{
    const char *problem = take_number(&text, ret);
    if (problem)
        return problem;
    double factor = take_unit(&text, units);
    *ret *= factor ?: 1;
    if (!*ms_skip_spaces(text))
        return NULL;
    return factor ? "something follows its unit" : "its unit is unknown";
}

/* "1:30:00", as Python prints a timedelta. */
static const char *parse_with_colons(const char *text, double *ret)
{
    size_t count = 0;
    *ret = 0;
    do {
        double part;
        const char *problem = take_number(&text, &part);
        if (problem)
            return problem;
        if (count++ && part >= 60)
            return "minutes and seconds go up to 59";
        *ret = *ret * 60 + part * MS_SECOND;
    } while (*text == ':' && text++);
    if (*ms_skip_spaces(text) || count > 3)
        return "with colons it is hours:minutes:seconds";
    return count == 3 ? NULL : "it could be minutes and seconds, or hours and minutes";
}

static const char *parse_with_units(const char *text, double *ret)
{
    double previous = 0;
    *ret = 0;
    do {
        double count;
        const char *problem = take_number(&text, &count);
        if (problem)
            return problem;
        double factor = take_unit(&text, time_units);
        if (!factor && *ms_skip_spaces(text))
            return "its unit is not one of ns, us, ms, s, min, h, d and w";
        if (!factor && previous)
            return "its last number has no unit";
        if (previous && factor >= previous)
            return "its units must go from larger to smaller";
        previous = factor ?: MS_SECOND;
        *ret += count * previous;
        text += ms_starts_with(text, ", ");
    } while (*ms_skip_spaces(text));
    return NULL;
}

const char *ms_parse_duration(const char *text, uint64_t *ret)
{
    double length;
    text = ms_skip_spaces(text);
    /* ISO 8601 has this before hours, minutes and seconds. */
    if (strncasecmp(text, "PT", 2) == 0)
        text += 2;
    const char *problem =
        strchr(text, ':') ? parse_with_colons(text, &length) : parse_with_units(text, &length);
    if (problem)
        return problem;
    if (length > DURATION_MAX)
        return "it is longer than ten years";
    *ret = (uint64_t)(length + 0.5);
    return NULL;
}

const char *ms_parse_size(const char *text, double *ret)
{
    return parse_amount(text, size_units, ret);
}

const char *ms_parse_rate(const char *text, double *ret)
{
    return parse_amount(text, rate_units, ret);
}

const char *ms_parse_percent(const char *text, double *ret)
{
    return parse_amount(text, percent_units, ret);
}
