#include "memspy/report/tracks.h"

#include "memspy/analysis/call_tree.h"
#include "memspy/base/alloc.h"

static int heaviest_first(const void *left, const void *right)
{
    const struct ms_track *a = left;
    const struct ms_track *b = right;
    return MS_COMPARE(b->weight, a->weight) ?: MS_COMPARE(a->thread, b->thread);
}

static void add_sample(struct ms_tracks *tracks, struct ms_stack_mapping *stacks,
                       struct ms_timed_sample sample)
{
    struct ms_track *track = &tracks->list.items[sample.thread];
    track->thread = sample.thread;
    track->weight += sample.weight;
    sample.stack = ms_stack_map(stacks, sample.stack);
    if (sample.weight)
        ms_vec_push(&track->samples, sample);
}

/* The peak has no times, so its stacks are laid side by side, with a nanosecond for each byte. */
static void add_peak(struct ms_tracks *tracks, struct ms_stack_mapping *stacks,
                     const struct ms_report *report)
{
    ms_timed_samples samples = {0};
    /* A stack's number is near those of the stacks that share its callers. It sorts as the date. */
    ms_vec_each(tally, ms_report_tallies(report))
        ms_vec_push(&samples, (struct ms_timed_sample){.date = tally->stack,
                                                       .weight = tally->weight,
                                                       .stack = tally->stack,
                                                       .thread = tally->thread});
    ms_vec_sort(&samples, ms_compare_keys);
    ms_vec_each(sample, &samples) {
        sample->date = report->profile->recording.start + tracks->list.items[sample->thread].weight;
        add_sample(tracks, stacks, *sample);
    }
    ms_vec_free(&samples);
}

struct ms_tracks ms_tracks_build(const struct ms_report *report)
{
    const struct ms_profile *profile = report->profile;
    struct ms_tracks tracks = {0};
    ms_autofree uint32_t *functions = ms_number_functions(profile, &tracks.functions);
    struct ms_stack_mapping stacks = {.from = &profile->stacks,
                                      .into = &tracks.stacks,
                                      .map_frame = ms_frame_by_table,
                                      .context = functions};
    ms_vec_lengthen(&tracks.list, profile->threads.count);
    if (report->view == MS_VIEW_TIME) {
        ms_vec_each(each, &profile->timeline.samples) {
            struct ms_timed_sample sample = *each;
            sample.weight = ms_weight_in(profile->recording.mode, each);
            add_sample(&tracks, &stacks, sample);
        }
    } else if (report->view == MS_VIEW_PEAK) {
        add_peak(&tracks, &stacks, report);
    } else {
        ms_vec_each(slice, &report->estimate->slices)
            add_sample(&tracks, &stacks,
                       (struct ms_timed_sample){
                           .date = slice->date,
                           .weight = report->view == MS_VIEW_HELD ? slice->held : slice->allocated,
                           .stack = slice->stack,
                           .thread = slice->thread,
                           .state = 0});
    }
    ms_stack_mapping_free(&stacks);
    ms_vec_sort(&tracks.list, heaviest_first);
    while (tracks.list.count && !ms_vec_last(&tracks.list)->weight)
        tracks.list.count--;
    return tracks;
}

void ms_tracks_free(struct ms_tracks *tracks)
{
    ms_vec_each(track, &tracks->list)
        ms_vec_free(&track->samples);
    ms_vec_free(&tracks->list);
    ms_stack_tree_free(&tracks->stacks);
    ms_vec_free(&tracks->functions);
}
