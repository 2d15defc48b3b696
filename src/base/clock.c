#include "memspy/base/clock.h"

#include <stdio.h>

uint64_t ms_clock_read(clockid_t clock)
{
    struct timespec now = {0};
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * MS_SECOND + (uint64_t)now.tv_nsec;
}

uint64_t ms_now(void)
{
    return ms_clock_read(CLOCK_MONOTONIC);
}

uint64_t ms_own_cpu_time(void)
{
    return ms_clock_read(CLOCK_THREAD_CPUTIME_ID);
}

uint64_t ms_cpu_time_of(pid_t pid)
{
    clockid_t clock;
    return clock_getcpuclockid(pid, &clock) == 0 ? ms_clock_read(clock) : 0;
}

double ms_seconds(uint64_t nanoseconds)
{
    return (double)nanoseconds / MS_SECOND;
}

uint64_t ms_scale(uint64_t amount, double share)
{
    double part = (double)amount * share + 0.5;
    return part < (double)amount ? (uint64_t)part : amount;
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
    unsigned seconds = (unsigned)((nanoseconds + MS_SECOND / 2) / MS_SECOND);
    if (nanoseconds < MS_MILLISECOND)
        snprintf(result.text, sizeof(result.text), "%.0f us", value / MS_MICROSECOND);
    else if (nanoseconds < MS_SECOND)
        snprintf(result.text, sizeof(result.text), "%.1f ms", value / MS_MILLISECOND);
    else if (seconds < 120)
        snprintf(result.text, sizeof(result.text), "%.2f s", value / MS_SECOND);
    else if (seconds < 3600)
        snprintf(result.text, sizeof(result.text), "%u min %u s", seconds / 60, seconds % 60);
    else
        snprintf(result.text, sizeof(result.text), "%u h %u min", seconds / 3600,
                 seconds / 60 % 60);
    return result;
}

struct ms_date_text ms_date_text(uint64_t date, const char *format)
{
    struct ms_date_text result = {.text = {0}};
    time_t seconds = (time_t)(date / MS_SECOND);
    struct tm local;
    tzset();
#pragma GCC diagnostic ignored "-Wformat-nonliteral"
    if (localtime_r(&seconds, &local))
        strftime(result.text, sizeof(result.text), format, &local);
    return result;
}
