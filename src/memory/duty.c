#include "memspy/memory/duty.h"

#include <math.h>

#include "memspy/base/alloc.h"

/*
 * In seconds. A burst has to find a block, and then watch it for a quarter of a second, so a
 * shorter one proves nothing. A longer one slows the target for longer, and takes longer to save up
 * for.
 */
#define BURST_LENGTH 0.45
/*
 * In seconds: what the target may lose beyond its share before breakpoints go off. If larger, it
 * loses more before their cost is known to be high. If smaller, noise turns them off.
 */
#define OVERDRAFT 0.025
/*
 * In seconds: savings beyond a burst's cost, which even out the noise in the estimates. If smaller,
 * noise ends bursts. If larger, a change to costly work goes unchecked for longer.
 */
#define RESERVE 0.05
/*
 * In seconds. A break also measures the process without breakpoints, and a shorter one would tell
 * little. A longer one misses more allocations.
 */
#define BREAK_LENGTH_MIN 0.4
/*
 * In seconds, between breaks that are only for measuring. Each ends the free watches, so less cuts
 * them short. More leaves a wrong estimate standing for longer.
 */
#define TIME_BETWEEN_BREAKS 9
/*
 * The time constant of off_share, in seconds. If shorter, one break is reported as a blind spot. If
 * longer, a short recording never reports its bursts.
 */
#define OFF_SHARE_TIME_CONSTANT 10
/*
 * A burst is wasted if it takes few samples, so its stops may cost this part of the armed cost, up
 * to STOP_SHARE_MAX of the time. Larger values make bursts rarer.
 */
#define STOPS_TO_ARMED_COST 0.3
#define STOP_SHARE_MAX 0.1

double ms_duty_stop_share(const struct ms_duty *duty, double armed_cost)
{
    if (armed_cost <= duty->share / 2)
        return duty->share - armed_cost;
    return MS_MAX(duty->share / 2, MS_MIN(armed_cost * STOPS_TO_ARMED_COST, STOP_SHARE_MAX));
}

void ms_duty_review(struct ms_duty *duty, double seconds, double cost, double armed_cost,
                    bool wants_baseline)
{
    double drain = MS_MIN(armed_cost + ms_duty_stop_share(duty, armed_cost), 1) - duty->share;
    double burst_cost = MS_MAX(drain * BURST_LENGTH - OVERDRAFT, 0);
    duty->savings = MS_MIN(duty->savings + seconds * duty->share - cost, burst_cost + RESERVE);
    duty->off_share +=
        (duty->is_off - duty->off_share) * -expm1(-seconds / OFF_SHARE_TIME_CONSTANT);
    duty->phase_length += seconds;

    bool is_off = duty->is_off ? duty->savings < burst_cost || duty->phase_length < BREAK_LENGTH_MIN
                               : duty->savings < -OVERDRAFT ||
                                     (wants_baseline && duty->phase_length >= TIME_BETWEEN_BREAKS);
    duty->last_break = duty->is_off ? duty->phase_length : duty->last_break;
    duty->phase_length = is_off == duty->is_off ? duty->phase_length : 0;
    duty->is_off = is_off;
}

double ms_duty_sample_weight(const struct ms_duty *duty)
{
    return duty->phase_length < BURST_LENGTH ? 1 + duty->last_break / BURST_LENGTH : 1;
}
