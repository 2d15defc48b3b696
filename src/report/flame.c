#include "memspy/report/flame.h"

#include "memspy/base/alloc.h"

/* Adds a label and returns its index. Frees @text. */
static uint32_t add_label(struct ms_flame *flame, char *text, const struct ms_frame *frame)
{
    ms_vec_push(&flame->labels, (struct ms_flame_label){ms_intern(&flame->strings, text), frame});
    free(text);
    return (uint32_t)flame->labels.count - 1;
}

/* Like add_label, but reuses a label that has the same text. */
static uint32_t find_label(struct ms_flame *flame, char *text, const struct ms_frame *frame)
{
    struct ms_map_entry *entry =
        ms_map_put(&flame->by_text, (uintptr_t)ms_intern(&flame->strings, text));
    if (entry->number)
        free(text);
    else
        entry->number = add_label(flame, text, frame) + 1;
    return (uint32_t)entry->number - 1;
}

static uint32_t *label_frames(struct ms_flame *flame, const struct ms_profile *profile,
                              enum ms_grouping grouping)
{
    uint32_t *labels = ms_group_frames(profile, grouping);
    for (uint32_t i = 0; i < profile->frames.count; i++) {
        const struct ms_frame *frame = &profile->frames.items[i];
        if (labels[i] != i)
            labels[i] = labels[labels[i]];
        else if (grouping == MS_BY_LINE)
            labels[i] = find_label(flame, ms_frame_label(frame), frame);
        else
            labels[i] = add_label(flame, ms_short_label(frame, false), frame);
    }
    return labels;
}

static uint32_t *label_threads(struct ms_flame *flame, const struct ms_profile *profile,
                               enum ms_grouping grouping)
{
    uint32_t *labels = ms_alloc(profile->threads.count * sizeof(*labels));
    for (size_t i = 0; i < profile->threads.count; i++) {
        const struct ms_thread *thread = &profile->threads.items[i];
        labels[i] = find_label(flame,
                               grouping == MS_BY_THREAD
                                   ? ms_thread_text(thread)
                                   : ms_process_text(&profile->processes.items[thread->process]),
                               NULL);
    }
    return labels;
}

struct ms_flame ms_flame_build(const struct ms_report *report, enum ms_grouping grouping)
{
    const struct ms_profile *profile = report->profile;
    struct ms_flame flame = {0};
    ms_autofree uint32_t *frames = label_frames(&flame, profile, grouping);
    ms_autofree uint32_t *threads =
        report->by_thread ? label_threads(&flame, profile, MS_BY_THREAD) : NULL;
    ms_autofree uint32_t *processes =
        report->by_process ? label_threads(&flame, profile, MS_BY_PROCESS) : NULL;
    flame.tree = ms_call_tree_build((struct ms_call_query){
        .profile = profile,
        .tallies = ms_report_tallies(report),
        .base = report->baseline ? &report->baseline->tallies : NULL,
        .groups = frames,
        .process_groups = processes,
        .thread_groups = threads,
    });
    return flame;
}

void ms_flame_free(struct ms_flame *flame)
{
    ms_call_tree_free(&flame->tree);
    ms_vec_free(&flame->labels);
    ms_strings_free(&flame->strings);
    ms_map_free(&flame->by_text);
}
