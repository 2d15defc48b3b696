/* Formats ints and floats for repr.c. Implements part of literal.h. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "memspy/python/literal.h"

/* Conversion to decimal is quadratic, so an int with more 30-bit digits shows only its size. */
#define CONVERTED_DIGITS_MAX 4096
#define BILLION 1000000000
#define FLOAT_DIGITS_MAX 17
/* Outside these powers of ten, Python writes an exponent. */
#define PLAIN_EXPONENT_MIN (-4)
#define PLAIN_EXPONENT_MAX 15

static void add_decimal(ms_buffer *out, uint32_t *digits, size_t count)
{
    MS_VEC(uint32_t) groups = {0};
    do {
        uint64_t rest = 0;
        for (size_t i = count; i-- > 0; rest %= BILLION) {
            rest = rest << MS_INT_DIGIT_BITS | digits[i];
            digits[i] = (uint32_t)(rest / BILLION);
        }
        ms_vec_push(&groups, (uint32_t)rest);
        while (count && !digits[count - 1])
            count--;
    } while (count);
    for (size_t i = groups.count; i-- > 0;)
        ms_buffer_add_format(out, i + 1 == groups.count ? "%u" : "%09u", groups.items[i]);
    ms_vec_free(&groups);
}

bool ms_add_int_literal(ms_buffer *out, struct ms_objects objects, uint64_t address, size_t limit)
{
    int64_t size = ms_int_size(objects, address);
    size_t count = (size_t)labs(size);
    size_t kept = count > CONVERTED_DIGITS_MAX ? 1 : count;
    uint32_t digits[CONVERTED_DIGITS_MAX];
    if (!ms_peek(objects.reader,
                 address + objects.layout->int_digits + (count - kept) * sizeof(*digits), digits,
                 kept * sizeof(*digits)))
        return false;
    for (size_t i = 0; i < kept; i++) {
        if (digits[i] >> MS_INT_DIGIT_BITS)
            return false;
    }
    if (kept < count) {
        ms_buffer_add_format(out, "<%sint of %zu bits>", size < 0 ? "negative " : "",
                             (count - 1) * MS_INT_DIGIT_BITS + 32 - __builtin_clz(digits[0] | 1));
        return true;
    }
    ms_buffer_add_text(out, size < 0 ? "-" : "");
    size_t start = out->count;
    add_decimal(out, digits, count);
    size_t length = out->count - start;
    if (length > limit) {
        out->count = start + limit;
        ms_buffer_add_format(out, "... (%zu digits)", length);
    }
    return true;
}

struct decimal {
    char digits[24];
    int exponent; /* of the first digit */
};

/*
 * Finds the fewest digits that read back as @value. The gap between floats doubles at a power of
 * two, so the next number up may fit where the nearest does not.
 */
static struct decimal shortest_decimal(double value)
{
    struct decimal result;
    for (int count = 1;; count++) {
        char text[48];
        snprintf(text, sizeof(text), "%.*e", count - 1, value);
        int exponent = (int)strtol(strchr(text, 'e') + 1, NULL, 10) - (count - 1);
        if (count > 1)
            memmove(text + 1, text + 2, strlen(text + 1));
        uint64_t nearest = strtoull(text, NULL, 10);
        for (uint64_t number = nearest; number <= nearest + 1; number++) {
            snprintf(text, sizeof(text), "%" PRIu64 "e%d", number, exponent);
            if (strtod(text, NULL) != value && count < FLOAT_DIGITS_MAX)
                continue;
            int length = snprintf(result.digits, sizeof(result.digits), "%" PRIu64, number);
            result.exponent = exponent + length - 1;
            while (length > 1 && result.digits[length - 1] == '0')
                result.digits[--length] = '\0';
            return result;
        }
    }
}

void ms_add_float_literal(ms_buffer *out, double value, bool marks_whole)
{
    static const char zeros[] = "0000000000000000";
    ms_buffer_add_text(out, signbit(value) && !isnan(value) ? "-" : "");
    if (!isfinite(value)) {
        ms_buffer_add_text(out, isnan(value) ? "nan" : "inf");
        return;
    }
    struct decimal decimal = shortest_decimal(fabs(value));
    const char *digits = decimal.digits;
    int length = (int)strlen(digits);
    int whole = decimal.exponent + 1;
    if (decimal.exponent < PLAIN_EXPONENT_MIN || decimal.exponent > PLAIN_EXPONENT_MAX)
        ms_buffer_add_format(out, "%c%s%se%+03d", digits[0], length > 1 ? "." : "", digits + 1,
                             decimal.exponent);
    else if (whole <= 0)
        ms_buffer_add_format(out, "0.%.*s%s", -whole, zeros, digits);
    else if (whole < length)
        ms_buffer_add_format(out, "%.*s.%s", whole, digits, digits + whole);
    else
        ms_buffer_add_format(out, "%s%.*s%s", digits, whole - length, zeros,
                             marks_whole ? ".0" : "");
}
