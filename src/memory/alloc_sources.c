#include "memspy/memory/alloc_sources.h"

#include <math.h>

#include "memspy/base/clock.h"

/*
 * The share of the allocators' chance that is spread over sources whether they grow or not. If
 * smaller, the bytes allocated and leaks that have yet to show get too few samples. If larger, the
 * buckets that grow do.
 */
#define SHARE_FOR_ALL 0.15
/*
 * Factors on the weight of a source that shows no calls: in general, and for mremap. If larger, the
 * probe sits on idle sources. If smaller, a source that wakes up is noticed late.
 */
#define SILENCE_DISCOUNT 0.08
#define RARITY_DISCOUNT 0.3

/*
 * The chance of drawing the random probe, before and after there is a line probe. Random probes
 * find rare lines but count nothing, so a larger chance makes the estimates noisier, and a smaller
 * one finds such lines later.
 */
#define FIRST_RANDOM_PROBE_CHANCE 0.7
#define RANDOM_PROBE_CHANCE 0.4
/*
 * The chance that the line probes share. If larger, suspect lines are counted sooner, but the other
 * sources starve. With RANDOM_PROBE_CHANCE, it must stay below 1.
 */
#define LINE_PROBES_CHANCE 0.25

/*
 * In calls per second of wall time: a growing source that is slower needs no code probes. If
 * higher, a rare leak hides among unsampled calls. If lower, code probes take rotations for
 * nothing.
 */
#define RATE_WITHOUT_CODE_PROBES 60
/*
 * In calls per second of wall time: a source becomes high-rate at the first, and ceases to be below
 * the second. If higher, hits that cause no stop use up the budget. If lower, windows mostly stay
 * empty. The gap keeps a source from flapping.
 */
#define HIGH_RATE_ENTER 4000
#define HIGH_RATE_LEAVE 1500
/*
 * The windows before a source may cease to be high-rate, and the weight of each in its rate. With
 * fewer or heavier ones, a pause ends the mode. With more or lighter ones, it outlasts the load.
 */
#define WINDOWS_TO_JUDGE 24
#define WINDOW_SMOOTHING 0.1
/* The hits before a source may become high-rate. Fewer are chance; more cost before it is known. */
#define HITS_TO_JUDGE 3
/*
 * In calls per second of CPU time: a source that has never been high-rate becomes so at this rate,
 * however idle the process. If higher, its first bursts are costly. If lower, slow sources get
 * windows.
 */
#define HIGH_RATE_ENTER_EARLY 20000
/*
 * The time constant of a source's rate, in seconds of wall time. If longer, a burst is noticed
 * late. If shorter, the rate is noisy.
 */
#define SECONDS_REMEMBERED 0.3

static struct ms_alloc_source *libc_source(struct ms_alloc_sources *sources,
                                           enum ms_libc_function function)
{
    return &sources->all[2 * MS_SIZE_CLASS_COUNT + function];
}

static struct ms_alloc_source *random_probe_of(struct ms_alloc_sources *sources)
{
    return &sources->all[MS_ALLOCATOR_SOURCE_COUNT];
}

struct ms_alloc_source *ms_sources_line_probes(struct ms_alloc_sources *sources)
{
    return random_probe_of(sources) + 1;
}

void ms_sources_init(struct ms_alloc_sources *sources)
{
    *sources = (struct ms_alloc_sources){.utilization = 1};
    for (unsigned i = 0; i < MS_ALLOCATOR_SOURCE_COUNT; i++) {
        enum ms_source_kind kind = MS_MIN(i / MS_SIZE_CLASS_COUNT, MS_SOURCE_LIBC);
        sources->all[i] = (struct ms_alloc_source){.kind = kind,
                                                   .index = i - kind * MS_SIZE_CLASS_COUNT,
                                                   .is_high_rate = kind == MS_SOURCE_RECYCLED,
                                                   .yield = 1};
    }
    *random_probe_of(sources) =
        (struct ms_alloc_source){.kind = MS_SOURCE_RANDOM_PROBE, .is_high_rate = true};
    for (size_t i = 0; i < MS_LINE_PROBE_COUNT; i++)
        ms_sources_line_probes(sources)[i].kind = MS_SOURCE_LINE_PROBE;
}

static struct ms_breakpoint breakpoint_of(const struct ms_alloc_source *source,
                                          const struct ms_allocator_info *allocators)
{
    if (source->kind == MS_SOURCE_LIBC)
        return (struct ms_breakpoint){.trigger = MS_ON_EXECUTE,
                                      .address = allocators->libc.functions[source->index].start};
    return (struct ms_breakpoint){
        .trigger = MS_ON_ACCESS,
        .address =
            allocators->pools.lists ? ms_pools_list_head(&allocators->pools, source->index) : 0};
}

static double interest_in(const struct ms_alloc_source *source,
                          const struct ms_allocator_info *allocators)
{
    uint64_t growth = 0;
    if (source->kind != MS_SOURCE_LIBC)
        growth = allocators->growth[MS_BUCKET_FIRST_CLASS + source->index];
    else if (source->index >= MS_LIBC_MREMAP)
        growth = allocators->growth[MS_BUCKET_MAPPED];
    else
        for (unsigned bucket = MS_BUCKET_FIRST_BIN; bucket < MS_BUCKET_MAPPED; bucket++)
            growth += allocators->growth[bucket];
    return growth < MS_GROWTH_MIN ? 0 : sqrt((double)growth);
}

static double activity_of(const struct ms_alloc_source *source)
{
    if (source->kind == MS_SOURCE_RECYCLED)
        return MS_MAX(MS_MIN(2 * source->yield, 1), SILENCE_DISCOUNT);
    /* A growing list calls mremap less and less often, so its silence says less. */
    bool is_rare = source->kind == MS_SOURCE_LIBC && source->index == MS_LIBC_MREMAP;
    return source->rate > 0 || !source->seconds ? 1 : is_rare ? RARITY_DISCOUNT : SILENCE_DISCOUNT;
}

/* Divides @chance among the allocators' sources. */
static void review_allocators(struct ms_alloc_sources *sources,
                              const struct ms_allocator_info *allocators, double chance)
{
    double base_weight[MS_ALLOCATOR_SOURCE_COUNT] = {0};
    double all_interest = 0;
    double all_base_weight = 0;
    for (size_t i = 0; i < MS_ALLOCATOR_SOURCE_COUNT; i++) {
        struct ms_alloc_source *source = &sources->all[i];
        source->breakpoint = breakpoint_of(source, allocators);
        double activity = source->breakpoint.address ? activity_of(source) : 0;
        source->growth_weight = interest_in(source, allocators) * activity;
        if (source == ms_sources_mmap_source(sources))
            continue;
        all_interest += source->growth_weight;
        /* libc's functions count double, since there are few of them and many size classes. */
        if (source->kind != MS_SOURCE_RECYCLED)
            all_base_weight += base_weight[i] = activity * (source->kind == MS_SOURCE_LIBC ? 2 : 1);
    }
    double for_all = all_interest ? SHARE_FOR_ALL : 1;
    for (size_t i = 0; i < MS_ALLOCATOR_SOURCE_COUNT; i++) {
        struct ms_alloc_source *source = &sources->all[i];
        bool is_preferred = source->growth_weight && source != ms_sources_mmap_source(sources);
        source->chance =
            chance * ((base_weight[i] ? for_all * base_weight[i] / all_base_weight : 0) +
                      (is_preferred ? (1 - for_all) * source->growth_weight / all_interest : 0));
    }
}

/* Code probes help only with a source that grows, and whose calls cannot all be sampled. */
static bool needs_code_probe(const struct ms_alloc_sources *sources,
                             const struct ms_alloc_source *source)
{
    return source->growth_weight &&
           (source->is_high_rate || source->was_high_rate ||
            source->rate * sources->utilization > RATE_WITHOUT_CODE_PROBES);
}

/* Sets the chances of the random probe and the line probes, and returns their sum. */
static double review_code_probes(struct ms_alloc_sources *sources)
{
    struct ms_alloc_source *line_probes = ms_sources_line_probes(sources);
    bool wants_random_probes = false;
    double useful = 0;
    for (size_t i = 0; i < MS_ALLOCATOR_SOURCE_COUNT; i++)
        wants_random_probes |= needs_code_probe(sources, &sources->all[i]);
    for (struct ms_alloc_source *line_probe = line_probes;
         line_probe < line_probes + MS_LINE_PROBE_COUNT; line_probe++) {
        line_probe->breakpoint = (struct ms_breakpoint){.trigger = MS_ON_BYTE_ACCESS,
                                                        .address = line_probe->locator.instruction};
        line_probe->chance = line_probe->locator.instruction &&
                             needs_code_probe(sources, line_probe->locator.source);
        useful += line_probe->chance;
    }
    for (size_t i = 0; useful && i < MS_LINE_PROBE_COUNT; i++)
        line_probes[i].chance *= LINE_PROBES_CHANCE / useful;
    double random_chance = useful ? RANDOM_PROBE_CHANCE : FIRST_RANDOM_PROBE_CHANCE;
    random_probe_of(sources)->chance = wants_random_probes ? random_chance : 0;
    return (useful ? LINE_PROBES_CHANCE : 0) + random_probe_of(sources)->chance;
}

void ms_sources_review(struct ms_alloc_sources *sources, const struct ms_allocator_info *allocators)
{
    review_allocators(sources, allocators, 1 - review_code_probes(sources));
    sources->high_rate_chance = 0;
    for (size_t i = 0; i < MS_SOURCE_COUNT; i++)
        sources->high_rate_chance += sources->all[i].is_high_rate ? sources->all[i].chance : 0;
}

struct ms_alloc_source *ms_sources_draw(struct ms_alloc_sources *sources, double random_value)
{
    for (size_t i = 0; i < MS_SOURCE_COUNT; i++) {
        if ((random_value -= sources->all[i].chance) < 0)
            return &sources->all[i];
    }
    return NULL;
}

struct ms_alloc_source *ms_sources_draw_growing(struct ms_alloc_sources *sources,
                                                double random_value)
{
    double all = 0;
    for (size_t i = 0; i < MS_ALLOCATOR_SOURCE_COUNT; i++)
        all += needs_code_probe(sources, &sources->all[i]) ? sources->all[i].growth_weight : 0;
    random_value *= all;
    for (size_t i = 0; i < MS_ALLOCATOR_SOURCE_COUNT; i++) {
        if (needs_code_probe(sources, &sources->all[i]) &&
            (random_value -= sources->all[i].growth_weight) < 0)
            return &sources->all[i];
    }
    return NULL;
}

struct ms_alloc_source *ms_sources_mmap_source(struct ms_alloc_sources *sources)
{
    struct ms_alloc_source *source = libc_source(sources, MS_LIBC_MMAP);
    return source->breakpoint.address && !source->is_high_rate ? source : NULL;
}

void ms_source_note_hits(struct ms_alloc_sources *sources, struct ms_alloc_source *source,
                         uint64_t hits, uint64_t time)
{
    double seconds = ms_seconds(time);
    double fading = exp(-seconds / (SECONDS_REMEMBERED * sources->utilization));
    if (source->is_high_rate || !time)
        return;
    source->hits = source->hits * fading + (double)hits;
    source->seconds = source->seconds * fading + seconds;
    source->rate = source->hits / source->seconds;
    if (source->hits < HITS_TO_JUDGE ||
        (source->rate * sources->utilization < HIGH_RATE_ENTER &&
         (source->was_high_rate || source->rate < HIGH_RATE_ENTER_EARLY)))
        return;
    source->is_high_rate = source->was_high_rate = true;
    source->windows = 0;
    sources->high_rate_chance += source->chance;
}

void ms_source_note_window(struct ms_alloc_sources *sources, struct ms_alloc_source *source,
                           double rate, bool caught)
{
    source->rate += (rate - source->rate) * WINDOW_SMOOTHING;
    source->yield += (caught - source->yield) * WINDOW_SMOOTHING;
    if (source->kind == MS_SOURCE_RECYCLED || source->kind == MS_SOURCE_RANDOM_PROBE ||
        ++source->windows < WINDOWS_TO_JUDGE ||
        source->rate * sources->utilization >= HIGH_RATE_LEAVE)
        return;
    /* Start the sums from the windows' rate, so that one burst does not outweigh it. */
    source->is_high_rate = false;
    source->seconds = SECONDS_REMEMBERED * sources->utilization / 10;
    source->hits = source->rate * source->seconds;
}
