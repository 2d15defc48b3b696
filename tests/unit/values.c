/* The values of options, as users type them. */
#include <stdlib.h>
#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/cli/quantities.h"
#include "memspy/cli/times.h"
#include "suites.h"

#define MARCH_FIRST UINT64_C(1772323200) /* 2026, at midnight UTC */
#define HOUR 3600

struct valued_text {
    const char *text;
    double value;
};

struct refused_text {
    const char *text;
    const char *cause;
};

static void assert_refused(struct refused_text expected, const char *problem)
{
    ck_assert_msg(problem && strstr(problem, expected.cause), "'%s': %s", expected.text,
                  problem ?: "accepted");
}

START_TEST(durations_are_parsed)
{
    static const struct valued_text cases[] = {{"30", 30},
                                               {"30s", 30},
                                               {"500ms", 0.5},
                                               {"5m", 300},
                                               {"2h", 7200},
                                               {"1.5", 1.5},
                                               {"0", 0},
                                               {"1m30s", 90},
                                               {"5min", 300},
                                               {"30sec", 30},
                                               {" 1H 30M ", 5400},
                                               {"2 hours, 5 minutes", 7500},
                                               {"1w", 604800},
                                               {"PT1M30S", 90},
                                               {"0:01:30.5", 90.5},
                                               {"500\u00a0\u00b5s", 0.0005},
                                               {"2 days", 172800}};
    static const struct refused_text refused[] = {
        {"", "number"},       {"s", "number"},       {"1e3", "number"},   {"inf", "number"},
        {"-1", "negative"},   {"1,5s", "comma"},     {"1m30", "no unit"}, {"30s1m", "larger"},
        {"1s 1s", "larger"},  {"1month", "unit"},    {"1 2", "unit"},     {"1:30", "could be"},
        {"0:61:00", "to 59"}, {"9999w", "ten years"}};
    uint64_t length;
    for (size_t i = 0; i < MS_COUNT(cases); i++) {
        ck_assert_pstr_eq(ms_parse_duration(cases[i].text, &length), NULL);
        ck_assert_double_eq(ms_seconds(length), cases[i].value);
    }
    for (size_t i = 0; i < MS_COUNT(refused); i++)
        assert_refused(refused[i], ms_parse_duration(refused[i].text, &length));
}
END_TEST

START_TEST(sizes_and_rates_are_parsed)
{
    static const struct valued_text sizes[] = {{"20000", 20000}, {"500k", 512000},
                                               {"2gb", 0x1p31},  {"2GB", 0x1p31},
                                               {"2Gi", 0x1p31},  {"1.5 GiB", 0x1.8p30}};
    static const struct valued_text rates[] = {
        {"100", 100}, {"100hz", 100}, {"0.50 Hz", 0.5}, {"1kHz", 1000}, {"99/s", 99}};
    double value;
    for (size_t i = 0; i < MS_COUNT(sizes); i++) {
        ck_assert_pstr_eq(ms_parse_size(sizes[i].text, &value), NULL);
        ck_assert_double_eq(value, sizes[i].value);
    }
    for (size_t i = 0; i < MS_COUNT(rates); i++) {
        ck_assert_pstr_eq(ms_parse_rate(rates[i].text, &value), NULL);
        ck_assert_double_eq(value, rates[i].value);
    }
    assert_refused((struct refused_text){"2Gbit", "unknown"}, ms_parse_size("2Gbit", &value));
    assert_refused((struct refused_text){"1G 5M", "follows"}, ms_parse_size("1G 5M", &value));
}
END_TEST

START_TEST(what_memspy_prints_is_read_back)
{
    for (uint64_t amount = 40000; amount < UINT64_C(1) << 50; amount *= 3) {
        uint64_t length;
        double size;
        ck_assert_pstr_eq(ms_parse_duration(ms_duration_text(amount).text, &length), NULL);
        ck_assert_double_eq_tol((double)length / (double)amount, 1, 0.05);
        ck_assert_pstr_eq(ms_parse_size(ms_size_text(amount).text, &size), NULL);
        ck_assert_double_eq_tol(size / (double)amount, 1, 0.01);
    }

    /* The steps pass through winter, summer, and both showings of the hour that comes twice. */
    static const char *const zones[] = {"UTC0", "CET-1CEST,M3.5.0,M10.5.0/3", "<+0545>-5:45",
                                        "<-03>3"};
    for (size_t i = 0; i < MS_COUNT(zones); i++) {
        setenv("TZ", zones[i], 1);
        for (uint64_t hour = 0; hour < UINT64_C(365) * 24; hour++) {
            struct ms_moment moment;
            uint64_t date = (MARCH_FIRST + hour * HOUR) * MS_SECOND;
            if (ms_parse_moment(ms_date_text(date, MS_DATE_FORMAT " %Z").text, &moment) ||
                moment.value != date)
                ck_abort_msg("%s", ms_date_text(date, MS_DATE_FORMAT " %Z").text);
        }
    }
}
END_TEST

START_TEST(moments_are_parsed)
{
    /* In seconds from midnight UTC, for a recording of that whole day. */
    static const struct valued_text cases[] = {
        {"3pm", 15 * HOUR},
        {"3:15 PM", 15.25 * HOUR},
        {"3\u202fp.m.", 15 * HOUR},
        {"12am", 0},
        {"12:30pm", 12.5 * HOUR},
        {"00:00:21,125", 21.125},
        {"03:00 +0100", 2 * HOUR},
        {"23:00-02:00", HOUR},
        {"+1m 30s", 90},
        {"2026-03-01", 0},
        {"2026-03-01Z", 0},
        {"2026/3/1 3pm", 15 * HOUR},
        {"2026-03-01t03:00:00.500z", 3 * HOUR + 0.5},
        {"2026-03-01T08:30+05:30", 3 * HOUR},
        {"1 March 2026 at 08:30:00 GMT+5:30", 3 * HOUR},
        {"Mar 1, 2026, 3:00 AM", 3 * HOUR},
        {"@1772323201.25", 1.25},
    };
    static const struct refused_text refused[] = {
        {"0pm", "1 to 12"},          {"24:00", "up to 23"},
        {"3:", "hours and minutes"}, {"03:00 EST", "zone"},
        {"03:00+25", "offset"},      {"03:00:00:00", "follows"},
        {"1/3/26", "ambiguous"},     {"2026-13-01", "no such day"},
        {"1969-01-01", "year"},      {"2026-03-01T", "hours and minutes"},
        {"now+1h", "minus"},         {"31 Sept 2026", "no such day"}};
    struct ms_dates day = {MARCH_FIRST * MS_SECOND, (MARCH_FIRST + 86399) * MS_SECOND};
    struct ms_moments range = {0};
    setenv("TZ", "UTC0", 1);
    for (size_t i = 0; i < MS_COUNT(cases); i++) {
        ck_assert_pstr_eq(ms_parse_moment(cases[i].text, &range.from), NULL);
        ck_assert_double_eq(ms_seconds(ms_resolve_moments(range, day).from - day.from),
                            cases[i].value);
    }
    for (size_t i = 0; i < MS_COUNT(refused); i++)
        assert_refused(refused[i], ms_parse_moment(refused[i].text, &range.from));
}
END_TEST

Suite *values_suite(void)
{
    return SUITE_OF("values", durations_are_parsed, sizes_and_rates_are_parsed,
                    what_memspy_prints_is_read_back, moments_are_parsed);
}
