#include "memspy/profile/excerpt.h"

#include "memspy/base/alloc.h"

static uint32_t copy_frame(void *context, uint32_t frame)
{
    struct ms_excerpt *excerpt = context;
    struct ms_frame copy = excerpt->source->frames.items[frame];
    copy.source = NULL;
    return ms_profile_frame(&excerpt->profile, copy);
}

struct ms_excerpt *ms_excerpt_create(const struct ms_profile *source, uint64_t start, uint64_t end,
                                     bool of_memory)
{
    const struct ms_recording *recording = &source->recording;
    struct ms_excerpt *excerpt = ms_alloc(sizeof(*excerpt));
    excerpt->profile.recording = (struct ms_recording){.start = start,
                                                       .end = end,
                                                       .period = recording->period,
                                                       .mode = recording->mode,
                                                       .native = recording->native,
                                                       .memory = of_memory};
    excerpt->source = source;
    ms_excerpt_forget_source(excerpt);
    if (source->processes.count)
        ms_profile_process(&excerpt->profile, source->processes.items[0]);
    return excerpt;
}

void ms_excerpt_destroy(struct ms_excerpt *excerpt)
{
    if (!excerpt)
        return;
    ms_stack_mapping_free(&excerpt->stacks);
    ms_profile_free(&excerpt->profile);
    free(excerpt);
}

void ms_excerpt_forget_source(struct ms_excerpt *excerpt)
{
    ms_stack_mapping_free(&excerpt->stacks);
    excerpt->stacks = (struct ms_stack_mapping){&excerpt->source->stacks, &excerpt->profile.stacks,
                                                copy_frame, excerpt};
}

static uint32_t copy_process(struct ms_excerpt *excerpt, uint32_t process)
{
    return ms_profile_process(&excerpt->profile, excerpt->source->processes.items[process]);
}

static uint32_t copy_thread(struct ms_excerpt *excerpt, uint32_t thread)
{
    struct ms_thread copy = excerpt->source->threads.items[thread];
    copy.process = copy_process(excerpt, copy.process);
    uint32_t index = ms_profile_thread(&excerpt->profile, copy);
    excerpt->profile.renamed_threads.count = 0;
    return index;
}

static uint64_t overlap(const struct ms_excerpt *excerpt, uint64_t from, uint64_t to)
{
    from = MS_MAX(from, excerpt->profile.recording.start);
    to = MS_MIN(to, excerpt->profile.recording.end);
    return to - MS_MIN(from, to);
}

/* One tick counts whole where it falls. A long sleep is divided. */
void ms_excerpt_add_sample(struct ms_excerpt *excerpt, struct ms_timed_sample sample)
{
    const struct ms_recording *recording = &excerpt->profile.recording;
    uint64_t weight = sample.weight > recording->period
                          ? overlap(excerpt, sample.date, sample.date + sample.weight)
                          : overlap(excerpt, sample.date, sample.date + 1) * sample.weight;
    if (weight && !recording->memory)
        ms_tallies_add(&excerpt->profile.tallies,
                       (struct ms_tally){copy_thread(excerpt, sample.thread),
                                         ms_stack_map(&excerpt->stacks, sample.stack), weight});
}

void ms_excerpt_add_block(struct ms_excerpt *excerpt, struct ms_block_event event)
{
    struct ms_profile *profile = &excerpt->profile;
    if (!profile->recording.memory)
        return;
    event.thread = copy_thread(excerpt, event.thread);
    event.stack = ms_stack_map(&excerpt->stacks, event.stack);
    ms_ledger_add_block(&profile->ledger, profile->threads.items[event.thread].process, &event,
                        profile->recording.start);
}

void ms_excerpt_add_balance(struct ms_excerpt *excerpt, struct ms_balance balance)
{
    if (!excerpt->profile.recording.memory)
        return;
    balance.process = copy_process(excerpt, balance.process);
    balance.repeated_file = balance.other_malloc = NULL;
    ms_ledger_add_balance(&excerpt->profile.ledger, &balance);
}

void ms_excerpt_add_time(struct ms_excerpt *excerpt, uint64_t from, uint64_t to)
{
    excerpt->profile.recording.stats.time += overlap(excerpt, from, to);
}
