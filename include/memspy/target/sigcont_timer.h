/*
 * Continues memspy if SIGSTOP stops it. A thread that has hit a breakpoint waits for memspy, and
 * SIGSTOP cannot be caught. So while breakpoints are set, memory/tracker.c keeps postponing a
 * kernel timer that sends memspy SIGCONT.
 */
#pragma once

#include <stdbool.h>
#include <time.h>

/* A zeroed ms_sigcont_timer is ready. */
struct ms_sigcont_timer {
    timer_t timer;
    bool exists;
};

/* Starts the timer, or restarts its delay. Call it many times a second. */
void ms_sigcont_timer_postpone(struct ms_sigcont_timer *sigcont_timer);
void ms_sigcont_timer_cancel(struct ms_sigcont_timer *sigcont_timer);
