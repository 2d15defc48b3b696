/* Checksums would stop nearly all damage, so most of it is done to the chunks before packing. */
#include "capture.h"

#include "memspy/profile/capture_limits.h"
#include "memspy/profile/capture_reader.h"
#include "memspy/profile/capture_writer.h"
#include "memspy/report/formats.h"
#include "memspy/report/report.h"
#include "memspy/report/summary.h"

#define START (1772334000 * MS_SECOND)
#define CHUNKS 3

static ms_buffer chunks[CHUNKS];

static void add_some_of_everything(struct ms_profile *profile, uint32_t round)
{
    struct ms_frame frames[] = {
        {.function = "f", .file = "/a/b.py", .line = (int)round, .source = "x"},
        {.kind = MS_FRAME_NATIVE, .function = "g", .module = "l.so"}};
    uint32_t process = ms_profile_process(
        profile, (struct ms_profiled_process){round, 5, .command = "c", .python_version = "3"});
    uint32_t thread =
        ms_profile_thread(profile, (struct ms_thread){round, process, 5, .kernel_name = "t"});
    uint64_t date = profile->recording.end;
    const unsigned in_pauses = MS_STATE_SAME_CALLBACK | MS_STATE_SAME_COLLECTION;
    for (uint32_t i = 0, stack = MS_EMPTY_STACK; i < 4; i++) {
        stack = ms_stack_push(&profile->stacks, stack, ms_profile_frame(profile, frames[i % 2]));
        ms_vec_push(&profile->timeline.samples,
                    (struct ms_timed_sample){.date = date + i * MS_MILLISECOND,
                                             .weight = MS_MILLISECOND << 2 * i,
                                             .stack = stack,
                                             .thread = thread,
                                             .state = i * 9 | (round == 1 ? in_pauses : 0),
                                             .cpu_time = i * MS_MILLISECOND});
    }
    for (uint32_t i = 0; i < 5; i++) {
        struct ms_block_facts facts = {.change = i % 4,
                                       .flags = (uint8_t)(round + i),
                                       .age = MS_PROVEN_AGE * (i % 4),
                                       .size = 16,
                                       .bytes = 1 << 20,
                                       .gain = 1 << 19};
        struct ms_level_reading level_reading = {.date = date + i * MS_SECOND / 5,
                                                 .process = process,
                                                 .blind_spots = round << i,
                                                 .is_musl = i & 1,
                                                 .repeated_file = "f",
                                                 .other_malloc = "r"};
        level_reading.levels.of[0] = level_reading.levels.of[MS_LEVEL_RESIDENT] = (round * 5 + i)
                                                                                  << 20;
        if (round == 1 || facts.change < MS_BLOCK_FREED)
            ms_vec_push(&profile->timeline.blocks,
                        (struct ms_block_event){date, round, thread, facts});
        if (i % 4 == 0)
            ms_vec_push(&profile->timeline.level_readings, level_reading);
    }
    profile->recording.end += MS_SECOND;
    ms_vec_push(&profile->timeline.sizes, (struct ms_resident_size){date, 4096, process});
    ms_vec_push(&profile->timeline.intervals,
                (struct ms_interval){date,
                                     profile->recording.end,
                                     {.ticks = 4, .time = MS_SECOND, .dropped = {1}, .stops = 1}});
}

static void make_chunks(void)
{
    struct ms_profile profile = {.recording = {.start = START,
                                               .end = START,
                                               .period = MS_MILLISECOND,
                                               .mode = MS_MODE_WALL,
                                               .memory = true}};
    struct ms_capture_writer *writer = ms_capture_writer_create();
    ms_buffer file = {0};
    for (uint32_t round = 1; round < CHUNKS; round++) {
        add_some_of_everything(&profile, round);
        ms_capture_write(writer, &profile, round == CHUNKS - 1, &file);
        ms_timeline_clear(&profile.timeline);
    }
    struct ms_block_reader reader;
    struct ms_error err;
    ms_block_reader_open(&reader, (struct ms_bytes){file.items, file.count}, &err);
    for (size_t i = 0; i < CHUNKS; i++) {
        if (ms_block_next(&reader, &err) != 1 || ms_block_unpack(&reader, &err) < 0)
            abort();
        ms_buffer_add(&chunks[i], reader.chunk.items, reader.chunk.count);
    }
    ms_block_reader_free(&reader);
    ms_capture_writer_destroy(writer);
    ms_profile_free(&profile);
    ms_vec_free(&file);
}

/* Each patch is three bytes: the chunk (or the packed file), a place in it, and the new byte. */
static void patch(ms_buffer *bytes, struct ms_bytes patches, size_t number)
{
    for (const uint8_t *at = patches.data; at + 3 <= patches.data + patches.size; at += 3) {
        if (at[0] % (CHUNKS + 1) == number)
            bytes->items[(at[0] / (CHUNKS + 1) * 256U + at[1]) % bytes->count] = at[2];
    }
}

static void write_formats(struct ms_profile *profile, const struct ms_profile *base,
                          enum ms_view view)
{
    static const char *const names[] = {"capture",    "html",   "svg",  "collapsed", "pprof",
                                        "speedscope", "chrome", "text", "json"};
    static FILE *nowhere;
    nowhere = nowhere ?: fopen("/dev/null", "we");
    struct ms_baseline baseline = {0};
    if (base)
        baseline = ms_baseline_import(profile, base, "base", MS_COMPARE_AS_FITS);
    struct ms_leak_estimate estimate = {0};
    ms_leak_estimate_compute(profile, &estimate);
    struct ms_report report = {.profile = profile,
                               .baseline = base ? &baseline : NULL,
                               .estimate = &estimate,
                               .view = base ? MS_VIEW_TIME : view,
                               .by_thread = !base,
                               .by_process = !base,
                               .row_limit = 15};
    ms_write_caveats(nowhere, profile);
    for (size_t i = 0; i < MS_COUNT(names); i++) {
        const struct ms_format *format = ms_format_named(names[i]);
        if ((!base || format->traits & MS_FORMAT_COMPARES) &&
            (report.view == MS_VIEW_TIME || !(format->traits & MS_FORMAT_TIME_ONLY)))
            format->write(nowhere, &report);
    }
    ms_leak_estimate_free(&estimate);
    ms_baseline_free(&baseline);
}

static void read_and_write(struct ms_bytes file, uint8_t choices)
{
    struct ms_selection selection = {
        .from = choices & 1 ? START + 2 * MS_MILLISECOND : 0,
        .to = choices & 2 ? START + 1500 * MS_MILLISECOND : MS_NEVER,
        .has_mode = choices & 4,
        .filter = {.threads = {"t"}, .thread_count = choices >> 3 & 1},
        .keeps_timeline = true,
        .keeps_blocks = true,
        .without_native = choices & 16,
    };
    struct ms_profile profile = {0};
    struct ms_profile base = {0};
    struct ms_error err;
    ms_capture_check_limits(file, &err);
    ms_capture_outline(file, &(struct ms_capture_outline){0}, &err);
    if (ms_capture_read(&profile, file, &selection, &err) == 0) {
        bool compares = choices & 32 && ms_capture_read(&base, file, &MS_SELECT_ALL, &err) == 0;
        write_formats(&profile, compares ? &base : NULL, choices % MS_VIEW_COUNT);
    }
    ms_profile_free(&profile);
    ms_profile_free(&base);
}

/* The input is a byte of choices, a count of patches, those, and more for the last chunk. */
void fuzz_capture(struct ms_bytes input)
{
    if (input.size < 2)
        return;
    if (!chunks[0].count)
        make_chunks();
    struct ms_bytes patches = {input.data + 2, MS_MIN(input.data[1] % 8 * 3U, input.size - 2)};
    struct ms_block_writer writer = {0};
    ms_buffer file = {0};
    for (size_t i = 0; i < CHUNKS; i++) {
        ms_buffer chunk = {0};
        ms_buffer_add(&chunk, chunks[i].items, chunks[i].count);
        patch(&chunk, patches, i);
        if (i == CHUNKS - 1 && input.data[0] & 64)
            ms_buffer_add(&chunk, patches.data + patches.size, input.size - 2 - patches.size);
        ms_block_write(&writer, (struct ms_bytes){chunk.items, chunk.count}, START + i * MS_SECOND,
                       &file);
        ms_vec_free(&chunk);
    }
    patch(&file, patches, CHUNKS);
    size_t cut = input.data[0] & 128 ? MS_MIN(input.size, file.count) : 0;
    read_and_write((struct ms_bytes){file.items, file.count - cut}, input.data[0]);
    ms_block_writer_free(&writer);
    ms_vec_free(&file);
}
