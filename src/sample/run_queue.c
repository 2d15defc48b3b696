#include "memspy/sample/run_queue.h"

#include "memspy/base/alloc.h"

/* In samples. With fewer, more threads would be interrupted just as they begin a call. */
#define LOOKS_TO_COUNT_AS_COMPUTING 100

/* Returns arrivals minus departures: 1 for a thread on a CPU, and 0 for one that is not. */
static int64_t open_arrivals(const struct ms_run_history *history, uint64_t run_count,
                             const struct ms_status *status)
{
    return (int64_t)(run_count - status->switches) + history->missed_arrivals;
}

enum ms_cpu_state ms_run_history_judge(struct ms_run_history *history, uint64_t run_count,
                                       const struct ms_status *status)
{
    /* If both kinds of departure happened, the last is assumed to be of the commoner kind. */
    uint64_t departures = status->switches - history->switches;
    departures -= MS_MIN(departures, history->stops);
    history->stops = 0;
    uint64_t preemptions = status->preemptions - history->preemptions;
    if (departures)
        history->left_to_wait = preemptions * 2 < departures;
    history->looks_without_call = departures > preemptions ? 0 : history->looks_without_call + 1;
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

void ms_run_history_note_call(struct ms_run_history *history)
{
    history->looks_without_call = 0;
}

bool ms_run_history_only_computes(const struct ms_run_history *history)
{
    return history->looks_without_call >= LOOKS_TO_COUNT_AS_COMPUTING;
}

void ms_run_history_calibrate(struct ms_run_history *history, uint64_t run_count,
                              const struct ms_status *status, bool is_on_cpu)
{
    history->missed_arrivals += is_on_cpu - open_arrivals(history, run_count, status);
    history->wants_calibration = false;
}
