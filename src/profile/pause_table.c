#include "memspy/profile/pause_table.h"

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"

/* Anything shorter is ordinary work, and at the default rate its length would be mostly error. */
#define PAUSE_MIN (50 * MS_MILLISECOND)

/* A thread that waits for the GIL wakes often, and shows no sign of that for up to so many ticks.
 */
#define GIL_WAIT_TICKS 3

/* The states that continue each kind, that it needs, and that put the time down to another cause.
 */
static const struct {
    unsigned continues;
    unsigned needs;
    unsigned excuses;
} kinds[MS_PAUSE_KIND_COUNT] = {
    [MS_PAUSE_LOOP] = {.continues = MS_STATE_SAME_CALLBACK,
                       .excuses = MS_STATE_AWAITS_CPU | MS_STATE_WANTS_GIL | MS_STATE_IN_GC},
    [MS_PAUSE_GC] = {.continues = MS_STATE_SAME_COLLECTION, .excuses = MS_STATE_AWAITS_CPU},
    [MS_PAUSE_GIL] = {.continues = MS_STATE_SAME_GIL_HOLD,
                      .needs = MS_STATE_GIL_AWAITED,
                      .excuses = MS_STATE_AWAITS_CPU | MS_STATE_IN_GC},
};

static bool continues_any(unsigned state)
{
    return state & (MS_STATE_SAME_CALLBACK | MS_STATE_SAME_COLLECTION | MS_STATE_SAME_GIL_HOLD);
}

/* The sample that began a pause has no mark, and adds one period. */
static struct ms_pause *begin(enum ms_pause_kind kind, const struct ms_timed_sample *sample,
                              uint64_t period)
{
    struct ms_pause *pause = ms_alloc(sizeof(*pause));
    int generation = (int)((sample->state & MS_STATE_GENERATION) >> MS_STATE_GENERATION_SHIFT) - 1;
    *pause = (struct ms_pause){.kind = kind,
                               .thread = sample->thread,
                               .start = sample->date - MS_MIN(sample->date, period),
                               .length = period,
                               .generation = kind == MS_PAUSE_GC ? generation : -1};
    return pause;
}

/* Two samples prove only the time between them, so the one that began it does not count here. */
static bool is_long(const struct ms_pause *pause)
{
    return pause->own_time >= PAUSE_MIN * 4 / 5;
}

/* Returns the sample's state, with any wait for the GIL that it hides. */
static unsigned state_in(struct ms_pause *pause, const struct ms_timed_sample *sample,
                         uint64_t period)
{
    bool still_waits = pause->gil_wait_ticks && !(sample->state & MS_STATE_HAS_GIL) &&
                       sample->weight <= GIL_WAIT_TICKS * period;
    pause->gil_wait_ticks = sample->state & MS_STATE_WANTS_GIL ? GIL_WAIT_TICKS
                            : still_waits                      ? pause->gil_wait_ticks - 1
                                                               : 0;
    return sample->state | (still_waits ? MS_STATE_WANTS_GIL : 0);
}

/* A runnable thread that got only a little of a tick is not to blame for the rest of it. */
static uint64_t own_time_in(const struct ms_timed_sample *sample)
{
    bool is_starved = sample->state & MS_STATE_ACTIVE && sample->cpu_time * 2 < sample->weight;
    return is_starved ? sample->cpu_time : sample->weight;
}

static void extend(struct ms_pause_table *table, struct ms_pause *pause,
                   const struct ms_timed_sample *sample, uint64_t period)
{
    unsigned needs = kinds[pause->kind].needs;
    size_t listed = is_long(pause) ? pause->stacks.count : 0;
    /* Weights are more exact than dates, which are random within a period, unless some are lost. */
    uint64_t end = sample->date + sample->weight;
    pause->length =
        MS_MAX(pause->length + sample->weight, end - MS_MIN(end, pause->start + period));
    ms_tallies_add(&pause->stacks, (struct ms_tally){.thread = sample->thread,
                                                     .stack = sample->stack,
                                                     .weight = sample->weight});
    if ((state_in(pause, sample, period) & (needs | kinds[pause->kind].excuses)) == needs)
        pause->own_time += own_time_in(sample);
    if (!is_long(pause))
        return;
    if (!listed)
        ms_vec_push(&table->pauses, pause);
    table->stack_count += pause->stacks.count - listed;
}

static void destroy(struct ms_pause *pause)
{
    ms_tallies_free(&pause->stacks);
    free(pause);
}

static void close_pause(struct ms_pause **open)
{
    if (*open && !is_long(*open))
        destroy(*open);
    *open = NULL;
}

void ms_pause_table_add(struct ms_pause_table *table, const struct ms_timed_sample *sample,
                        uint64_t period)
{
    if (!sample->weight || (sample->thread >= table->open.count && !continues_any(sample->state)))
        return;
    ms_vec_lengthen(&table->open, (size_t)sample->thread + 1);
    for (enum ms_pause_kind kind = 0; kind < MS_PAUSE_KIND_COUNT; kind++) {
        struct ms_pause **open = &table->open.items[sample->thread].of[kind];
        if (!(sample->state & kinds[kind].continues)) {
            close_pause(open);
            continue;
        }
        *open = *open ?: begin(kind, sample, period);
        extend(table, *open, sample, period);
    }
}

void ms_pause_table_free(struct ms_pause_table *table)
{
    ms_vec_each(open, &table->open) {
        for (size_t kind = 0; kind < MS_PAUSE_KIND_COUNT; kind++)
            close_pause(&open->of[kind]);
    }
    ms_vec_each(pause, &table->pauses)
        destroy(*pause);
    ms_vec_free(&table->open);
    ms_vec_free(&table->pauses);
    *table = (struct ms_pause_table){0};
}
