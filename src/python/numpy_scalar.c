/* Formats numpy's scalars as numpy 2 prints them. Implements part of numpy.h. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <time.h>

#include "memspy/base/text.h"
#include "memspy/python/extension.h"
#include "memspy/python/literal.h"
#include "memspy/python/numpy.h"

/* numpy writes an exponent below the first, and from the limit of each width up. */
#define PLAIN_MIN 1e-4L
#define PLAIN_HALF_LIMIT 1e3
#define PLAIN_FLOAT_LIMIT 1e6
/* Enough to tell any two float32 apart. */
#define FLOAT_DIGITS_MAX 9
#define NOT_A_TIME INT64_MIN
#define EPOCH_YEAR 1970
#define YEAR_MAX 9999

/* The kinds are those of dtypes. A complex number's size is that of one part. */
static const struct scalar {
    const char *name;
    char kind;
    uint8_t size;
} scalars[] = {
    {"numpy.bool", 'b', 1},         {"numpy.bool_", 'b', 1},      {"numpy.int8", 'i', 1},
    {"numpy.int16", 'i', 2},        {"numpy.int32", 'i', 4},      {"numpy.int64", 'i', 8},
    {"numpy.longlong", 'i', 8},     {"numpy.uint8", 'u', 1},      {"numpy.uint16", 'u', 2},
    {"numpy.uint32", 'u', 4},       {"numpy.uint64", 'u', 8},     {"numpy.ulonglong", 'u', 8},
    {"numpy.float16", 'f', 2},      {"numpy.float32", 'f', 4},    {"numpy.float64", 'f', 8},
    {"numpy.complex64", 'c', 4},    {"numpy.complex128", 'c', 8}, {"numpy.datetime64", 'M', 16},
    {"numpy.timedelta64", 'm', 16},
};

static double float_value(uint64_t bits, size_t size)
{
    union {
        uint64_t bits;
        double wide;
        float narrow;
    } number = {bits};
    if (size > 2)
        return size == sizeof(float) ? number.narrow : number.wide;
    int exponent = (int)(bits >> 10 & 31);
    int fraction = (int)(bits & 1023);
    double value = exponent == 31 ? (fraction ? NAN : INFINITY)
                   : exponent     ? ldexp(fraction + 1024, exponent - 25)
                                  : ldexp(fraction, -24);
    return bits >> 15 & 1 ? -value : value;
}

/*
 * Returns the number with the fewest digits that rounds to the positive float16 or float32 @bits.
 * The gap between floats doubles at a power of two, so the next number up may fit where the nearest
 * does not.
 */
static double shortest(uint64_t bits, size_t size, int *digits)
{
    double value = float_value(bits, size);
    double low = (value + float_value(bits - 1, size)) / 2;
    double high = (value + float_value(bits + 1, size)) / 2;
    high = isinf(high) ? value + (value - low) : high;
    for (*digits = 1; *digits < FLOAT_DIGITS_MAX + 1; ++*digits) {
        char text[48];
        snprintf(text, sizeof(text), "%.*e", *digits - 1, value);
        long exponent = strtol(strchr(text, 'e') + 1, NULL, 10) - (*digits - 1);
        long nearest = lround(strtod(text, NULL) / pow(10, (double)exponent));
        for (long number = nearest; number <= nearest + 1; number++) {
            snprintf(text, sizeof(text), "%lde%ld", number, exponent);
            double found = strtod(text, NULL);
            if (bits % 2 ? found > low && found < high : found >= low && found <= high)
                return found;
        }
    }
    return value;
}

static void add_float(ms_buffer *out, uint64_t bits, size_t size, bool marks_whole)
{
    double value = float_value(bits, size);
    if (size == sizeof(double) || !isfinite(value) || value == 0) {
        ms_add_float_literal(out, value, marks_whole);
        return;
    }
    int digits;
    uint64_t sign = UINT64_C(1) << (size * 8 - 1);
    double rounded = copysign(shortest(bits & ~sign, size, &digits), value);
    if (fabs(value) < PLAIN_MIN ||
        fabs(value) >= (size == sizeof(float) ? PLAIN_FLOAT_LIMIT : PLAIN_HALF_LIMIT))
        ms_buffer_add_format(out, "%.*e", digits - 1, rounded);
    else
        ms_add_float_literal(out, rounded, marks_whole);
}

static void add_complex(ms_buffer *out, const uint64_t words[2], size_t size)
{
    uint64_t real = size == sizeof(float) ? (uint32_t)words[0] : words[0];
    uint64_t imaginary = size == sizeof(float) ? words[0] >> 32 : words[1];
    double value = float_value(imaginary, size);
    if (real) {
        add_float(out, real, size, false);
        ms_buffer_add_text(out, signbit(value) && !isnan(value) ? "" : "+");
    }
    add_float(out, imaginary, size, false);
    ms_buffer_add_text(out, "j");
}

static int64_t floor_divide(int64_t number, int64_t by)
{
    return number / by - (number % by < 0);
}

/* Adds a quoted ISO 8601 date. Returns false for a rare unit, or a year without four digits. */
static bool add_date(ms_buffer *out, int64_t count, const char *unit)
{
    static const struct {
        const char *unit;
        int months, seconds; /* in one unit */
        int length;          /* of the text before the fraction */
        int decimals;
    } units[] = {
        {"Y", 12, 0, 4, 0},    {"M", 1, 0, 7, 0},   {"D", 0, 86400, 10, 0},
        {"h", 0, 3600, 13, 0}, {"m", 0, 60, 16, 0}, {"s", 0, 1, 19, 0},
        {"ms", 0, 1, 19, 3},   {"us", 0, 1, 19, 6}, {"ns", 0, 1, 19, 9},
    };
    size_t i = 0;
    while (i < MS_COUNT(units) && strcmp(units[i].unit, unit) != 0)
        i++;
    if (i == MS_COUNT(units))
        return false;
    int64_t per_second = llround(pow(10, units[i].decimals));
    int64_t months;
    time_t seconds;
    struct tm date;
    if (__builtin_mul_overflow(count, units[i].months, &months) ||
        __builtin_mul_overflow(floor_divide(count, per_second), units[i].seconds, &seconds) ||
        !gmtime_r(&seconds, &date))
        return false;
    int64_t year = units[i].months ? EPOCH_YEAR + floor_divide(months, 12) : date.tm_year + 1900L;
    if (year < 0 || year > YEAR_MAX)
        return false;
    char text[80];
    snprintf(text, sizeof(text), "%04d-%02d-%02dT%02d:%02d:%02d", (int)year,
             (int)(months % 12 + 12) % 12 + date.tm_mon + 1, date.tm_mday, date.tm_hour,
             date.tm_min, date.tm_sec);
    ms_buffer_add_format(out, "'%.*s", units[i].length, text);
    if (units[i].decimals)
        ms_buffer_add_format(out, ".%0*" PRId64, units[i].decimals,
                             (count % per_second + per_second) % per_second);
    /* numpy repeats this one unit. */
    ms_buffer_add_text(out, *unit == 'h' ? "','h'" : "'");
    return true;
}

/* A date that add_date declines is shown as a count of its unit, which numpy also accepts. */
static bool add_time(ms_buffer *out, const uint64_t words[2], bool is_date)
{
    int64_t count = (int64_t)words[0];
    struct ms_numpy_unit unit;
    memcpy(&unit, &words[1], sizeof(unit));
    const char *name = ms_numpy_unit_name(unit);
    if (!name)
        return false;
    if (count == NOT_A_TIME)
        ms_buffer_add_text(out, "'NaT'");
    else if (is_date && unit.multiple == 1 && add_date(out, count, name))
        return true;
    else
        ms_buffer_add_format(out, "%" PRId64, count);
    if (*name && unit.multiple > 1)
        ms_buffer_add_format(out, ",'%d%s'", unit.multiple, name);
    else if (*name)
        ms_buffer_add_format(out, ",'%s'", name);
    return true;
}

static bool add_content(ms_buffer *out, const struct scalar *scalar, const uint64_t words[2])
{
    if (scalar->kind == 'M' || scalar->kind == 'm')
        return add_time(out, words, scalar->kind == 'M');
    unsigned unused = 64 - scalar->size * 8;
    if (scalar->kind == 'i')
        ms_buffer_add_format(out, "%" PRId64, (int64_t)(words[0] << unused) >> unused);
    else if (scalar->kind == 'u')
        ms_buffer_add_decimal(out, words[0]);
    else if (scalar->kind == 'f')
        add_float(out, words[0], scalar->size, true);
    else
        add_complex(out, words, scalar->size);
    return true;
}

const char *ms_numpy_prefix(struct ms_objects objects, const struct ms_type *type)
{
    return ms_starts_with(type->name, "numpy.") && ms_is_extension_type(objects, type) ? "np." : "";
}

bool ms_add_numpy_scalar(ms_buffer *out, struct ms_object_reader *object_reader, uint64_t object)
{
    const struct ms_type *type = ms_object_reader_type_of(object_reader, object);
    if (!type || !ms_extension_base(object_reader, object, "numpy.generic"))
        return false;
    for (const struct scalar *scalar = scalars; scalar < scalars + MS_COUNT(scalars); scalar++) {
        uint64_t words[2] = {0};
        if (!ms_extension_read(object_reader->objects, object,
                               ms_extension_base(object_reader, object, scalar->name), words,
                               scalar->kind == 'c' ? scalar->size * 2U : scalar->size))
            continue;
        if (scalar->kind == 'b') {
            ms_buffer_add_text(out, words[0] ? "np.True_" : "np.False_");
            return true;
        }
        size_t start = out->count;
        ms_buffer_add_format(out, "%s%s(", ms_numpy_prefix(object_reader->objects, type),
                             type->short_name);
        bool is_read = add_content(out, scalar, words);
        ms_buffer_add_text(out, ")");
        if (!is_read)
            out->count = start;
        return is_read;
    }
    return false;
}
