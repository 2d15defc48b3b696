#include "memspy/heap/pause_plan.h"

#include "memspy/base/clock.h"

/* In ns for each byte: no copy is expected to be slower, so one that fits at this needs no trial.
 */
#define SLOWEST_COPY 4
#define TRIAL_SIZE ((uint64_t)64 << 20)
/* The share of the longest pause to plan for. The rest is for a copy that is slower than its trial.
 */
#define PLANNED_SHARE 0.75
/* Fewer bytes in a row are not postponed, since each gap costs time too. */
#define POSTPONED_SIZE_MIN ((uint64_t)32 << 10)

static bool has_pointer(const struct ms_maps *maps, const uint64_t *words)
{
    for (size_t i = 0; i < MS_PAGE_WORDS; i++) {
        const struct ms_mapping *mapping = ms_may_be_address(words[i]) &&
                                                   words[i] >= maps->mappings.items[0].start &&
                                                   words[i] % sizeof(uint64_t) == 0
                                               ? ms_maps_find(maps, words[i])
                                               : NULL;
        if (mapping && mapping->writable)
            return true;
    }
    return false;
}

static uint64_t postpone(struct ms_copy *copy, struct ms_range range)
{
    if (range.end - range.start < POSTPONED_SIZE_MIN)
        return 0;
    ms_vec_push(&copy->postponed, range);
    return range.end - range.start;
}

/* Returns the bytes that it has postponed. @copy must be full. */
static uint64_t postpone_plain_data(struct ms_copy *copy)
{
    const uint64_t *words = copy->words + MS_PAGE_WORDS;
    uint64_t size = 0;
    ms_vec_each(run, &copy->runs) {
        uint64_t start = run->start;
        for (uint64_t page = start; page < run->end; page += MS_PAGE_SIZE, words += MS_PAGE_WORDS) {
            if (!has_pointer(&copy->maps, words))
                continue;
            size += postpone(copy, (struct ms_range){start, page});
            start = page + MS_PAGE_SIZE;
        }
        size += postpone(copy, (struct ms_range){start, run->end});
    }
    return size;
}

bool ms_pause_plan_fits(struct ms_copy *copy, struct ms_process *process,
                        const struct ms_take_options *options, uint64_t plan_time)
{
    double size = (double)ms_copy_size(copy);
    double time = PLANNED_SHARE * (double)options->pause_max - (double)plan_time;
    if (time <= 0 || size * SLOWEST_COPY <= time)
        return time > 0;
    uint64_t start = ms_now();
    double rate; /* in ns for each byte */
    bool goes_on;
    do {
        goes_on = ms_copy_fill(copy, process);
        rate = (double)(ms_now() - start) / (double)copy->filled;
        if ((copy->filled >= TRIAL_SIZE || !goes_on) && size * rate <= time)
            return true;
    } while (goes_on && !options->should_quit());
    return !goes_on && (size - (double)postpone_plain_data(copy)) * rate <= time;
}
