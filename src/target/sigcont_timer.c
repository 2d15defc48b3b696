#include "memspy/target/sigcont_timer.h"

#include <signal.h>

#include "memspy/base/clock.h"

/* The longest that a stopped memspy keeps a thread waiting. Shorter would need more postponing. */
#define DELAY (50 * MS_MILLISECOND)

void ms_sigcont_timer_postpone(struct ms_sigcont_timer *sigcont_timer)
{
    struct sigevent event = {.sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGCONT};
    sigcont_timer->exists =
        sigcont_timer->exists || timer_create(CLOCK_MONOTONIC, &event, &sigcont_timer->timer) == 0;
    if (sigcont_timer->exists)
        timer_settime(sigcont_timer->timer, 0,
                      &(struct itimerspec){ms_timespec(DELAY), ms_timespec(DELAY)}, NULL);
}

void ms_sigcont_timer_cancel(struct ms_sigcont_timer *sigcont_timer)
{
    if (sigcont_timer->exists)
        timer_delete(sigcont_timer->timer);
    sigcont_timer->exists = false;
}
