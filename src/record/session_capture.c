/*
 * The part of a session that turns the samplers' events into captures. session.h declares it for
 * session.c, top and the daemon.
 */
#include <sys/utsname.h>
#include <unistd.h>

#include "memspy/base/shortage.h"
#include "memspy/record/session.h"

/*
 * Dates follow a step of the wall clock (it was set, or the machine was suspended) from this size
 * on. Smaller differences are ignored, to keep the timeline continuous.
 */
#define CLOCK_STEP_MIN MS_SECOND
/* A change in the room below a limit is stored from one part in this many of the limit. */
#define ROOM_STEPS 100

uint64_t ms_session_date(const struct ms_session *session, uint64_t time)
{
    return time + session->recorder.date_of_time_zero;
}

static void follow_calendar(struct ms_session *session)
{
    uint64_t *zero = &session->recorder.date_of_time_zero;
    uint64_t actual = ms_clock_read(CLOCK_REALTIME) - ms_now();
    if (actual - *zero + CLOCK_STEP_MIN > 2 * CLOCK_STEP_MIN)
        *zero = actual;
}

void ms_session_begin_capture(struct ms_session *session, const char *path)
{
    struct ms_profile *profile = &session->profile;
    struct ms_recording old = profile->recording;
    ms_recorder_forget(&session->recorder);
    ms_profile_free(profile);
    ms_vec_each(interval, &session->interval_profiles)
        ms_interval_profile_forget_source(*interval);
    session->resident_sizes.count = session->drops_explained = session->refusals_explained = 0;

    struct utsname system = {0};
    uname(&system);
    follow_calendar(session);
    uint64_t start = ms_session_date(session, session->interval_start);
    *profile = (struct ms_profile){.recording = {
                                       .id = old.id ?: ms_hash_pair(start, (uint64_t)getpid()),
                                       .start = start,
                                       .end = start,
                                       .period = old.period,
                                       .mode = old.mode,
                                       .native = old.native,
                                       .memory = old.memory,
                                       .has_waits = old.has_waits,
                                       .is_launched = old.is_launched,
                                       .stats = old.stats,
                                   }};
    profile->recording.host = ms_intern(&profile->strings, system.nodename);
    if (session->asked_for)
        ms_recorder_process(&session->recorder, session->asked_for);
    ms_capture_sink_open(&session->sink, path, session->room);
    ms_capture_sink_add(&session->sink, profile, false);
}

void ms_session_note_process(struct ms_session *session, struct ms_process_label *process)
{
    struct ms_map_entry *entry = ms_map_put(&session->live, (uint64_t)process->pid);
    if (session->task_sampler && entry->number != process->serial)
        ms_task_sampler_add(session->task_sampler, process);
    entry->number = process->serial;
    if (process->pid == session->pid && session->asked_for != process) {
        ms_process_label_release(session->asked_for);
        session->asked_for = ms_process_label_share(process);
    }
}

/* The room in a cgroup changes all the time, and with it would the size of each of its processes.
 */
static bool is_news(const struct ms_resident_size *saved, const struct ms_resident_size *size)
{
    struct ms_size_details details = size->details;
    uint64_t room = saved->details.room;
    if (MS_MAX(room, details.room) - MS_MIN(room, details.room) <= details.limit / ROOM_STEPS)
        details.room = room;
    return size->bytes != saved->bytes || memcmp(&details, &saved->details, sizeof(details)) != 0;
}

static void record_gauge(struct ms_session *session, const struct ms_gauge *gauge)
{
    struct ms_resident_size size = ms_recorder_size(&session->recorder, gauge);
    if (gauge->resident)
        ms_session_note_process(session, gauge->process);
    else
        ms_map_remove(&session->live, (uint64_t)gauge->process->pid);
    if (session->observer.add_size)
        session->observer.add_size(session->observer.context, size, gauge->cpu_time);
    ms_vec_each(interval, &session->interval_profiles)
        ms_interval_profile_add_size(*interval, size);
    ms_vec_lengthen(&session->resident_sizes, size.process + 1);
    struct ms_resident_size *saved = &session->resident_sizes.items[size.process];
    if (!saved->date || is_news(saved, &size)) {
        ms_vec_push(&session->profile.timeline.sizes, size);
        *saved = size;
    }
}

static void record_pages_and_ends(struct ms_session *session)
{
    struct ms_timeline *timeline = &session->profile.timeline;
    const struct ms_session_observer *observer = &session->observer;
    ms_vec_each(event, &session->events.page_events) {
        struct ms_page_change change = ms_recorder_page_change(&session->recorder, event);
        ms_vec_push(&timeline->page_changes, change);
        ms_vec_each(interval, &session->interval_profiles)
            ms_interval_profile_add_page_change(*interval, change);
        if (observer->add_page_change)
            observer->add_page_change(observer->context, &change);
    }
    ms_vec_each(end, &session->events.ends) {
        ms_vec_push(&timeline->ends, ms_recorder_end(&session->recorder, end));
        if (observer->add_end)
            observer->add_end(observer->context, ms_vec_last(&timeline->ends));
    }
    session->has_peak_or_end |= session->events.page_events.count || session->events.ends.count;
}

static void record_memory(struct ms_session *session)
{
    struct ms_profile *profile = &session->profile;
    ms_tracker_collect(session->tracker, &session->memory_events);
    ms_vec_each(sample, &session->memory_events.stats_samples) {
        ms_vec_push(&profile->timeline.level_readings,
                    ms_recorder_level_reading(&session->recorder, sample));
        if (session->observer.add_level_reading)
            session->observer.add_level_reading(session->observer.context,
                                                ms_vec_last(&profile->timeline.level_readings));
        ms_vec_each(interval, &session->interval_profiles)
            ms_interval_profile_add_level_reading(*interval,
                                                  *ms_vec_last(&profile->timeline.level_readings));
    }
    ms_vec_each(events, &session->memory_events.blocks) {
        struct ms_block_event event;
        if (!ms_recorder_block(&session->recorder, events, &event))
            continue;
        ms_vec_push(&profile->timeline.blocks, event);
        ms_vec_each(interval, &session->interval_profiles)
            ms_interval_profile_add_block(*interval, event);
        if (session->observer.add_block)
            session->observer.add_block(session->observer.context, &event);
    }
    ms_vec_each(write, &session->memory_events.writes) {
        if (session->observer.add_write)
            session->observer.add_write(
                session->observer.context, write->container, write->change,
                ms_recorder_record_stack(&session->recorder, write->record));
    }
    ms_memory_events_clear(&session->memory_events);
}

void ms_session_record_events(struct ms_session *session)
{
    struct ms_profile *profile = &session->profile;
    ms_sampler_collect(session->sampler, &session->events);
    if (session->task_sampler)
        session->events.stats.dropped[MS_DROP_BACKLOG] +=
            ms_task_sampler_collect(session->task_sampler, &session->events.samples);
    uint64_t since =
        ms_session_date(session, MS_MAX(session->collected_at, session->interval_start));
    session->collected_at = ms_now();
    profile->recording.end = ms_session_date(session, session->collected_at);
    ms_vec_each(interval, &session->interval_profiles)
        ms_interval_profile_add_time(*interval, since, profile->recording.end);
    profile->recording.stats = session->events.stats;
    ms_vec_each(gauge, &session->events.gauges)
        record_gauge(session, gauge);
    ms_vec_each(sample, &session->events.samples) {
        struct ms_timed_sample named;
        if (!ms_recorder_sample(&session->recorder, sample, &named))
            continue;
        ms_timeline_add(&profile->timeline, named, profile->recording.period);
        ms_vec_each(interval, &session->interval_profiles)
            ms_interval_profile_add_sample(*interval, named);
        named.state |= sample->state & MS_STATES_OF_SLEEPS;
        if (session->observer.add_sample)
            session->observer.add_sample(session->observer.context, named);
    }
    ms_samples_clear(&session->events.samples);
    record_pages_and_ends(session);
    if (session->tracker)
        record_memory(session);
    if (!session->outlasts_shortage && ms_shortage_check(&session->events.problem) < 0)
        session->events.finished = session->events.failed = true;
}

/*
 * Whether to store the latest reason: each time that @count has doubled, and at the end. Each
 * reason may be a new string, so storing all would grow the capture.
 */
static bool is_worth_explaining(uint64_t count, uint64_t *explained, bool last)
{
    if (count <= *explained * (last ? 1 : 2))
        return false;
    *explained = count;
    return true;
}

void ms_session_save(struct ms_session *session, bool last)
{
    struct ms_profile *profile = &session->profile;
    struct ms_recording *recording = &profile->recording;
    const struct ms_stats *stats = &recording->stats;
    if (session->stopped)
        return;
    if (is_worth_explaining(ms_dropped_samples(stats), &session->drops_explained, last))
        recording->problem = ms_intern(&profile->strings, session->events.problem.text);
    if (is_worth_explaining(stats->unread_processes, &session->refusals_explained, last))
        recording->refusal = ms_intern(&profile->strings, session->events.refusal.text);
    if (session->collected_at > session->interval_start) {
        ms_vec_push(&profile->timeline.intervals,
                    (struct ms_interval){ms_session_date(session, session->interval_start),
                                         recording->end,
                                         ms_stats_since(*stats, session->saved_stats)});
        session->interval_start = session->collected_at;
        session->saved_stats = *stats;
    }
    ms_capture_sink_add(&session->sink, profile, last);
}

void ms_session_end_capture(struct ms_session *session)
{
    struct ms_error ignored;
    ms_session_save(session, true);
    if (!session->sink.failed)
        ms_capture_sink_commit(&session->sink, &ignored);
    ms_capture_sink_close(&session->sink);
}
