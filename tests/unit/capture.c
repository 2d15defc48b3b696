#include "memspy/profile/capture_reader.h"
#include "memspy/profile/capture_writer.h"
#include "suites.h"

#define PERIOD (10 * MS_MILLISECOND)
#define START (1772334000 * MS_SECOND)
#define TICKS_PER_SAVE 50
#define TICKS_PER_SLEEP_SAMPLE 20
#define TICKS_PER_HOUR 360000
#define STACKS 50000

struct recorder {
    struct ms_profile profile;
    struct ms_capture_writer *writer;
    ms_buffer file;
    uint64_t random;
};

static void begin(struct recorder *recorder, uint32_t threads)
{
    *recorder = (struct recorder){
        .profile.recording = {.start = START, .end = START, .period = PERIOD, .mode = MS_MODE_WALL},
        .writer = ms_capture_writer_create()};
    ms_profile_process(&recorder->profile,
                       (struct ms_profiled_process){.command = "", .python_version = ""});
    for (uint32_t i = 0; i < threads; i++)
        ms_profile_thread(&recorder->profile,
                          (struct ms_thread){.serial = i, .tid = (pid_t)i + 1, .kernel_name = "t"});
}

static void save(struct recorder *recorder, uint64_t end, bool last)
{
    struct ms_profile *profile = &recorder->profile;
    struct ms_stats stats = {.ticks = TICKS_PER_SAVE, .paused = recorder->random % 4000000};
    ms_vec_push(&profile->timeline.intervals,
                (struct ms_interval){profile->recording.end, end, stats});
    profile->recording.end = end;
    ms_capture_write(recorder->writer, profile, last, &recorder->file);
    ms_timeline_clear(&profile->timeline);
}

static struct ms_profile finish(struct recorder *recorder)
{
    struct ms_profile copy = {0};
    struct ms_selection selection = MS_SELECT_ALL;
    struct ms_error err;
    selection.keeps_timeline = true;
    save(recorder, recorder->profile.recording.end, true);
    struct ms_bytes file = {recorder->file.items, recorder->file.count};
    ck_assert_int_eq(ms_capture_read(&copy, file, &selection, &err), 0);
    ck_assert(!copy.recording.cut);
    ms_capture_writer_destroy(recorder->writer);
    ms_profile_free(&recorder->profile);
    ms_vec_free(&recorder->file);
    return copy;
}

static uint64_t chance(struct recorder *recorder, uint64_t limit)
{
    recorder->random = ms_hash_pair(recorder->random, 1);
    return recorder->random % limit;
}

/* Any of very many, all equally likely, which is worse than any real program. */
static uint32_t some_stack(struct recorder *recorder)
{
    uint32_t stack = MS_EMPTY_STACK;
    for (uint64_t path = STACKS + chance(recorder, STACKS); path; path /= 8) {
        struct ms_frame frame = {.function = "f", .file = "a.py", .line = (int)(path % 997)};
        stack = ms_stack_push(&recorder->profile.stacks, stack,
                              ms_profile_frame(&recorder->profile, frame));
    }
    return stack;
}

/* Returns the size of the capture. */
static size_t record_an_hour(uint32_t parked)
{
    struct recorder recorder;
    begin(&recorder, parked + 1);
    struct ms_timeline *timeline = &recorder.profile.timeline;
    uint32_t wait = some_stack(&recorder);
    for (uint64_t tick = 0; tick < TICKS_PER_HOUR; tick++) {
        uint64_t date = START + tick * PERIOD + chance(&recorder, PERIOD);
        ms_timeline_add(
            timeline,
            (struct ms_timed_sample){date, PERIOD, some_stack(&recorder), 0, MS_STATE_ACTIVE},
            PERIOD);
        for (uint32_t i = 1; i <= parked && tick % TICKS_PER_SLEEP_SAMPLE == 0; i++)
            ms_timeline_add(
                timeline,
                (struct ms_timed_sample){date, PERIOD * TICKS_PER_SLEEP_SAMPLE, wait, i, 0},
                PERIOD);
        if (tick % TICKS_PER_SAVE == TICKS_PER_SAVE - 1)
            save(&recorder, date, false);
    }
    size_t size = recorder.file.count;
    struct ms_profile copy = finish(&recorder);
    ck_assert_uint_eq(copy.tallies.weight, TICKS_PER_HOUR * PERIOD * (parked + 1));
    ck_assert_uint_eq(copy.recording.stats.ticks, TICKS_PER_HOUR + TICKS_PER_SAVE);
    ck_assert_uint_eq(copy.timeline.samples.count, TICKS_PER_HOUR + parked);
    ms_profile_free(&copy);
    return size;
}

START_TEST(an_hour_is_small_and_parked_threads_are_next_to_nothing)
{
    size_t alone = record_an_hour(0);
    ck_assert_uint_lt(alone, 5000000);
    ck_assert_uint_lt(record_an_hour(200), alone + 200 * 3000);
}
END_TEST

START_TEST(more_than_a_chunk_holds_is_split)
{
    enum {
        FRAMES = 40000
    };
    struct recorder recorder;
    begin(&recorder, FRAMES);
    uint32_t stack = MS_EMPTY_STACK;
    for (uint32_t i = 0; i < FRAMES; i++) {
        ms_autofree char *name = ms_format("%0500u", i);
        uint32_t frame = ms_profile_frame(&recorder.profile, (struct ms_frame){.function = name});
        stack = ms_stack_push(&recorder.profile.stacks, stack, frame);
        ms_timeline_add(&recorder.profile.timeline,
                        (struct ms_timed_sample){START + i * PERIOD, PERIOD, stack, i, 0}, PERIOD);
    }
    struct ms_profile copy = finish(&recorder);
    ck_assert_uint_eq(copy.timeline.samples.count, FRAMES);
    struct ms_timed_sample last = *ms_vec_last(&copy.timeline.samples);
    ck_assert_uint_eq(last.date, START + (FRAMES - 1) * PERIOD);
    ck_assert_int_eq(copy.threads.items[last.thread].tid, FRAMES);
    const char *name = copy.frames.items[copy.stacks.nodes.items[last.stack].frame].function;
    ck_assert_int_eq(strtol(name, NULL, 10), FRAMES - 1);
    ms_profile_free(&copy);
}
END_TEST

START_TEST(a_sleep_with_missed_ticks_does_not_drift)
{
    struct ms_timeline timeline = {0};
    for (uint64_t tick = 0; tick < 1000; tick++) {
        if (tick % 100 != 50)
            ms_timeline_add(&timeline, (struct ms_timed_sample){tick * PERIOD, PERIOD, 1, 0, 0},
                            PERIOD);
    }
    struct ms_timed_sample last = *ms_vec_last(&timeline.samples);
    ck_assert_uint_eq(timeline.samples.count, 11);
    ck_assert_uint_eq(last.date + last.weight, 1000 * PERIOD);
    ms_timeline_free(&timeline);
}
END_TEST

Suite *capture_suite(void)
{
    return SUITE_OF("capture", an_hour_is_small_and_parked_threads_are_next_to_nothing,
                    more_than_a_chunk_holds_is_split, a_sleep_with_missed_ticks_does_not_drift);
}
