#include "memspy/base/clock.h"

#include <stdio.h>

uint64_t ms_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * MS_SECOND + (uint64_t)now.tv_nsec;
}

struct timespec ms_timespec(uint64_t nanoseconds)
{
    return (struct timespec){.tv_sec = (time_t)(nanoseconds / MS_SECOND),
                             .tv_nsec = (long)(nanoseconds % MS_SECOND)};
}

uint64_t ms_time_until(uint64_t deadline)
{
    uint64_t now = ms_now();
    return deadline > now ? deadline - now : 0;
}

void ms_sleep(uint64_t nanoseconds)
{
    struct timespec length = ms_timespec(nanoseconds);
    nanosleep(&length, NULL);
}

struct ms_duration_text ms_duration_text(uint64_t nanoseconds)
{
    struct ms_duration_text result;
    double value = (double)nanoseconds;
    if (nanoseconds < MS_MILLISECOND)
        snprintf(result.text, sizeof(result.text), "%.0f us", value / MS_MICROSECOND);
    else if (nanoseconds < MS_SECOND)
        snprintf(result.text, sizeof(result.text), "%.1f ms", value / MS_MILLISECOND);
    else
        snprintf(result.text, sizeof(result.text), "%.2f s", value / MS_SECOND);
    return result;
}
