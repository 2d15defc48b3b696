#include "memspy/profile/interval_profile.h"

#include "memspy/base/alloc.h"

static uint32_t copy_frame(void *context, uint32_t frame)
{
    struct ms_interval_profile *interval = context;
    struct ms_frame copy = interval->source->frames.items[frame];
    copy.source = NULL;
    return ms_profile_frame(&interval->profile, copy);
}

struct ms_interval_profile *ms_interval_profile_create(const struct ms_profile *source,
                                                       uint64_t start, uint64_t end, bool of_memory)
{
    const struct ms_recording *recording = &source->recording;
    struct ms_interval_profile *interval = ms_alloc(sizeof(*interval));
    interval->profile.recording = (struct ms_recording){.start = start,
                                                        .end = end,
                                                        .period = recording->period,
                                                        .mode = recording->mode,
                                                        .native = recording->native,
                                                        .memory = of_memory};
    interval->source = source;
    ms_interval_profile_forget_source(interval);
    if (source->processes.count)
        ms_profile_process(&interval->profile, source->processes.items[0]);
    return interval;
}

void ms_interval_profile_destroy(struct ms_interval_profile *interval)
{
    if (!interval)
        return;
    ms_stack_mapping_free(&interval->stacks);
    ms_profile_free(&interval->profile);
    free(interval);
}

void ms_interval_profile_forget_source(struct ms_interval_profile *interval)
{
    ms_stack_mapping_free(&interval->stacks);
    interval->stacks = (struct ms_stack_mapping){.from = &interval->source->stacks,
                                                 .into = &interval->profile.stacks,
                                                 .map_frame = copy_frame,
                                                 .context = interval};
}

static uint32_t copy_process(struct ms_interval_profile *interval, uint32_t process)
{
    return ms_profile_process(&interval->profile, interval->source->processes.items[process]);
}

static uint32_t copy_thread(struct ms_interval_profile *interval, uint32_t thread)
{
    struct ms_thread copy = interval->source->threads.items[thread];
    copy.process = copy_process(interval, copy.process);
    uint32_t index = ms_profile_thread(&interval->profile, copy);
    interval->profile.renamed_threads.count = 0;
    return index;
}

static uint64_t overlap(const struct ms_interval_profile *interval, uint64_t from, uint64_t to)
{
    from = MS_MAX(from, interval->profile.recording.start);
    to = MS_MIN(to, interval->profile.recording.end);
    return to - MS_MIN(from, to);
}

/* A single tick counts in full where it falls. A long sleep is divided among intervals. */
void ms_interval_profile_add_sample(struct ms_interval_profile *interval,
                                    struct ms_timed_sample sample)
{
    const struct ms_recording *recording = &interval->profile.recording;
    uint64_t length = sample.weight > recording->period ? sample.weight : 1;
    uint64_t weight =
        ms_scale(ms_weight_in(recording->mode, &sample),
                 (double)overlap(interval, sample.date, sample.date + length) / (double)length);
    if (weight && !recording->memory)
        ms_tallies_add(&interval->profile.tallies,
                       (struct ms_tally){.thread = copy_thread(interval, sample.thread),
                                         .stack = ms_stack_map(&interval->stacks, sample.stack),
                                         .weight = weight});
}

void ms_interval_profile_add_block(struct ms_interval_profile *interval,
                                   struct ms_block_event event)
{
    struct ms_profile *profile = &interval->profile;
    if (!profile->recording.memory)
        return;
    event.thread = copy_thread(interval, event.thread);
    event.stack = ms_stack_map(&interval->stacks, event.stack);
    ms_alloc_table_add_block(&profile->alloc_table, profile->threads.items[event.thread].process,
                             &event, profile->recording.start);
}

void ms_interval_profile_add_level_reading(struct ms_interval_profile *interval,
                                           struct ms_level_reading level_reading)
{
    if (!interval->profile.recording.memory)
        return;
    level_reading.process = copy_process(interval, level_reading.process);
    level_reading.repeated_file = level_reading.other_malloc = NULL;
    ms_alloc_table_add_level_reading(&interval->profile.alloc_table, &level_reading);
}

void ms_interval_profile_add_size(struct ms_interval_profile *interval,
                                  struct ms_resident_size size)
{
    if (!interval->profile.recording.memory)
        return;
    size.process = copy_process(interval, size.process);
    ms_size_table_add(&interval->profile.size_table, size);
}

void ms_interval_profile_add_page_change(struct ms_interval_profile *interval,
                                         struct ms_page_change change)
{
    if (!interval->profile.recording.memory || change.since < interval->profile.recording.start)
        return;
    change.thread = copy_thread(interval, change.thread);
    change.stack = ms_stack_map(&interval->stacks, change.stack);
    ms_profile_add_page_change(&interval->profile, &change);
}

void ms_interval_profile_add_time(struct ms_interval_profile *interval, uint64_t from, uint64_t to)
{
    interval->profile.recording.stats.time += overlap(interval, from, to);
}
