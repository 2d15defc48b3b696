#include "memspy/memory/slowdown.h"

#include <math.h>

#include "memspy/base/alloc.h"

/* In samples. Fewer would follow a change of workload sooner, and make the estimate noisier. */
#define MEMORY_WITHOUT 1500
#define MEMORY_WITH 2500
#define MEMORY_LATELY 30
/* In standard deviations: a smaller difference between the latest samples and all is chance. */
#define CHANGE_OF_WORKLOAD 4
/* A share of the work. An excess below this cannot be told from noise. */
#define EXCESS_MIN 0.01

static double add(struct ms_time_mix *sum, struct ms_time_mix samples, double memory)
{
    double fading = exp(-samples.all / memory);
    sum->all = sum->all * fading + samples.all;
    sum->plain = sum->plain * fading + samples.plain;
    return fading;
}

/* With no samples this is 1, which without breakpoints is the safe guess. */
static double plain_share(struct ms_time_mix mix)
{
    return MS_MIN((mix.plain + 0.1) / (mix.all + 0.1), 1);
}

static double deviation(double share, double samples)
{
    return sqrt((share * (1 - share) + 1 / (samples + 1)) / (samples + 1));
}

void ms_slowdown_note_rest(struct ms_slowdown *slowdown, struct ms_time_mix samples)
{
    add(&slowdown->without, samples, MEMORY_WITHOUT);
}

double ms_slowdown_excess(const struct ms_slowdown *slowdown)
{
    double lost = 1 - plain_share(slowdown->with) / plain_share(slowdown->without);
    double counted = slowdown->seconds > 0 ? slowdown->counted / slowdown->seconds : 0;
    return MS_MAX(lost - counted - EXCESS_MIN, 0);
}

double ms_slowdown_doubt(const struct ms_slowdown *slowdown)
{
    double without = plain_share(slowdown->without);
    double highest = MS_MIN(without + deviation(without, slowdown->without.all), 1);
    return plain_share(slowdown->with) * (1 / without - 1 / highest);
}

static bool has_become_slower(const struct ms_slowdown *slowdown)
{
    double usual = plain_share(slowdown->with);
    return usual - plain_share(slowdown->lately) >
           CHANGE_OF_WORKLOAD * deviation(usual, slowdown->lately.all);
}

double ms_slowdown_note_work(struct ms_slowdown *slowdown, struct ms_time_mix samples,
                             double seconds, double counted)
{
    double fading = add(&slowdown->with, samples, MEMORY_WITH);
    add(&slowdown->lately, samples, MEMORY_LATELY);
    if (has_become_slower(slowdown)) {
        slowdown->with = slowdown->lately = samples;
        fading = 0;
    }
    slowdown->seconds = slowdown->seconds * fading + seconds;
    slowdown->counted = slowdown->counted * fading + counted;

    double before = slowdown->charged * fading;
    slowdown->charged = ms_slowdown_excess(slowdown) * slowdown->seconds;
    return slowdown->charged - before;
}
