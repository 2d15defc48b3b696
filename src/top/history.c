#include "memspy/top/history.h"

#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/report/table.h"

/* Seconds of gauges to keep. The meters show one in each column. */
#define MOMENTS_MAX 512
/* Past this many tallies, samples since the start are not kept apart by thread, to save memory. */
#define TALLIES_MAX 1000000

void ms_top_history_add(struct ms_top_history *history, struct ms_timed_sample sample)
{
    uint64_t weight = ms_weight_in(history->profile->recording.mode, &sample);
    if (!weight)
        return;
    ms_vec_push(&history->recent, sample);
    uint32_t thread = history->since_start.count < TALLIES_MAX ? sample.thread : MS_ANY_THREAD;
    ms_tallies_add(&history->since_start,
                   (struct ms_tally){.thread = thread, .stack = sample.stack, .weight = weight});
}

void ms_top_history_add_gauge(struct ms_top_history *history, struct ms_resident_size size,
                              uint64_t cpu_time)
{
    ms_size_table_add(&history->profile->size_table, size);
    if (!size.bytes)
        return;
    history->cpu_time += cpu_time;
    history->gauged_from = history->gauged_from ?: size.date;
    history->gauged_until = size.date;
}

static uint64_t window_start(const struct ms_top_history *history)
{
    return history->profile->recording.end - MS_TOP_RECENT;
}

void ms_top_history_end_moment(struct ms_top_history *history)
{
    size_t kept = 0;
    ms_vec_each(sample, &history->recent) {
        if (sample->date + sample->weight > window_start(history))
            history->recent.items[kept++] = *sample;
    }
    history->recent.count = kept;

    struct ms_stats now = history->profile->recording.stats;
    struct ms_stats lately = ms_stats_since(now, history->at_last_moment);
    if (!lately.ticks)
        return;
    struct ms_top_moment moment = {
        .cpu = ms_percent(history->cpu_time, history->gauged_until - history->gauged_from),
        .active = ms_percent(lately.active_ticks, lately.ticks),
        .gil = ms_percent(lately.gil_ticks, lately.ticks),
    };
    const struct ms_size_history *sums = &history->profile->size_table.sums;
    moment.resident = sums->sizes.count ? ms_vec_last(&sums->sizes)->bytes : 0;
    history->at_last_moment = now;
    history->gauged_from = history->gauged_until;
    history->cpu_time = 0;

    if (history->moments.count == MOMENTS_MAX)
        ms_vec_remove_first(&history->moments);
    ms_vec_push(&history->moments, moment);
}

void ms_top_history_reset(struct ms_top_history *history)
{
    ms_tallies_clear(&history->since_start);
    ms_alloc_table_restart(&history->profile->alloc_table);
    history->since = history->profile->recording.end;
    ms_size_table_restart(&history->profile->size_table, history->since);
    ms_page_table_free(&history->profile->page_table);
    history->recent.count = 0;
}

void ms_top_history_free(struct ms_top_history *history)
{
    ms_tallies_free(&history->since_start);
    ms_vec_free(&history->recent);
    ms_vec_free(&history->moments);
}

void ms_top_picture_refresh(struct ms_top_picture *picture, const struct ms_top_history *history)
{
    picture->recording = history->profile->recording;
    picture->since_start.count = picture->moments.count = 0;
    picture->since_start.weight = history->since_start.weight;
    ms_vec_each(tally, &history->since_start)
        ms_vec_push(&picture->since_start, *tally);
    ms_vec_each(moment, &history->moments)
        ms_vec_push(&picture->moments, *moment);

    picture->last_end = history->last_end;
    ms_leak_estimate_compute(history->profile, &picture->estimate);
    ms_tallies_clear(&picture->recent);
    ms_vec_each(each, &history->recent) {
        struct ms_timed_sample sample = *each;
        if (ms_sample_clip(&sample, window_start(history), MS_NEVER, picture->recording.period))
            ms_tallies_add(
                &picture->recent,
                (struct ms_tally){.thread = sample.thread,
                                  .stack = sample.stack,
                                  .weight = ms_weight_in(picture->recording.mode, &sample)});
    }
}

struct ms_top_moment ms_top_picture_now(const struct ms_top_picture *picture)
{
    return picture->moments.count ? *ms_vec_last(&picture->moments) : (struct ms_top_moment){0};
}

void ms_top_picture_free(struct ms_top_picture *picture)
{
    ms_tallies_free(&picture->since_start);
    ms_tallies_free(&picture->recent);
    ms_vec_free(&picture->moments);
    ms_leak_estimate_free(&picture->estimate);
}
