#include "memspy/memory/streams.h"

#include <math.h>

#include "memspy/base/clock.h"

/* Of the chances, for the sake of the bytes allocated and of leaks that have yet to show. */
#define SHARE_FOR_ALL 0.15
/* How much less a stream is worth while it shows nothing. */
#define SILENCE_DISCOUNT 0.08
#define RARITY_DISCOUNT 0.3

#define SCOUT_CHANCE 0.6
#define LATER_SCOUT_CHANCE 0.3
/* A pin has the better chance until it has this many catches. */
#define PIN_CATCHES 30
#define NEW_PIN_CHANCE 0.3
#define PIN_CHANCE 0.12
#define PINS_CHANCE_MAX 0.35

/* Calls in a second. */
#define RATE_WITHOUT_GATES 60
#define CROWDED_RATE 4000
#define SPARSE_RATE 1500
#define WINDOWS_TO_JUDGE 24
#define WINDOW_SMOOTHING 0.1
#define HITS_TO_JUDGE 3
/* A stream that has not been judged yet is taken for crowded at this rate while its thread runs. */
#define HASTY_RATE 20000
#define SECONDS_REMEMBERED 0.3

static struct ms_stream *libc_stream(struct ms_streams *streams, enum ms_libc_function function)
{
    return &streams->all[2 * MS_SIZE_CLASS_COUNT + function];
}

static struct ms_stream *scout_of(struct ms_streams *streams)
{
    return &streams->all[MS_ALLOCATOR_STREAM_COUNT];
}

struct ms_stream *ms_streams_pins(struct ms_streams *streams)
{
    return scout_of(streams) + 1;
}

void ms_streams_init(struct ms_streams *streams)
{
    *streams = (struct ms_streams){.utilization = 1};
    for (unsigned i = 0; i < MS_ALLOCATOR_STREAM_COUNT; i++) {
        enum ms_stream_kind kind = MS_MIN(i / MS_SIZE_CLASS_COUNT, MS_STREAM_LIBC);
        streams->all[i] = (struct ms_stream){.kind = kind,
                                             .index = i - kind * MS_SIZE_CLASS_COUNT,
                                             .is_crowded = kind == MS_STREAM_RECYCLED,
                                             .yield = 1};
    }
    *scout_of(streams) = (struct ms_stream){.kind = MS_STREAM_SCOUT, .is_crowded = true};
    for (size_t i = 0; i < MS_PIN_COUNT; i++)
        ms_streams_pins(streams)[i].kind = MS_STREAM_PIN;
}

static struct ms_breakpoint breakpoint_of(const struct ms_stream *stream,
                                          const struct ms_survey *survey)
{
    if (stream->kind == MS_STREAM_LIBC)
        return (struct ms_breakpoint){MS_ON_EXECUTE, survey->libc.functions[stream->index].start};
    return (struct ms_breakpoint){
        MS_ON_ACCESS, survey->pools.lists ? ms_pools_list_head(&survey->pools, stream->index) : 0};
}

static double interest_in(const struct ms_stream *stream, const struct ms_survey *survey)
{
    uint64_t growth = 0;
    if (stream->kind != MS_STREAM_LIBC)
        growth = survey->growth[MS_BUCKET_FIRST_CLASS + stream->index];
    else if (stream->index >= MS_LIBC_MREMAP)
        growth = survey->growth[MS_BUCKET_MAPPED];
    else
        for (unsigned bucket = MS_BUCKET_FIRST_BIN; bucket < MS_BUCKET_MAPPED; bucket++)
            growth += survey->growth[bucket];
    return growth < MS_GROWTH_MIN ? 0 : sqrt((double)growth);
}

static double liveliness_of(const struct ms_stream *stream)
{
    if (stream->kind == MS_STREAM_RECYCLED)
        return MS_MAX(MS_MIN(2 * stream->yield, 1), SILENCE_DISCOUNT);
    /* A list that grows calls mremap less and less often. */
    bool is_rare = stream->kind == MS_STREAM_LIBC && stream->index == MS_LIBC_MREMAP;
    return stream->rate > 0 || !stream->seconds ? 1 : is_rare ? RARITY_DISCOUNT : SILENCE_DISCOUNT;
}

/* Gives them their shares of @chance. */
static void review_allocators(struct ms_streams *streams, const struct ms_survey *survey,
                              double chance)
{
    double fairness[MS_ALLOCATOR_STREAM_COUNT] = {0};
    double all_interest = 0;
    double all_fairness = 0;
    for (size_t i = 0; i < MS_ALLOCATOR_STREAM_COUNT; i++) {
        struct ms_stream *stream = &streams->all[i];
        stream->breakpoint = breakpoint_of(stream, survey);
        double liveliness = stream->breakpoint.address ? liveliness_of(stream) : 0;
        stream->interest = interest_in(stream, survey) * liveliness;
        if (stream == ms_streams_lookout(streams))
            continue;
        all_interest += stream->interest;
        /* There are few of libc's functions to many size classes. */
        if (stream->kind != MS_STREAM_RECYCLED)
            all_fairness += fairness[i] = liveliness * (stream->kind == MS_STREAM_LIBC ? 2 : 1);
    }
    double for_all = all_interest ? SHARE_FOR_ALL : 1;
    for (size_t i = 0; i < MS_ALLOCATOR_STREAM_COUNT; i++) {
        struct ms_stream *stream = &streams->all[i];
        bool is_preferred = stream->interest && stream != ms_streams_lookout(streams);
        stream->chance =
            chance * ((fairness[i] ? for_all * fairness[i] / all_fairness : 0) +
                      (is_preferred ? (1 - for_all) * stream->interest / all_interest : 0));
    }
}

/* Gates are of use only for a stream that grows, and whose calls cannot all be taken. */
static bool needs_gate(const struct ms_streams *streams, const struct ms_stream *stream)
{
    return stream->interest && (stream->is_crowded || stream->was_crowded ||
                                stream->rate * streams->utilization > RATE_WITHOUT_GATES);
}

/* Returns the chance that they take. */
static double review_gates(struct ms_streams *streams)
{
    struct ms_stream *pins = ms_streams_pins(streams);
    bool wants_scouts = false;
    bool has_catches = false;
    double all = 0;
    for (size_t i = 0; i < MS_ALLOCATOR_STREAM_COUNT; i++)
        wants_scouts |= needs_gate(streams, &streams->all[i]);
    for (struct ms_stream *pin = pins; pin < pins + MS_PIN_COUNT; pin++) {
        bool is_useful = pin->lead.instruction && needs_gate(streams, pin->lead.stream);
        pin->breakpoint = (struct ms_breakpoint){MS_ON_BYTE_ACCESS, pin->lead.instruction};
        all += pin->chance = !is_useful                   ? 0
                             : pin->catches < PIN_CATCHES ? NEW_PIN_CHANCE
                                                          : PIN_CHANCE;
        has_catches |= is_useful && pin->catches;
    }
    for (struct ms_stream *pin = pins; all > PINS_CHANCE_MAX && pin < pins + MS_PIN_COUNT; pin++)
        pin->chance *= PINS_CHANCE_MAX / all;
    scout_of(streams)->chance = !wants_scouts ? 0 : has_catches ? LATER_SCOUT_CHANCE : SCOUT_CHANCE;
    return MS_MIN(all, PINS_CHANCE_MAX) + scout_of(streams)->chance;
}

void ms_streams_review(struct ms_streams *streams, const struct ms_survey *survey)
{
    review_allocators(streams, survey, 1 - review_gates(streams));
    streams->crowded_chance = 0;
    for (size_t i = 0; i < MS_STREAM_COUNT; i++)
        streams->crowded_chance += streams->all[i].is_crowded ? streams->all[i].chance : 0;
}

struct ms_stream *ms_streams_draw(struct ms_streams *streams, double lot)
{
    for (size_t i = 0; i < MS_STREAM_COUNT; i++) {
        if ((lot -= streams->all[i].chance) < 0)
            return &streams->all[i];
    }
    return NULL;
}

struct ms_stream *ms_streams_draw_growing(struct ms_streams *streams, double lot)
{
    double all = 0;
    for (size_t i = 0; i < MS_ALLOCATOR_STREAM_COUNT; i++)
        all += needs_gate(streams, &streams->all[i]) ? streams->all[i].interest : 0;
    lot *= all;
    for (size_t i = 0; i < MS_ALLOCATOR_STREAM_COUNT; i++) {
        if (needs_gate(streams, &streams->all[i]) && (lot -= streams->all[i].interest) < 0)
            return &streams->all[i];
    }
    return NULL;
}

struct ms_stream *ms_streams_lookout(struct ms_streams *streams)
{
    struct ms_stream *stream = libc_stream(streams, MS_LIBC_MMAP);
    return stream->breakpoint.address && !stream->is_crowded ? stream : NULL;
}

void ms_stream_note_hits(struct ms_streams *streams, struct ms_stream *stream, uint64_t hits,
                         uint64_t time)
{
    double seconds = ms_seconds(time);
    double fading = exp(-seconds / (SECONDS_REMEMBERED * streams->utilization));
    if (stream->is_crowded || !time)
        return;
    stream->hits = stream->hits * fading + (double)hits;
    stream->seconds = stream->seconds * fading + seconds;
    stream->rate = stream->hits / stream->seconds;
    if (stream->hits < HITS_TO_JUDGE || (stream->rate * streams->utilization < CROWDED_RATE &&
                                         (stream->was_crowded || stream->rate < HASTY_RATE)))
        return;
    stream->is_crowded = stream->was_crowded = true;
    stream->windows = 0;
    streams->crowded_chance += stream->chance;
}

void ms_stream_note_window(struct ms_streams *streams, struct ms_stream *stream, double rate,
                           bool caught)
{
    stream->rate += (rate - stream->rate) * WINDOW_SMOOTHING;
    stream->yield += (caught - stream->yield) * WINDOW_SMOOTHING;
    if (stream->kind == MS_STREAM_RECYCLED || stream->kind == MS_STREAM_SCOUT ||
        ++stream->windows < WINDOWS_TO_JUDGE || stream->rate * streams->utilization >= SPARSE_RATE)
        return;
    /* One burst must not outweigh all that the windows have shown. */
    stream->is_crowded = false;
    stream->seconds = SECONDS_REMEMBERED * streams->utilization / 10;
    stream->hits = stream->rate * stream->seconds;
}
