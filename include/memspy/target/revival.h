/*
 * A thread that an alarm has stopped waits for memspy, and SIGSTOP cannot be caught. So while
 * alarms are set, a timer in the kernel continues memspy unless it keeps putting that off.
 */
#pragma once

#include <stdbool.h>
#include <time.h>

/* A zeroed one is ready. */
struct ms_revival {
    timer_t timer;
    bool exists;
};

/* Call it many times a second. */
void ms_revival_put_off(struct ms_revival *revival);
void ms_revival_cancel(struct ms_revival *revival);
