#include "memspy/profile/capture_reader.h"

#include "memspy/profile/capture_decoder.h"

/* The most that a profile may keep, as rows_kept counts it. This bounds the memory. */
#define TIMED_ROWS_MAX ((size_t)64 << 20)
/* The final length of an event is matched among so many of the latest. */
#define OPEN_EVENTS_MAX 1024

struct reader {
    struct ms_capture_decoder decoder;
    const struct ms_selection *selection;
    struct ms_profile *profile;
    struct ms_stack_mapping stacks;
    /* The tables below are indexed as in the file. */
    ms_ids frames;  /* the index in the profile plus one, or 0 until it is imported */
    ms_ids threads; /* likewise */
    MS_VEC(bool) wanted_threads;
    MS_VEC(struct ms_resident_size) sizes_at_start;
};

int ms_capture_outline(struct ms_bytes file, struct ms_capture_outline *ret, struct ms_error *err)
{
    struct ms_capture_decoder decoder;
    int result = ms_capture_decoder_open(&decoder, file, err);
    int more = result == 0;
    uint64_t start = decoder.contents.recording.start;
    size_t later_blocks = 0;
    for (struct ms_error ignored; more > 0;) {
        more = ms_block_next(&decoder.blocks, &ignored);
        later_blocks += more > 0 && decoder.blocks.date > start;
    }
    *ret = (struct ms_capture_outline){.start = start,
                                       .end = MS_MAX(start, decoder.blocks.date),
                                       .id = decoder.contents.recording.id,
                                       .damaged = more < 0,
                                       .is_written_at_once = later_blocks <= 1};
    ms_capture_decoder_close(&decoder);
    return result;
}

static uint32_t import_frame(void *context, uint32_t index)
{
    struct reader *reader = context;
    struct ms_frame frame = reader->decoder.contents.frames.items[index];
    if (reader->selection->without_native &&
        (frame.kind == MS_FRAME_NATIVE || frame.kind == MS_FRAME_GAP))
        return MS_NO_FRAME;
    ms_vec_lengthen(&reader->frames, index + 1);
    if (!reader->frames.items[index]) {
        frame.source = reader->selection->without_source ? NULL : frame.source;
        reader->frames.items[index] = ms_profile_frame(reader->profile, frame) + 1;
    }
    return reader->frames.items[index] - 1;
}

/* Returns a serial that is unique in the profile, since other recordings use the same numbers. */
static uint64_t serial_in_profile(const struct reader *reader, uint64_t serial)
{
    uint64_t id = reader->decoder.contents.recording.id;
    return id == reader->profile->recording.id ? serial : ms_hash_pair(id, serial);
}

static uint32_t import_process(struct reader *reader, uint32_t index)
{
    struct ms_profiled_process process = reader->decoder.contents.processes.items[index];
    process.serial = serial_in_profile(reader, process.serial);
    return ms_profile_process(reader->profile, process);
}

static uint32_t import_thread(struct reader *reader, uint32_t index)
{
    struct ms_thread thread = reader->decoder.contents.threads.items[index];
    thread.serial = serial_in_profile(reader, thread.serial);
    thread.process = import_process(reader, thread.process);
    reader->threads.items[index] = ms_profile_thread(reader->profile, thread) + 1;
    return reader->threads.items[index];
}

/* Notes new and renamed threads. A thread is wanted if any name that it ever has matches. */
static void note_threads(struct reader *reader)
{
    const struct ms_profile *contents = &reader->decoder.contents;
    const struct ms_thread_filter *filter = &reader->selection->filter;
    ms_vec_lengthen(&reader->threads, contents->threads.count);
    ms_vec_lengthen(&reader->wanted_threads, contents->threads.count);
    ms_vec_each(index, &contents->renamed_threads) {
        const struct ms_thread *thread = &contents->threads.items[*index];
        reader->wanted_threads.items[*index] |=
            ms_filter_takes_process(filter, &contents->processes.items[thread->process]) &&
            ms_filter_takes_thread(filter, thread);
        if (reader->threads.items[*index])
            import_thread(reader, *index);
    }
}

/* A daemon's count of samples is that of its own mode. */
static bool counts_samples_anew(const struct reader *reader)
{
    const struct ms_recording *recorded = &reader->decoder.contents.recording;
    return recorded->has_waits && recorded->mode != reader->profile->recording.mode;
}

/* A sample that the mode does not count can still begin, continue or end a pause. */
static void take_sample(struct reader *reader, struct ms_timed_sample sample)
{
    struct ms_profile *profile = reader->profile;
    const struct ms_selection *selection = reader->selection;
    uint64_t period = reader->decoder.contents.recording.period;
    if (!reader->wanted_threads.items[sample.thread] ||
        !ms_sample_clip(&sample, selection->from, selection->to, period))
        return;
    uint64_t weight = ms_weight_in(profile->recording.mode, &sample);
    bool is_kept = weight || sample.state & MS_STATES_OF_PAUSES ||
                   ms_mode_counts(profile->recording.mode, sample.state) ||
                   (selection->keeps_timeline && profile->recording.has_waits);
    sample.stack = is_kept ? ms_stack_map(&reader->stacks, sample.stack) : MS_EMPTY_STACK;
    if (sample.stack == MS_EMPTY_STACK)
        return;
    sample.thread =
        (reader->threads.items[sample.thread] ?: import_thread(reader, sample.thread)) - 1;
    profile->threads.items[sample.thread].cpu_time += sample.cpu_time;
    ms_pause_table_add(&profile->pause_table, &sample, period);
    if (counts_samples_anew(reader))
        profile->recording.stats.samples += ms_sample_count(&profile->recording, weight);
    if (weight)
        ms_tallies_add(
            &profile->tallies,
            (struct ms_tally){.thread = sample.thread, .stack = sample.stack, .weight = weight});
    if (selection->keeps_timeline)
        ms_timeline_add(&profile->timeline, sample, period);
}

/* Events of unwanted threads are counted too, since all threads share a bucket's growth. */
static void take_block_event(struct reader *reader, struct ms_block_event event)
{
    struct ms_profile *profile = reader->profile;
    const struct ms_selection *selection = reader->selection;
    const struct ms_profile *contents = &reader->decoder.contents;
    uint32_t process = contents->threads.items[event.thread].process;
    bool is_wanted = reader->wanted_threads.items[event.thread];
    if (event.date + event.facts.age >= selection->to ||
        (event.date < selection->from && event.facts.change == MS_BLOCK_ALLOCATED) ||
        !ms_filter_takes_process(&selection->filter, &contents->processes.items[process]))
        return;
    event.stack = ms_stack_map(&reader->stacks, event.stack) ?: ms_profile_unknown_stack(profile);
    if (is_wanted || selection->keeps_blocks)
        event.thread =
            (reader->threads.items[event.thread] ?: import_thread(reader, event.thread)) - 1;
    if (selection->keeps_blocks)
        ms_vec_push(&profile->timeline.blocks, event);
    event.thread = is_wanted ? event.thread : MS_ANY_THREAD;
    ms_alloc_table_add_block(&profile->alloc_table, import_process(reader, process), &event,
                             profile->recording.start);
}

static void take_level_reading(struct reader *reader, struct ms_level_reading level_reading)
{
    struct ms_profile *profile = reader->profile;
    const struct ms_selection *selection = reader->selection;
    if (level_reading.date < selection->from || level_reading.date >= selection->to ||
        !ms_filter_takes_process(&selection->filter,
                                 &reader->decoder.contents.processes.items[level_reading.process]))
        return;
    level_reading.process = import_process(reader, level_reading.process);
    level_reading.repeated_file = ms_intern(&profile->strings, level_reading.repeated_file);
    level_reading.other_malloc = ms_intern(&profile->strings, level_reading.other_malloc);
    if (selection->keeps_blocks)
        ms_vec_push(&profile->timeline.level_readings, level_reading);
    ms_alloc_table_add_level_reading(&profile->alloc_table, &level_reading);
}

static void add_size(struct reader *reader, struct ms_resident_size size)
{
    if (!ms_filter_takes_process(&reader->selection->filter,
                                 &reader->decoder.contents.processes.items[size.process]))
        return;
    size.process = import_process(reader, size.process);
    ms_size_table_add(&reader->profile->size_table, size);
    if (reader->selection->keeps_timeline)
        ms_vec_push(&reader->profile->timeline.sizes, size);
}

static void add_sizes_at_start(struct reader *reader)
{
    ms_vec_each(size, &reader->sizes_at_start) {
        size->date = reader->selection->from;
        if (size->bytes)
            add_size(reader, *size);
    }
    reader->sizes_at_start.count = 0;
}

static void take_size(struct reader *reader, const struct ms_resident_size *size)
{
    if (size->date < reader->selection->from) {
        ms_vec_lengthen(&reader->sizes_at_start, size->process + 1);
        reader->sizes_at_start.items[size->process] = *size;
    } else if (size->date < reader->selection->to) {
        add_sizes_at_start(reader);
        add_size(reader, *size);
    }
}

static void take_page_change(struct reader *reader, struct ms_page_change change)
{
    struct ms_profile *profile = reader->profile;
    if (!reader->wanted_threads.items[change.thread] || change.since < reader->selection->from ||
        change.date >= reader->selection->to)
        return;
    change.stack = ms_stack_map(&reader->stacks, change.stack) ?: ms_profile_unknown_stack(profile);
    change.thread =
        (reader->threads.items[change.thread] ?: import_thread(reader, change.thread)) - 1;
    ms_profile_add_page_change(profile, &change);
    if (reader->selection->keeps_timeline)
        ms_vec_push(&profile->timeline.page_changes, change);
}

static void take_end(struct reader *reader, struct ms_end end)
{
    const struct ms_selection *selection = reader->selection;
    if (end.date < selection->from || end.date >= selection->to ||
        !ms_filter_takes_process(&selection->filter,
                                 &reader->decoder.contents.processes.items[end.process]))
        return;
    end.process = import_process(reader, end.process);
    end.stack = ms_stack_map(&reader->stacks, end.stack);
    ms_vec_push(&reader->profile->timeline.ends, end);
}

static void take_event(struct reader *reader, struct ms_event event)
{
    const struct ms_selection *selection = reader->selection;
    struct ms_profile *profile = reader->profile;
    ms_events *events = &profile->timeline.events;
    for (size_t i = 0; !event.text && i < MS_MIN(events->count, OPEN_EVENTS_MAX); i++) {
        struct ms_event *earlier = ms_vec_last(events) - i;
        if (earlier->date == event.date && earlier->tid == event.tid) {
            earlier->length = event.length;
            earlier->is_over = event.is_over;
        }
    }
    if (!event.text || event.date + event.length < selection->from || event.date >= selection->to ||
        !ms_filter_takes_process(&selection->filter,
                                 &reader->decoder.contents.processes.items[event.process]))
        return;
    event.process = import_process(reader, event.process);
    event.stack = ms_stack_map(&reader->stacks, event.stack);
    event.text = ms_intern(&profile->strings, event.text);
    event.file = ms_intern(&profile->strings, event.file);
    ms_vec_push(events, event);
}

static void take_interval(struct reader *reader, struct ms_interval interval)
{
    uint64_t start = MS_MAX(interval.start, reader->selection->from);
    uint64_t end = MS_MIN(interval.end, reader->selection->to);
    bool whole = start == interval.start && end == interval.end;
    if (!whole && start >= end)
        return;
    if (!whole)
        ms_stats_scale(&interval.stats,
                       (double)(end - start) / (double)(interval.end - interval.start));
    struct ms_stats counted = interval.stats;
    counted.samples = counts_samples_anew(reader) ? 0 : counted.samples;
    ms_stats_add(&reader->profile->recording.stats, counted);
    ms_timeline_add_interval(
        &reader->profile->timeline,
        (struct ms_interval){.start = start, .end = end, .stats = interval.stats},
        reader->selection->keeps_timeline);
}

static int begin(struct reader *reader, struct ms_error *err)
{
    const struct ms_selection *selection = reader->selection;
    const struct ms_recording *recorded = &reader->decoder.contents.recording;
    struct ms_recording *recording = &reader->profile->recording;
    if (!recording->period)
        *recording = (struct ms_recording){
            .id = recorded->id,
            .start = MS_MAX(recorded->start, selection->from),
            .period = recorded->period,
            .mode = selection->has_mode ? selection->mode : recorded->mode,
            .has_waits = true,
            .is_launched = recorded->is_launched && selection->from <= recorded->start,
            .host = ms_intern(&reader->profile->strings, recorded->host),
        };
    recording->is_launched &= recorded->id == recording->id;
    recording->has_waits &= recorded->has_waits;
    if (recorded->mode != recording->mode && recorded->mode != MS_MODE_WALL && !recorded->has_waits)
        return ms_fail(err, MS_ERR_BAD_FILE,
                       "was recorded in %s mode, and lacks samples that %s mode counts; only a "
                       "recording in wall mode can be read in another",
                       ms_mode_name(recorded->mode), ms_mode_name(recording->mode));
    return 0;
}

static void finish(struct reader *reader)
{
    const struct ms_recording *recorded = &reader->decoder.contents.recording;
    struct ms_recording *recording = &reader->profile->recording;
    uint64_t end = MS_MIN(recorded->end, reader->selection->to);
    add_sizes_at_start(reader);
    recording->end = MS_MAX(MS_MAX(recording->start, recording->end), end);
    recording->native |= recorded->native && !reader->selection->without_native;
    recording->memory |= recorded->memory;
    recording->overflowed |= recorded->overflowed;
    recording->cut |= recorded->cut && recorded->end < reader->selection->to;
    recording->problem =
        ms_intern(&reader->profile->strings, recorded->problem) ?: recording->problem;
    recording->refusal =
        ms_intern(&reader->profile->strings, recorded->refusal) ?: recording->refusal;
}

/* Returns roughly how much memory the profile's rows take, in units of one sample. */
static size_t rows_kept(const struct ms_profile *profile)
{
    const struct ms_timeline *kept = &profile->timeline;
    const struct ms_alloc_table *alloc_table = &profile->alloc_table;
    return kept->samples.count +
           2 * (kept->page_changes.count + kept->ends.count + kept->events.count) +
           3 * (kept->sizes.count + profile->size_table.count) +
           8 * profile->pause_table.pauses.count + 2 * profile->pause_table.stack_count +
           4 * profile->page_table.rows.count +
           4 * (kept->intervals.count + kept->blocks.count + alloc_table->rows.count) +
           16 * (kept->level_readings.count + alloc_table->level_reading_count +
                 alloc_table->sites.count);
}

static int read_chunks(struct reader *reader, struct ms_error *err)
{
    const struct ms_profile *contents = &reader->decoder.contents;
    int more = 1;
    for (; more > 0; more = ms_capture_decoder_next(&reader->decoder, err)) {
        if (!reader->profile->processes.count && contents->processes.count)
            import_process(reader, 0);
        note_threads(reader);
        ms_vec_each(sample, &contents->timeline.samples)
            take_sample(reader, *sample);
        ms_vec_each(size, &contents->timeline.sizes)
            take_size(reader, size);
        ms_vec_each(change, &contents->timeline.page_changes)
            take_page_change(reader, *change);
        ms_vec_each(end, &contents->timeline.ends)
            take_end(reader, *end);
        ms_vec_each(event, &contents->timeline.events)
            take_event(reader, *event);
        ms_vec_each(interval, &contents->timeline.intervals)
            take_interval(reader, *interval);
        ms_vec_each(event, &contents->timeline.blocks)
            take_block_event(reader, *event);
        ms_vec_each(level_reading, &contents->timeline.level_readings)
            take_level_reading(reader, *level_reading);
        if (rows_kept(reader->profile) > TIMED_ROWS_MAX ||
            reader->profile->threads.count > MS_THREADS_MAX)
            return ms_fail(
                err, MS_ERR_BAD_FILE,
                "has too many samples for this format; choose a part with --from and --to");
    }
    return more < 0 && contents->recording.end < reader->selection->to ? -1 : 0;
}

/* Makes a first pass, since a thread may get the name that is asked for after its first samples. */
static void find_wanted_threads(struct reader *reader, struct ms_bytes file)
{
    struct ms_error ignored;
    bool more = ms_capture_decoder_open(&reader->decoder, file, &ignored) == 0;
    for (; more; more = ms_capture_decoder_next(&reader->decoder, &ignored) > 0)
        note_threads(reader);
    ms_capture_decoder_close(&reader->decoder);
}

int ms_capture_read(struct ms_profile *profile, struct ms_bytes file,
                    const struct ms_selection *selection, struct ms_error *err)
{
    struct reader reader = {.selection = selection, .profile = profile};
    reader.stacks = (struct ms_stack_mapping){.from = &reader.decoder.contents.stacks,
                                              .into = &profile->stacks,
                                              .map_frame = import_frame,
                                              .context = &reader};
    if (selection->filter.thread_count)
        find_wanted_threads(&reader, file);
    int result = ms_capture_decoder_open(&reader.decoder, file, err) ?: begin(&reader, err);
    if (result == 0) {
        result = read_chunks(&reader, err);
        finish(&reader);
    }
    ms_capture_decoder_close(&reader.decoder);
    ms_stack_mapping_free(&reader.stacks);
    ms_vec_free(&reader.frames);
    ms_vec_free(&reader.threads);
    ms_vec_free(&reader.wanted_threads);
    ms_vec_free(&reader.sizes_at_start);
    return result;
}
