#include <inttypes.h>

#include "memspy/base/alloc.h"
#include "memspy/report/label.h"
#include "memspy/report/report.h"

/* Frames that differ only in what a label leaves out must share a line, so stacks are made anew. */
struct folding {
    struct ms_strings strings;
    MS_VEC(const char *) labels;
    struct ms_map by_label;
    struct ms_stack_tree stacks;
};

/* Frees @text. */
static uint32_t label_id(struct folding *folding, char *text)
{
    ms_autofree char *owned = text;
    const char *label = ms_intern(&folding->strings, owned);
    struct ms_map_entry *entry = ms_map_put(&folding->by_label, (uintptr_t)label);
    if (!entry->number) {
        ms_vec_push(&folding->labels, label);
        entry->number = folding->labels.count;
    }
    return (uint32_t)entry->number - 1;
}

/* The weight of each stack of @folding. The caller frees the result. */
static uint64_t *fold(struct folding *folding, const struct ms_profile *profile)
{
    ms_autofree uint32_t *frame_labels = ms_alloc(profile->frames.count * sizeof(*frame_labels));
    for (size_t i = 0; i < profile->frames.count; i++)
        frame_labels[i] = label_id(folding, ms_frame_label(&profile->frames.items[i]));

    ms_autofree uint32_t *stacks = ms_alloc(profile->tallies.count * sizeof(*stacks));
    ms_frame_ids frames = {0};
    for (size_t i = 0; i < profile->tallies.count; i++) {
        const struct ms_tally *tally = &profile->tallies.items[i];
        if (tally->thread != MS_ANY_THREAD)
            stacks[i] = ms_stack_push(
                &folding->stacks, MS_EMPTY_STACK,
                label_id(folding, ms_thread_text(&profile->threads.items[tally->thread])));
        ms_stack_frames(&profile->stacks, tally->stack, &frames);
        ms_vec_each(frame, &frames)
            stacks[i] = ms_stack_push(&folding->stacks, stacks[i], frame_labels[*frame]);
    }
    ms_vec_free(&frames);

    uint64_t *weights = ms_alloc(folding->stacks.nodes.count * sizeof(*weights));
    for (size_t i = 0; i < profile->tallies.count; i++)
        weights[stacks[i]] += profile->tallies.items[i].weight;
    return weights;
}

void ms_write_collapsed(FILE *out, const struct ms_report *report)
{
    struct folding folding = {0};
    ms_autofree uint64_t *weights = fold(&folding, report->profile);
    ms_frame_ids labels = {0};
    for (uint32_t stack = 0; stack < folding.stacks.nodes.count && !ferror(out); stack++) {
        if (!weights[stack])
            continue;
        ms_stack_frames(&folding.stacks, stack, &labels);
        ms_vec_each(label, &labels)
            fprintf(out, "%s%s", label == labels.items ? "" : ";", folding.labels.items[*label]);
        fprintf(out, " %" PRIu64 "\n", ms_profile_samples(report->profile, weights[stack]));
    }
    ms_vec_free(&labels);
    ms_strings_free(&folding.strings);
    ms_vec_free(&folding.labels);
    ms_map_free(&folding.by_label);
    ms_stack_tree_free(&folding.stacks);
}
