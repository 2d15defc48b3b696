#include "memspy/memory/slowdown.h"

#include <math.h>

#include "memspy/base/alloc.h"

/*
 * The decay constants of the three mixes, in samples. Fewer would follow a change of workload
 * sooner, and make the estimate noisier.
 */
#define DECAY_SAMPLES_OFF 1500
#define DECAY_SAMPLES_ON 2500
#define DECAY_SAMPLES_RECENT 30
/*
 * In standard deviations: if the latest samples are slower by more, the older ones are dropped. If
 * smaller, chance resets the estimate. If larger, a new slowdown is charged late.
 */
#define CHANGE_OF_WORKLOAD 4

/*
 * A share of the work: chance errors of the excess up to this are ignored. If smaller, any program
 * starts with few samples of allocations. If larger, one that lives in the kernel can lose more.
 */
#define ERROR_TOLERATED 0.15

static double add(struct ms_time_mix *sum, struct ms_time_mix samples, double memory)
{
    double decay = exp(-samples.all / memory);
    sum->all = sum->all * decay + samples.all;
    sum->plain = sum->plain * decay + samples.plain;
    return decay;
}

/* Returns the share of plain samples. With none it is 1, the safe guess for breakpoints off. */
static double plain_share(struct ms_time_mix mix)
{
    return MS_MIN((mix.plain + 0.1) / (mix.all + 0.1), 1);
}

static double deviation(double share, double samples)
{
    return sqrt((share * (1 - share) + 1 / (samples + 1)) / (samples + 1));
}

void ms_slowdown_note_off(struct ms_slowdown *slowdown, struct ms_time_mix samples)
{
    add(&slowdown->without, samples, DECAY_SAMPLES_OFF);
}

double ms_slowdown_excess(const struct ms_slowdown *slowdown)
{
    double lost = 1 - plain_share(slowdown->with) / plain_share(slowdown->without);
    double known_loss = slowdown->seconds > 0 ? slowdown->known_loss / slowdown->seconds : 0;
    return MS_MAX(lost - known_loss, 0);
}

double ms_slowdown_uncertainty(const struct ms_slowdown *slowdown)
{
    double without = plain_share(slowdown->without);
    double highest = MS_MIN(without + deviation(without, slowdown->without.all), 1);
    return plain_share(slowdown->with) * (1 / without - 1 / highest);
}

double ms_slowdown_doubt(const struct ms_slowdown *slowdown)
{
    double error = deviation(plain_share(slowdown->with), slowdown->with.all);
    return MS_MIN(2 * error / plain_share(slowdown->without), ms_slowdown_excess(slowdown));
}

static double relative_error(struct ms_time_mix mix)
{
    return mix.all >= 1 ? sqrt((1 - plain_share(mix)) / (mix.plain + 1)) : 0;
}

double ms_slowdown_risk(const struct ms_slowdown *slowdown)
{
    double error = hypot(relative_error(slowdown->with), relative_error(slowdown->without));
    return MS_MIN(MS_MAX(error - ERROR_TOLERATED, 0), 1) * (1 - ms_slowdown_excess(slowdown));
}

static bool has_become_slower(const struct ms_slowdown *slowdown)
{
    double usual = plain_share(slowdown->with);
    return usual - plain_share(slowdown->recent_with) >
           CHANGE_OF_WORKLOAD * deviation(usual, slowdown->recent_with.all);
}

double ms_slowdown_note_on(struct ms_slowdown *slowdown, struct ms_time_mix samples, double seconds,
                           double known_loss)
{
    double decay = add(&slowdown->with, samples, DECAY_SAMPLES_ON);
    add(&slowdown->recent_with, samples, DECAY_SAMPLES_RECENT);
    if (has_become_slower(slowdown)) {
        slowdown->with = slowdown->recent_with = samples;
        decay = 0;
    }
    slowdown->seconds = slowdown->seconds * decay + seconds;
    slowdown->known_loss = slowdown->known_loss * decay + known_loss;

    double before = slowdown->extra_loss * decay;
    slowdown->extra_loss = ms_slowdown_excess(slowdown) * slowdown->seconds;
    return slowdown->extra_loss - before;
}
