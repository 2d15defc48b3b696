/*
 * A thread that an alarm has stopped waits for memspy, and SIGSTOP cannot be caught. So while
 * alarms are set, a timer in the kernel continues memspy unless it keeps putting that off.
 */
#pragma once

#include <stdbool.h>
#include <time.h>

/* A zeroed one is ready. */
struct ms_sigcont_timer {
    timer_t timer;
    bool exists;
};

/* Call it many times a second. */
void ms_sigcont_timer_postpone(struct ms_sigcont_timer *sigcont_timer);
void ms_sigcont_timer_cancel(struct ms_sigcont_timer *sigcont_timer);
