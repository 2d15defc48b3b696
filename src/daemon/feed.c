#include "memspy/daemon/feed.h"

#include "memspy/base/text.h"
#include "memspy/report/formats.h"
#include "memspy/report/report.h"

/* Samples come this late at most, since the sampler holds them to count their CPU time. */
#define LATENESS (300 * MS_MILLISECOND)
/*
 * An interval that starts this far ahead means that the clock was set back. None is begun so early.
 */
#define CLOCK_STEP_MIN (5 * MS_SECOND)
/* Past any of these the memory profile restarts, which bounds a daemon that runs for months. */
#define NODES_MAX 500000
#define THREADS_MAX 100000
#define ENDED_PROCESSES_MAX 1000

static struct ms_interval_profile *begin(struct ms_feed *feed, uint64_t start, uint64_t end,
                                         bool of_memory)
{
    struct ms_interval_profile *interval =
        ms_interval_profile_create(&feed->session->profile, start, end, of_memory);
    ms_vec_push(&feed->session->interval_profiles, interval);
    return interval;
}

static uint64_t date_now(const struct ms_feed *feed)
{
    return ms_session_date(feed->session, ms_now());
}

void ms_feed_update(struct ms_feed *feed)
{
    const struct ms_profile *kept = feed->memory ? &feed->memory->profile : NULL;
    if (kept && (kept->stacks.nodes.count > NODES_MAX || kept->threads.count > THREADS_MAX ||
                 kept->processes.count > feed->session->live.count + ENDED_PROCESSES_MAX))
        ms_feed_free(feed);
    if (!feed->memory && feed->session->tracker)
        feed->memory = begin(feed, feed->session->profile.recording.end, MS_NEVER, true);
}

void ms_feed_free(struct ms_feed *feed)
{
    ms_feed_drop(feed, ms_steal(feed->memory));
}

struct ms_interval_profile *ms_feed_begin(struct ms_feed *feed, uint64_t start, uint64_t length)
{
    start = start ?: date_now(feed);
    return begin(feed, start, start + length, false);
}

/* Also true if the wall clock was set back, since the end might then never come. */
bool ms_feed_has_all(const struct ms_feed *feed, const struct ms_interval_profile *interval)
{
    const struct ms_recording *own = &interval->profile.recording;
    uint64_t reached =
        feed->session->paused ? date_now(feed) : feed->session->profile.recording.end;
    return reached >= own->end + LATENESS || reached + CLOCK_STEP_MIN < own->start;
}

void ms_feed_drop(struct ms_feed *feed, struct ms_interval_profile *interval)
{
    for (size_t i = interval ? feed->session->interval_profiles.count : 0; i-- > 0;) {
        if (feed->session->interval_profiles.items[i] == interval)
            ms_vec_remove(&feed->session->interval_profiles, i);
    }
    ms_interval_profile_destroy(interval);
}

static void write_pprof(const struct ms_report *report, ms_buffer *ret)
{
    struct ms_text_stream stream;
    ms_write_pprof(ms_text_stream_open(&stream), report);
    ms_autofree char *bytes = ms_text_stream_close(&stream);
    ret->count = 0;
    ms_buffer_add(ret, bytes, stream.size);
}

void ms_feed_write_time(const struct ms_interval_profile *interval, struct ms_report style,
                        ms_buffer *ret)
{
    style.profile = &interval->profile;
    write_pprof(&style, ret);
}

/* Zeroes what is held by processes that have ended. */
static void forget_ended(const struct ms_feed *feed, struct ms_tallies *held)
{
    const struct ms_profile *profile = &feed->memory->profile;
    ms_vec_each(tally, held) {
        const struct ms_profiled_process *process =
            &profile->processes.items[profile->threads.items[tally->thread].process];
        const struct ms_map_entry *live = ms_map_find(&feed->session->live, (uint64_t)process->pid);
        if (!live || live->number != process->serial)
            tally->weight = 0;
    }
}

/* Subtracts what was reported before. An estimate can fall, and no byte is reported twice. */
static void keep_only_new(struct ms_tallies *allocated, struct ms_tallies *counted)
{
    ms_vec_each(tally, allocated) {
        tally->weight -=
            MS_MIN(tally->weight, ms_tallies_find(counted, tally->thread, tally->stack));
        ms_tallies_add(counted, *tally);
    }
}

void ms_feed_write_memory(const struct ms_feed *feed, struct ms_report style,
                          struct ms_feed_mark *mark, ms_buffer *ret)
{
    struct ms_leak_estimate estimate = {0};
    struct ms_profile profile = feed->memory->profile;
    uint64_t now = date_now(feed);
    profile.recording.end = now;
    ms_leak_estimate_compute(&profile, &estimate);
    forget_ended(feed, &estimate.held);
    if (mark) {
        if (mark->since != profile.recording.start)
            ms_tallies_clear(&mark->allocated);
        keep_only_new(&estimate.allocated, &mark->allocated);
        mark->since = profile.recording.start;
        profile.recording.start = MS_MAX(mark->date, mark->since);
        profile.recording.stats.time = now - MS_MIN(now, profile.recording.start);
        mark->date = now;
    }
    style.profile = &profile;
    style.estimate = &estimate;
    style.view = MS_VIEW_HELD;
    write_pprof(&style, ret);
    ms_leak_estimate_free(&estimate);
}
