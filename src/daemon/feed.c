#include "memspy/daemon/feed.h"

#include "memspy/analysis/leak_estimate.h"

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

void ms_feed_write_time(struct ms_feed *feed, const struct ms_interval_profile *interval,
                        ms_buffer *ret)
{
    const struct ms_profile *profile = &interval->profile;
    struct ms_fleet_profile fleet = {0};
    ms_fleet_profile_add(&fleet, profile, &profile->tallies, NULL, &feed->labels);
    ms_fleet_profile_write(&fleet, profile->recording, ret);
    ms_fleet_profile_free(&fleet);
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

/* Gives @fleet what is held, and the allocations that are not yet in @counted. */
static void add_memory(struct ms_feed *feed, struct ms_tallies *counted,
                       struct ms_fleet_profile *fleet)
{
    struct ms_leak_estimate estimate = {0};
    struct ms_profile profile = feed->memory->profile;
    profile.recording.end = date_now(feed);
    ms_leak_estimate_compute(&profile, &estimate);
    forget_ended(feed, &estimate.held);
    ms_keep_new_allocations(&profile, &estimate.allocated, counted);
    ms_fleet_profile_add(fleet, &profile, &estimate.allocated, &estimate.held, &feed->labels);
    ms_leak_estimate_free(&estimate);
}

static void add_to_totals(struct ms_feed *feed)
{
    if (feed->totals.profile.stacks.nodes.count > NODES_MAX)
        ms_fleet_profile_free(&feed->totals);
    add_memory(feed, &feed->served, &feed->totals);
}

static void drop_memory(struct ms_feed *feed)
{
    ms_feed_drop(feed, ms_steal(feed->memory));
    ms_tallies_free(&feed->pushed);
    ms_tallies_free(&feed->served);
}

static void begin_memory(struct ms_feed *feed)
{
    feed->memory = begin(feed, feed->session->profile.recording.end, MS_NEVER, true);
}

static void restart_memory_if_large(struct ms_feed *feed)
{
    const struct ms_profile *kept = &feed->memory->profile;
    if (kept->stacks.nodes.count <= NODES_MAX && kept->threads.count <= THREADS_MAX &&
        kept->processes.count <= feed->session->live.count + ENDED_PROCESSES_MAX)
        return;
    if (feed->options->listens)
        add_to_totals(feed);
    drop_memory(feed);
    begin_memory(feed);
}

/* Parca takes a profile that has a duration for a delta, so a scrape is of one moment. */
void ms_feed_write_memory(struct ms_feed *feed, ms_buffer *ret)
{
    add_to_totals(feed);
    ms_fleet_profile_write(&feed->totals,
                           (struct ms_recording){.start = date_now(feed), .memory = true}, ret);
}

void ms_feed_write_new_memory(struct ms_feed *feed, const struct ms_interval_profile *interval,
                              ms_buffer *ret)
{
    struct ms_recording recording = interval->profile.recording;
    struct ms_fleet_profile fleet = {0};
    recording.memory = true;
    add_memory(feed, &feed->pushed, &fleet);
    ret->count = 0;
    if (fleet.profile.tallies.count)
        ms_fleet_profile_write(&fleet, recording, ret);
    ms_fleet_profile_free(&fleet);
    restart_memory_if_large(feed);
}

void ms_feed_update(struct ms_feed *feed)
{
    if (!feed->memory && feed->session->tracker)
        begin_memory(feed);
    /* With --push a restart follows a push, so that no allocation goes unsent. */
    if (feed->memory && !feed->options->push.url)
        restart_memory_if_large(feed);
}

void ms_feed_free(struct ms_feed *feed)
{
    drop_memory(feed);
    ms_fleet_profile_free(&feed->totals);
    ms_map_free(&feed->labels.given);
}
