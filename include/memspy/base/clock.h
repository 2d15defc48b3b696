/* A time is nanoseconds on the monotonic clock; a date, nanoseconds since 1970. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MS_MICROSECOND UINT64_C(1000)
#define MS_MILLISECOND UINT64_C(1000000)
#define MS_SECOND UINT64_C(1000000000)
#define MS_NEVER UINT64_MAX

uint64_t ms_now(void);
/* 0 if there is no such clock. */
uint64_t ms_clock_read(clockid_t clock);
double ms_seconds(uint64_t nanoseconds);
/* A share of @amount, from 0 to 1, rounded. */
uint64_t ms_scale(uint64_t amount, double share);
struct timespec ms_timespec(uint64_t nanoseconds);
/* Zero once @deadline has passed. */
uint64_t ms_time_until(uint64_t deadline);
void ms_sleep(uint64_t nanoseconds);

struct ms_duration_text {
    char text[24];
};

/* For people: "38 us", "4.2 ms", "1.50 s", "5 min 3 s", "2 h 10 min". */
struct ms_duration_text ms_duration_text(uint64_t nanoseconds);

#define MS_DATE_FORMAT "%Y-%m-%d %H:%M:%S"

struct ms_date_text {
    char text[48];
};

/* In the local time zone, by strftime's @format. */
struct ms_date_text ms_date_text(uint64_t date, const char *format);
