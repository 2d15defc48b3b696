/*
 * Parses dates and times of day for times.c, as users type them and as memspy and logs print them.
 * Each parser returns NULL, or else why the text is refused. A date is in nanoseconds since 1970.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

struct ms_time_of_day {
    uint64_t since_midnight; /* nanoseconds */
    bool has_zone;           /* otherwise it is local */
    long zone;               /* seconds east of UTC */
};

/* Whether @text is meant as a time of day, or as a date. It may still be invalid. */
bool ms_looks_like_time_of_day(const char *text);
bool ms_looks_like_date(const char *text);

/* "03:00", "04:17:21,123", "3pm" or "3:15 PM", and then perhaps "Z", "UTC" or "+01:00". */
const char *ms_parse_time_of_day(const char *text, struct ms_time_of_day *ret);
/* "2026-03-01" or "1 Mar 2026", and then perhaps a time of day; or "20260301T030000Z". */
const char *ms_parse_date(const char *text, uint64_t *ret);

/* The day on which @date falls in the zone of @time. */
struct tm ms_day_of(uint64_t date, struct ms_time_of_day time);
/* Returns the date of @time on @day. */
uint64_t ms_date_on(struct tm day, struct ms_time_of_day time);
