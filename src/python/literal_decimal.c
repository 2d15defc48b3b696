/* Formats a decimal.Decimal for repr.c. Implements part of literal.h. */
#include <inttypes.h>
#include <string.h>

#include "memspy/python/literal.h"

#define WORDS_MAX 16
#define WORD_DIGITS 19
#define EXPONENT_MAX (INT64_MAX / 2)
/* A number whose first digit has a lower exponent is written in scientific notation. */
#define PLAIN_EXPONENT_MIN (-6)

enum {
    NEGATIVE = 1,
    INFINITE = 2,
    QUIET_NAN = 4,
    SIGNALLING_NAN = 8,
};

/* A Decimal's hash, and libmpdec's mpd_t. */
struct decimal {
    uint64_t hash;
    uint8_t flags;
    int64_t exponent;
    uint64_t digit_count;
    uint64_t word_count;
    uint64_t room;
    uint64_t words;
};

static void add_finite(ms_buffer *out, const char *digits, int64_t exponent)
{
    int64_t whole = (int64_t)strlen(digits) + exponent;
    if (exponent > 0 || whole - 1 < PLAIN_EXPONENT_MIN)
        ms_buffer_add_format(out, "%c%s%sE%+" PRId64, *digits, digits[1] ? "." : "", digits + 1,
                             whole - 1);
    else if (whole > 0)
        ms_buffer_add_format(out, "%.*s%s%s", (int)whole, digits, exponent ? "." : "",
                             digits + whole);
    else
        ms_buffer_add_format(out, "0.%.*s%s", (int)-whole, "000000", digits);
}

bool ms_add_decimal_literal(ms_buffer *out, struct ms_objects objects, uint64_t address)
{
    struct decimal value;
    uint64_t words[WORDS_MAX];
    if (!ms_peek(objects.reader, address + objects.layout->object_size, &value, sizeof(value)) ||
        value.word_count > WORDS_MAX || value.exponent > EXPONENT_MAX ||
        value.exponent < -EXPONENT_MAX ||
        !ms_peek(objects.reader, value.words, words, value.word_count * sizeof(*words)))
        return false;
    bool is_finite = !(value.flags & (INFINITE | QUIET_NAN | SIGNALLING_NAN));
    if (is_finite && !value.word_count)
        return false;
    ms_buffer digits = {0};
    for (size_t i = value.word_count; i-- > 0;)
        ms_buffer_add_format(&digits, "%0*" PRIu64, digits.count ? WORD_DIGITS : 1, words[i]);
    ms_vec_push(&digits, '\0');
    ms_buffer_add_text(out, value.flags & NEGATIVE ? "'-" : "'");
    if (is_finite)
        add_finite(out, (char *)digits.items, value.exponent);
    else if (value.flags & INFINITE)
        ms_buffer_add_text(out, "Infinity");
    else
        ms_buffer_add_format(out, "%sNaN%s", value.flags & QUIET_NAN ? "" : "s",
                             (char *)digits.items);
    ms_buffer_add_text(out, "'");
    ms_vec_free(&digits);
    return true;
}
