#include "memspy/target/revival.h"

#include <signal.h>

#include "memspy/base/clock.h"

#define DELAY (50 * MS_MILLISECOND)

void ms_revival_put_off(struct ms_revival *revival)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    revival->exists =
        revival->exists || timer_create(CLOCK_MONOTONIC, &event, &revival->timer) == 0;
    if (revival->exists)
        timer_settime(revival->timer, 0,
                      &(struct itimerspec){ms_timespec(DELAY), ms_timespec(DELAY)}, NULL);
}

void ms_revival_cancel(struct ms_revival *revival)
{
    if (revival->exists)
        timer_delete(revival->timer);
    revival->exists = false;
}
