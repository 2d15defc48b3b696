#include "memspy/sample/run_queue.h"

#include "memspy/base/alloc.h"

static int64_t open_arrivals(const struct ms_run_history *history, uint64_t run_count,
                             const struct ms_status *status)
{
    return (int64_t)(run_count - status->switches) + history->missed_arrivals;
}

enum ms_cpu_state ms_run_history_judge(struct ms_run_history *history, uint64_t run_count,
                                       const struct ms_status *status)
{
    /* After departures of both kinds, the last is taken to be of the commoner kind. */
    uint64_t departures = status->switches - history->switches;
    departures -= MS_MIN(departures, history->stops);
    history->stops = 0;
    if (departures)
        history->left_to_wait = (status->preemptions - history->preemptions) * 2 < departures;
    history->switches = status->switches;
    history->preemptions = status->preemptions;

    int64_t open = open_arrivals(history, run_count, status);
    history->wants_calibration |= open != 1;
    if (open != 0 || !status->switches)
        return MS_ON_CPU;
    return history->left_to_wait ? MS_WOKEN : MS_PREEMPTED;
}

void ms_run_history_note_stop(struct ms_run_history *history, bool was_asleep)
{
    history->stops++;
    history->left_to_wait = was_asleep;
}

void ms_run_history_calibrate(struct ms_run_history *history, uint64_t run_count,
                              const struct ms_status *status, bool is_on_cpu)
{
    history->missed_arrivals += is_on_cpu - open_arrivals(history, run_count, status);
    history->wants_calibration = false;
}
