/*
 * Reads clocks, and formats times, for every folder. Throughout memspy, a "time" is nanoseconds on
 * the monotonic clock, and a "date" is nanoseconds since 1970.
 */
#pragma once

#include <stdint.h>
#include <sys/types.h>
#include <time.h>

#define MS_MICROSECOND UINT64_C(1000)
#define MS_MILLISECOND UINT64_C(1000000)
#define MS_SECOND UINT64_C(1000000000)
#define MS_NEVER UINT64_MAX

uint64_t ms_now(void);
/* Returns the value of @clock in nanoseconds, or 0 if there is no such clock. */
uint64_t ms_clock_read(clockid_t clock);
/*
 * Returns the CPU nanoseconds of the calling thread. Work that may take a share of the time is
 * measured by this: on the monotonic clock, one wait for a CPU would put off the next turn for
 * long.
 */
uint64_t ms_own_cpu_time(void);
/* Returns the CPU nanoseconds of all threads of the process @pid, or 0 if it has ended. */
uint64_t ms_cpu_time_of(pid_t pid);
double ms_seconds(uint64_t nanoseconds);
/* Returns @amount times @share, rounded. @share is from 0 to 1. */
uint64_t ms_scale(uint64_t amount, double share);
struct timespec ms_timespec(uint64_t nanoseconds);
/* Returns the nanoseconds left until @deadline, or 0 once it has passed. */
uint64_t ms_time_until(uint64_t deadline);
void ms_sleep(uint64_t nanoseconds);

struct ms_duration_text {
    char text[24];
};

/* Formats a duration for people: "38 us", "4.2 ms", "1.50 s", "5 min 3 s", "2 h 10 min". */
struct ms_duration_text ms_duration_text(uint64_t nanoseconds);

#define MS_DATE_FORMAT "%Y-%m-%d %H:%M:%S"

struct ms_date_text {
    char text[48];
};

/* Formats @date in the local time zone, with strftime's @format. */
struct ms_date_text ms_date_text(uint64_t date, const char *format);
