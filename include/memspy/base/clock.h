/* Time is nanoseconds on the monotonic clock. */
#pragma once

#include <stdint.h>
#include <time.h>

#define MS_MICROSECOND UINT64_C(1000)
#define MS_MILLISECOND UINT64_C(1000000)
#define MS_SECOND UINT64_C(1000000000)
#define MS_NEVER UINT64_MAX

uint64_t ms_now(void);
struct timespec ms_timespec(uint64_t nanoseconds);
/* Zero once @deadline has passed. */
uint64_t ms_time_until(uint64_t deadline);
void ms_sleep(uint64_t nanoseconds);

struct ms_duration_text {
    char text[24];
};

/* For people: "38 us", "4.2 ms", "1.50 s". */
struct ms_duration_text ms_duration_text(uint64_t nanoseconds);
