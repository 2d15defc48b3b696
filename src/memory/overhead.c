#include "memspy/memory/overhead.h"

#include "memspy/base/clock.h"

/*
 * The share of the allowed overhead that the meter may spend. If larger, less is left for samples.
 * If smaller, a slowdown is found later.
 */
#define METER_SHARE 0.15
/*
 * The time constant of the smoothed shares, in seconds. With less, a burst of context switches
 * would end a watch that could be afforded. With more, a lasting rise is noticed late.
 */
#define SHARE_TIME_CONSTANT 0.5
/*
 * A share of the time. If the loss may be this much above its estimate, breakpoints go off for a
 * comparison. If smaller, more breaks end the free watches. If larger, more loss can go uncounted.
 */
#define UNCERTAINTY_MAX 0.02
/*
 * The part of a stop's cost that the thread spends on a CPU, where the meter sees it too. If
 * larger, it hides as much of a real slowdown. If smaller, that part is charged twice.
 */
#define STOP_CPU_SHARE 0.4

/*
 * Updates the moving average @share. @memory is the seconds that it stands for so far, so that the
 * first values count in full.
 */
static void smooth(double *share, double cost, double seconds, double memory)
{
    *share += (cost / seconds - *share) * seconds / (seconds + MS_MIN(memory, SHARE_TIME_CONSTANT));
}

void ms_overhead_review(struct ms_overhead *overhead, struct ms_sampled_process *sampled,
                        const struct ms_costs *costs, struct ms_overhead_input input)
{
    struct ms_duty *duty = &overhead->duty;
    double seconds = ms_seconds(MS_MAX(input.now - (overhead->time ?: input.now), 1));
    double busy = MS_MIN(input.utilization, 1);
    double switches = ms_seconds(input.switch_cost - overhead->switch_cost);
    double stops = ms_seconds(input.stop_cost - overhead->stop_cost);
    double cost = stops + switches;
    overhead->time = input.now;
    overhead->stop_cost = input.stop_cost;
    overhead->switch_cost = input.switch_cost;

    struct ms_meter_reading reading =
        ms_meter_read(&overhead->meter, sampled, costs, input.active_since,
                      (uint64_t)(seconds * duty->share * METER_SHARE * MS_SECOND), duty->is_off);
    if (duty->is_off) {
        ms_slowdown_note_off(&overhead->slowdown, reading.samples);
        cost += ms_slowdown_note_on(&overhead->slowdown, (struct ms_time_mix){0}, 0, 0);
    } else {
        smooth(&overhead->switch_share, switches, seconds, duty->phase_length);
        cost += ms_slowdown_note_on(&overhead->slowdown, reading.samples, seconds * busy,
                                    stops * STOP_CPU_SHARE + switches);
    }
    smooth(&overhead->meter_share, ms_seconds(reading.cost), seconds, SHARE_TIME_CONSTANT);
    cost += ms_seconds(reading.cost);
    overhead->unreported += cost;

    /* The limit allows for what may be lost, though only the estimate is reported. */
    double risk = ms_slowdown_risk(&overhead->slowdown) * busy;
    /* A mostly idle process has little to lose, and gives too few samples to ever be sure of it. */
    risk = MS_MAX(risk - (1 - busy) * duty->share, 0);
    double armed_cost = overhead->switch_share + overhead->meter_share + risk +
                        ms_slowdown_excess(&overhead->slowdown) * busy;
    /* Only a burst can correct an estimate that is too high, so a doubtful one must not delay it.
     */
    double doubt = duty->is_off ? ms_slowdown_doubt(&overhead->slowdown) * busy : 0;
    ms_duty_review(duty, seconds, cost + (duty->is_off ? 0 : risk * seconds), armed_cost - doubt,
                   ms_slowdown_uncertainty(&overhead->slowdown) * busy > UNCERTAINTY_MAX);
    overhead->stop_share = ms_duty_stop_share(duty, armed_cost);
}

uint64_t ms_overhead_take(struct ms_overhead *overhead)
{
    double taken = MS_MAX(overhead->unreported, 0);
    overhead->unreported -= taken;
    return (uint64_t)(taken * MS_SECOND);
}
