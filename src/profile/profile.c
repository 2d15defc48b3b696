#include "memspy/profile/profile.h"

#include <signal.h>
#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"

void ms_profile_free(struct ms_profile *profile)
{
    ms_strings_free(&profile->strings);
    ms_vec_free(&profile->frames);
    ms_stack_tree_free(&profile->stacks);
    ms_vec_free(&profile->processes);
    ms_vec_free(&profile->threads);
    ms_vec_free(&profile->renamed_threads);
    ms_tallies_free(&profile->tallies);
    ms_timeline_free(&profile->timeline);
    ms_alloc_table_free(&profile->alloc_table);
    ms_size_table_free(&profile->size_table);
    ms_page_table_free(&profile->page_table);
    ms_pause_table_free(&profile->pause_table);
    ms_map_free(&profile->frames_by_hash);
    ms_map_free(&profile->processes_by_serial);
    ms_map_free(&profile->threads_by_serial);
}

static bool same_frame(const struct ms_frame *a, const struct ms_frame *b)
{
    return a->kind == b->kind && a->inlined == b->inlined && a->guessed == b->guessed &&
           a->line == b->line && a->function == b->function && a->file == b->file &&
           a->module == b->module;
}

uint32_t ms_profile_frame(struct ms_profile *profile, struct ms_frame frame)
{
    frame.function = ms_intern(&profile->strings, frame.function);
    frame.file = ms_intern(&profile->strings, frame.file);
    frame.module = ms_intern(&profile->strings, frame.module);

    /* Frames that share a hash take consecutive keys. */
    uint64_t key = ms_hash_pair(ms_hash_pair((uintptr_t)frame.function, (uintptr_t)frame.file),
                                ms_hash_pair((uintptr_t)frame.module, (uint64_t)frame.line));
    for (const struct ms_map_entry *entry; (entry = ms_map_find(&profile->frames_by_hash, key));
         key++) {
        if (same_frame(&profile->frames.items[entry->number], &frame))
            return (uint32_t)entry->number;
    }
    ms_map_put(&profile->frames_by_hash, key)->number = profile->frames.count;
    frame.source = ms_intern(&profile->strings, frame.source);
    ms_vec_push(&profile->frames, frame);
    return (uint32_t)profile->frames.count - 1;
}

uint32_t ms_profile_process(struct ms_profile *profile, struct ms_profiled_process process)
{
    struct ms_map_entry *entry = ms_map_put(&profile->processes_by_serial, process.serial);
    if (!entry->number) {
        process.command = ms_intern(&profile->strings, process.command);
        process.python_version = ms_intern(&profile->strings, process.python_version);
        ms_vec_push(&profile->processes, process);
        entry->number = profile->processes.count;
    }
    return (uint32_t)entry->number - 1;
}

uint32_t ms_profile_thread(struct ms_profile *profile, struct ms_thread thread)
{
    thread.name = ms_intern(&profile->strings, thread.name);
    thread.kernel_name = ms_intern(&profile->strings, thread.kernel_name);
    struct ms_map_entry *entry = ms_map_put(&profile->threads_by_serial, thread.serial);
    if (!entry->number) {
        ms_vec_push(&profile->threads, thread);
        entry->number = profile->threads.count;
    }
    uint32_t index = (uint32_t)entry->number - 1;
    if (thread.name && thread.name != profile->threads.items[index].name) {
        profile->threads.items[index].name = thread.name;
        ms_vec_push(&profile->renamed_threads, index);
    }
    return index;
}

void ms_profile_add_page_change(struct ms_profile *profile, const struct ms_page_change *change)
{
    ms_page_table_add(&profile->page_table, &profile->size_table,
                      profile->threads.items[change->thread].process, change);
}

uint32_t ms_profile_unknown_stack(struct ms_profile *profile)
{
    struct ms_frame mark = {.kind = MS_FRAME_TRUNCATED, .function = "[no Python frame]"};
    return ms_stack_push(&profile->stacks, MS_EMPTY_STACK, ms_profile_frame(profile, mark));
}

bool ms_is_gc_frame(const struct ms_frame *frame)
{
    return frame->kind == MS_FRAME_TRUNCATED && strcmp(frame->function, MS_GC_FRAME_NAME) == 0;
}

uint64_t ms_sample_count(const struct ms_recording *recording, uint64_t weight)
{
    uint64_t period = recording->period;
    return MS_MAX((weight + period / 2) / period, weight > 0);
}

uint64_t ms_mean_period(const struct ms_recording *recording)
{
    uint64_t slots = recording->stats.ticks + recording->stats.missed_ticks;
    uint64_t mean = slots ? recording->stats.time / slots : 0;
    /* Ignore a small excess: the statistics for a part of a recording are rounded. */
    return mean > recording->period + recording->period / 10 ? mean : recording->period;
}

uint64_t ms_observed_time(const struct ms_recording *recording)
{
    const struct ms_stats *stats = &recording->stats;
    double slots = (double)stats->ticks + (double)stats->missed_ticks;
    double observed =
        (double)stats->ticks + (double)MS_MIN(stats->merged_ticks, stats->missed_ticks);
    return stats->ticks ? ms_scale(stats->time, observed / slots) : 0;
}

const char *ms_mode_name(enum ms_mode mode)
{
    static const char *const names[] = {
        [MS_MODE_CPU] = "cpu", [MS_MODE_WALL] = "wall", [MS_MODE_GIL] = "gil"};
    return names[mode];
}

bool ms_end_is_death(const struct ms_profile *profile, const struct ms_end *end)
{
    if (end->facts.cause != MS_END_SIGNAL || end->facts.code != SIGTERM)
        return ms_end_is_unclean(end);
    ms_vec_each(process, &profile->processes) {
        if (process->pid == profile->processes.items[end->process].parent)
            return false;
    }
    return true;
}
