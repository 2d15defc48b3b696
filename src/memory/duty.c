#include "memspy/memory/duty.h"

#include <math.h>

#include "memspy/base/alloc.h"

/* Times are in seconds. A burst has to find a block, and then watch it for a quarter of a second.
 */
#define BURST_LENGTH 0.45
/* Of the target's time: what it may lose before the cost of breakpoints is known to be high. */
#define OVERDRAFT 0.025
/* Savings beyond a burst's cost, which even out the noise in the estimates. */
#define RESERVE 0.05
/* A break also measures the process without breakpoints, and a shorter one would tell little. */
#define BREAK_LENGTH_MIN 0.4
#define TIME_BETWEEN_BREAKS 9
#define OFF_SHARE_MEMORY 10
/* A burst is wasted if it takes few samples, so its stops may cost this part of the rest. */
#define STOPS_TO_ARMED_COST 0.3
#define STOP_SHARE_MAX 0.1

double ms_duty_stop_share(const struct ms_duty *duty, double armed_cost)
{
    if (armed_cost <= duty->share / 2)
        return duty->share - armed_cost;
    return MS_MAX(duty->share / 2, MS_MIN(armed_cost * STOPS_TO_ARMED_COST, STOP_SHARE_MAX));
}

void ms_duty_review(struct ms_duty *duty, double seconds, double cost, double armed_cost,
                    bool wants_break)
{
    double drain = MS_MIN(armed_cost + ms_duty_stop_share(duty, armed_cost), 1) - duty->share;
    double burst_cost = MS_MAX(drain * BURST_LENGTH - OVERDRAFT, 0);
    duty->savings = MS_MIN(duty->savings + seconds * duty->share - cost, burst_cost + RESERVE);
    duty->off_share += (duty->is_off - duty->off_share) * -expm1(-seconds / OFF_SHARE_MEMORY);
    duty->phase_length += seconds;

    bool is_off = duty->is_off ? duty->savings < burst_cost || duty->phase_length < BREAK_LENGTH_MIN
                               : duty->savings < -OVERDRAFT ||
                                     (wants_break && duty->phase_length >= TIME_BETWEEN_BREAKS);
    duty->phase_length = is_off == duty->is_off ? duty->phase_length : 0;
    duty->is_off = is_off;
}
