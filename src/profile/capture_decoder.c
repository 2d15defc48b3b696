#include "memspy/profile/capture_decoder.h"

#include <limits.h>
#include <string.h>

#include "memspy/base/clock.h"
#include "memspy/profile/size_columns.h"
#include "profile/capture.pb-c.h"

/*
 * Limits on what a file may claim, since a few bytes can claim any amount. They are far beyond what
 * memspy writes.
 */
#define UNPACKED_BYTES_MAX ((size_t)32 << 20)
#define CHUNK_STRINGS_MAX ((size_t)1 << 18)
#define STRING_BYTES_MAX ((size_t)512 << 20)
#define WEIGHT_MAX (UINT64_C(1) << 62)
#define PERIOD_MAX (3600 * MS_SECOND)
#define KIBIBYTES_MAX (UINT64_C(1) << 40)
#define BYTES_MAX (UINT64_C(1) << 53)

/* Each of the decode functions returns false for what memspy cannot have written. */

static bool find_string(const struct ms_capture_decoder *decoder, uint32_t id, const char **ret)
{
    *ret = id && id <= decoder->strings.count ? decoder->strings.items[id - 1] : NULL;
    return *ret || !id;
}

static bool find_text(const struct ms_capture_decoder *decoder, uint32_t id, const char **ret)
{
    return find_string(decoder, id, ret) && *ret;
}

/*
 * Adds @step to *@date, both in microseconds, and sets *@ret to the result in nanoseconds. Returns
 * false if it is out of range.
 */
static bool take_step(uint64_t *date, int64_t step, uint64_t *ret)
{
    *date += (uint64_t)step;
    *ret = *date * MS_MICROSECOND;
    return *date <= MS_CAPTURE_DATE_MAX;
}

static bool decode_strings(struct ms_capture_decoder *decoder, ProtobufCBinaryData strings)
{
    struct ms_strings *table = &decoder->contents.strings;
    if (strings.len && strings.data[strings.len - 1])
        return false;
    size_t most = decoder->strings.count + CHUNK_STRINGS_MAX;
    for (size_t at = 0; at < strings.len; at += strlen((char *)strings.data + at) + 1) {
        if (decoder->strings.count == most)
            return false;
        ms_vec_push(&decoder->strings, ms_intern(table, (char *)strings.data + at));
    }
    return decoder->strings.count <= MS_CAPTURE_ROWS_MAX && table->bytes <= STRING_BYTES_MAX;
}

static bool decode_recording(struct ms_capture_decoder *decoder, const MsPb__Recording *row)
{
    struct ms_recording *recording = &decoder->contents.recording;
    if (recording->period || !row)
        return recording->period && !row;
    if (!row->period || row->period > PERIOD_MAX || row->mode > MS_MODE_GIL ||
        row->start > MS_CAPTURE_DATE_MAX)
        return false;
    *recording = (struct ms_recording){.id = row->id,
                                       .start = row->start * MS_MICROSECOND,
                                       .period = row->period,
                                       .mode = (enum ms_mode)row->mode,
                                       .native = row->native,
                                       .memory = row->memory,
                                       .has_waits = row->waits,
                                       .is_launched = row->launched};
    decoder->sample_date = decoder->size_date = decoder->interval_date = row->start;
    decoder->block_date = decoder->level_reading_date = row->start;
    decoder->page_date = decoder->end_date = row->start;
    return find_string(decoder, row->host, &recording->host);
}

static bool decode_frames(struct ms_capture_decoder *decoder, const MsPb__Frames *table)
{
    size_t rows = table->n_kind;
    if (table->n_flags != rows || table->n_line != rows || table->n_function != rows ||
        table->n_file != rows || table->n_module != rows || table->n_source != rows)
        return false;
    for (size_t i = 0; i < rows; i++) {
        struct ms_frame frame = {.kind = (enum ms_frame_kind)table->kind[i],
                                 .inlined = table->flags[i] & 1,
                                 .source_changed = table->flags[i] & 2,
                                 .line = (int)table->line[i]};
        if (table->kind[i] > MS_FRAME_TRUNCATED || table->line[i] > INT_MAX ||
            !find_text(decoder, table->function[i], &frame.function) ||
            !find_string(decoder, table->file[i], &frame.file) ||
            !find_string(decoder, table->module[i], &frame.module) ||
            !find_string(decoder, table->source[i], &frame.source))
            return false;
        ms_vec_push(&decoder->contents.frames, frame);
    }
    return decoder->contents.frames.count <= MS_CAPTURE_ROWS_MAX;
}

static bool decode_stacks(struct ms_capture_decoder *decoder, const MsPb__Stacks *table)
{
    struct ms_stack_tree *tree = &decoder->contents.stacks;
    if (table->n_frame != table->n_caller)
        return false;
    for (size_t i = 0; i < table->n_caller; i++) {
        if (!table->caller[i] || table->caller[i] > tree->nodes.count ||
            table->frame[i] >= decoder->contents.frames.count)
            return false;
        struct ms_stack_node node = {.caller = (uint32_t)tree->nodes.count - table->caller[i],
                                     .frame = table->frame[i]};
        ms_vec_push(&tree->nodes, node);
    }
    return tree->nodes.count <= MS_CAPTURE_ROWS_MAX;
}

static bool decode_process(struct ms_capture_decoder *decoder, const MsPb__Process *row)
{
    struct ms_profiled_process process = {.serial = row->serial,
                                          .pid = row->pid,
                                          .inner_pid = row->inner_pid,
                                          .parent = row->parent,
                                          .free_threaded = row->free_threaded};
    if (row->pid < 0 || !find_text(decoder, row->command, &process.command) ||
        !find_text(decoder, row->python_version, &process.python_version))
        return false;
    ms_vec_push(&decoder->contents.processes, process);
    return decoder->contents.processes.count <= MS_CAPTURE_ROWS_MAX;
}

static bool decode_thread(struct ms_capture_decoder *decoder, const MsPb__Thread *row)
{
    struct ms_profile *contents = &decoder->contents;
    struct ms_thread thread = {.serial = row->serial,
                               .process = row->process,
                               .tid = row->tid,
                               .inner_tid = row->inner_tid};
    if (row->index > contents->threads.count || row->process >= contents->processes.count ||
        row->tid < 0 || !find_string(decoder, row->name, &thread.name) ||
        !find_text(decoder, row->kernel_name, &thread.kernel_name))
        return false;
    if (row->index == contents->threads.count)
        ms_vec_push(&contents->threads, thread);
    contents->threads.items[row->index].name = thread.name;
    ms_vec_push(&contents->renamed_threads, row->index);
    return contents->threads.count <= MS_CAPTURE_ROWS_MAX;
}

static bool decode_cpu_time(struct ms_capture_decoder *decoder, const MsPb__Samples *table,
                            size_t row, struct ms_timed_sample *sample)
{
    if (!table->n_cpu_microseconds) {
        sample->cpu_time = sample->state & MS_STATE_ACTIVE ? sample->weight : 0;
        return true;
    }
    if (table->cpu_microseconds[row] > (WEIGHT_MAX - decoder->weight) / MS_MICROSECOND)
        return false;
    sample->cpu_time = table->cpu_microseconds[row] * MS_MICROSECOND;
    sample->weight -= sample->weight == 1;
    decoder->weight += sample->cpu_time;
    return true;
}

static bool decode_samples(struct ms_capture_decoder *decoder, const MsPb__Samples *table)
{
    struct ms_profile *contents = &decoder->contents;
    size_t rows = table->n_date;
    if (table->n_weight != rows || table->n_thread != rows || table->n_stack != rows ||
        table->n_state != rows || (table->n_cpu_microseconds && table->n_cpu_microseconds != rows))
        return false;
    for (size_t i = 0; i < rows; i++) {
        struct ms_timed_sample sample = {.weight = table->weight[i],
                                         .stack = table->stack[i],
                                         .thread = table->thread[i],
                                         .state = table->state[i]};
        if (!take_step(&decoder->sample_date, table->date[i], &sample.date) || !sample.weight ||
            sample.weight > WEIGHT_MAX - decoder->weight ||
            table->thread[i] >= contents->threads.count || sample.stack == MS_EMPTY_STACK ||
            sample.stack >= contents->stacks.nodes.count)
            return false;
        decoder->weight += sample.weight;
        if (!decode_cpu_time(decoder, table, i, &sample))
            return false;
        ms_vec_push(&contents->timeline.samples, sample);
    }
    return true;
}

static bool decode_size_details(MsPb__Sizes *table, size_t row, struct ms_size_details *ret)
{
    struct ms_size_columns columns = ms_size_columns_of(table, ret);
    for (size_t i = 0; i < MS_COUNT(columns.each); i++) {
        struct ms_size_column column = columns.each[i];
        if (!*column.count)
            continue;
        if (*column.count != table->n_date || (*column.values)[row] > KIBIBYTES_MAX)
            return false;
        *column.detail = (*column.values)[row] << 10;
    }
    return true;
}

static bool decode_sizes(struct ms_capture_decoder *decoder, MsPb__Sizes *table)
{
    if (table->n_process != table->n_date || table->n_kibibytes != table->n_date)
        return false;
    for (size_t i = 0; i < table->n_date; i++) {
        struct ms_resident_size size = {.bytes = table->kibibytes[i] << 10,
                                        .process = table->process[i]};
        if (!take_step(&decoder->size_date, table->date[i], &size.date) ||
            table->kibibytes[i] > KIBIBYTES_MAX || !decode_size_details(table, i, &size.details) ||
            size.process >= decoder->contents.processes.count)
            return false;
        ms_vec_push(&decoder->contents.timeline.sizes, size);
    }
    return true;
}

static bool decode_page_changes(struct ms_capture_decoder *decoder, const MsPb__Pages *table)
{
    struct ms_profile *contents = &decoder->contents;
    size_t rows = table->n_date;
    if (table->n_microseconds != rows || table->n_thread != rows || table->n_stack != rows ||
        table->n_kind != rows || table->n_kibibytes != rows)
        return false;
    for (size_t i = 0; i < rows; i++) {
        struct ms_page_change change = {.stack = table->stack[i],
                                        .thread = table->thread[i],
                                        .kind = table->kind[i] > MS_PAGES_COARSE ? MS_PAGES_COARSE
                                                                                 : table->kind[i]};
        if (!take_step(&decoder->page_date, table->date[i], &change.date) ||
            table->microseconds[i] > decoder->page_date ||
            table->kibibytes[i] > (int64_t)KIBIBYTES_MAX ||
            table->kibibytes[i] < -(int64_t)KIBIBYTES_MAX ||
            change.thread >= contents->threads.count || change.stack == MS_EMPTY_STACK ||
            change.stack >= contents->stacks.nodes.count)
            return false;
        change.since = change.date - table->microseconds[i] * MS_MICROSECOND;
        change.bytes = table->kibibytes[i] * 1024;
        ms_vec_push(&contents->timeline.page_changes, change);
    }
    return true;
}

static bool decode_end(struct ms_capture_decoder *decoder, const MsPb__End *row)
{
    struct ms_profile *contents = &decoder->contents;
    struct ms_end end = {
        .process = row->process,
        .stack = row->stack,
        .facts = {.cause = row->cause > MS_END_SIGNAL ? MS_END_UNKNOWN : row->cause,
                  .code = (uint8_t)row->code,
                  .by_oom_killer = row->by_oom_killer,
                  .resident = row->kibibytes << 10}};
    if (!take_step(&decoder->end_date, row->date, &end.date) || row->kibibytes > KIBIBYTES_MAX ||
        end.process >= contents->processes.count || end.stack >= contents->stacks.nodes.count)
        return false;
    ms_vec_push(&contents->timeline.ends, end);
    return true;
}

static bool decode_event(struct ms_capture_decoder *decoder, const MsPb__Event *row)
{
    struct ms_profile *contents = &decoder->contents;
    struct ms_event event = {.date = row->date * MS_MICROSECOND,
                             .length = row->microseconds * MS_MICROSECOND,
                             .kind = row->kind,
                             .process = row->process,
                             .tid = row->tid,
                             .stack = row->stack,
                             .is_over = row->over};
    if (row->date > MS_CAPTURE_DATE_MAX || row->microseconds > MS_CAPTURE_DATE_MAX - row->date ||
        event.process >= contents->processes.count || event.stack >= contents->stacks.nodes.count ||
        !find_string(decoder, row->text, &event.text) ||
        !find_string(decoder, row->file, &event.file))
        return false;
    if (row->kind < MS_EVENT_DEATH)
        ms_vec_push(&contents->timeline.events, event);
    return true;
}

static bool decode_interval(struct ms_capture_decoder *decoder, const MsPb__Interval *row)
{
    struct ms_interval interval = {.stats = {.ticks = row->ticks,
                                             .missed_ticks = row->missed_ticks,
                                             .time = row->time,
                                             .samples = row->samples,
                                             .outside_python = row->outside_python,
                                             .retaken = row->retaken,
                                             .stops = row->stops,
                                             .paused = row->paused,
                                             .active_ticks = row->active_ticks,
                                             .gil_ticks = row->gil_ticks,
                                             .unread_processes = row->unread_processes,
                                             .allocations = row->allocations,
                                             .approximate = row->approximate,
                                             .page_faults = row->page_faults,
                                             .has_python_children = row->has_python_children,
                                             .lost_memory_events = row->lost_memory_events,
                                             .memory_cost = row->memory_cost,
                                             .memory_time = row->memory_time,
                                             .merged_ticks = row->merged_ticks,
                                             .cpu_time = row->cpu_time,
                                             .cpu_wait = row->cpu_wait,
                                             .unsampled_cpu = row->unsampled_cpu,
                                             .cpu_limit = row->cpu_limit,
                                             .quota_periods = row->quota_periods,
                                             .throttled_periods = row->throttled_periods,
                                             .longest_pause = row->longest_pause,
                                             .threads = row->threads,
                                             .without_gil = row->without_gil}};
    for (size_t i = 0; i < MS_MIN(row->n_dropped, MS_DROP_REASON_COUNT); i++)
        interval.stats.dropped[i] = row->dropped[i];
    if (!take_step(&decoder->interval_date, row->start, &interval.start) ||
        !take_step(&decoder->interval_date, (int64_t)row->microseconds, &interval.end) ||
        interval.end < interval.start)
        return false;
    ms_vec_push(&decoder->contents.timeline.intervals, interval);
    return true;
}

static bool decode_block_events(struct ms_capture_decoder *decoder, const MsPb__Blocks *table)
{
    struct ms_profile *contents = &decoder->contents;
    const size_t lengths[] = {table->n_thread,  table->n_stack,  table->n_bucket,
                              table->n_variant, table->n_change, table->n_microseconds,
                              table->n_flags,   table->n_size,   table->n_bytes,
                              table->n_replaced};
    for (size_t i = 0; i < MS_COUNT(lengths); i++) {
        if (lengths[i] != table->n_date)
            return false;
    }
    for (size_t i = 0; i < table->n_date; i++) {
        struct ms_block_event event = {.stack = table->stack[i],
                                       .thread = table->thread[i],
                                       .facts = {.change = (uint8_t)table->change[i],
                                                 .flags = (uint8_t)table->flags[i],
                                                 .bucket = (uint8_t)table->bucket[i],
                                                 .variant = (uint16_t)table->variant[i],
                                                 .age = table->microseconds[i] * MS_MICROSECOND,
                                                 .size = table->size[i],
                                                 .bytes = table->bytes[i],
                                                 .gain = table->bytes[i] - table->replaced[i]}};
        if (!take_step(&decoder->block_date, table->date[i], &event.date) ||
            event.thread >= contents->threads.count || event.stack == MS_EMPTY_STACK ||
            event.stack >= contents->stacks.nodes.count || table->bucket[i] >= MS_BUCKET_COUNT ||
            table->change[i] > MS_BLOCK_FOUND_FREE ||
            table->microseconds[i] > MS_CAPTURE_DATE_MAX || table->bytes[i] > BYTES_MAX ||
            table->replaced[i] > table->bytes[i])
            return false;
        ms_vec_push(&contents->timeline.blocks, event);
    }
    return true;
}

static bool decode_level_reading(struct ms_capture_decoder *decoder, const MsPb__LevelReading *row)
{
    struct ms_level_reading level_reading = {
        .process = row->process, .blind_spots = row->blind_spots, .is_musl = row->is_musl};
    for (size_t level = 0; level < MS_LEVEL_COUNT; level++) {
        uint64_t value = level < row->n_levels ? row->levels[level] : 0;
        if (value > BYTES_MAX)
            return false;
        level_reading.levels.of[level] = value - 1;
    }
    if (!take_step(&decoder->level_reading_date, row->date, &level_reading.date) ||
        row->process >= decoder->contents.processes.count ||
        !find_string(decoder, row->repeated_file, &level_reading.repeated_file) ||
        !find_string(decoder, row->other_malloc, &level_reading.other_malloc))
        return false;
    ms_vec_push(&decoder->contents.timeline.level_readings, level_reading);
    return decoder->contents.timeline.level_readings.count <= MS_CAPTURE_ROWS_MAX / MS_LEVEL_COUNT;
}

static bool decode_chunk(struct ms_capture_decoder *decoder, const MsPb__Chunk *chunk)
{
    struct ms_recording *recording = &decoder->contents.recording;
    bool sound = decode_strings(decoder, chunk->strings) &&
                 decode_recording(decoder, chunk->recording) &&
                 (!chunk->frames || decode_frames(decoder, chunk->frames)) &&
                 (!chunk->stacks || decode_stacks(decoder, chunk->stacks));
    for (size_t i = 0; sound && i < chunk->n_processes; i++)
        sound = decode_process(decoder, chunk->processes[i]);
    for (size_t i = 0; sound && i < chunk->n_threads; i++)
        sound = decode_thread(decoder, chunk->threads[i]);
    for (size_t i = 0; sound && i < chunk->n_intervals; i++)
        sound = decode_interval(decoder, chunk->intervals[i]);
    for (size_t i = 0; sound && i < chunk->n_level_readings; i++)
        sound = decode_level_reading(decoder, chunk->level_readings[i]);
    for (size_t i = 0; sound && i < chunk->n_ends; i++)
        sound = decode_end(decoder, chunk->ends[i]);
    for (size_t i = 0; sound && i < chunk->n_events; i++)
        sound = decode_event(decoder, chunk->events[i]);
    sound = sound && (!chunk->pages || decode_page_changes(decoder, chunk->pages)) &&
            (!chunk->blocks || decode_block_events(decoder, chunk->blocks)) &&
            (!chunk->samples || decode_samples(decoder, chunk->samples)) &&
            (!chunk->sizes || decode_sizes(decoder, chunk->sizes)) &&
            (!chunk->problem || find_text(decoder, chunk->problem, &recording->problem)) &&
            (!chunk->refusal || find_text(decoder, chunk->refusal, &recording->refusal));
    if (sound) {
        recording->overflowed |= chunk->overflowed;
        recording->cut = !chunk->last;
        recording->end = MS_MAX(recording->start, decoder->blocks.date);
    }
    return sound;
}

static void *take_within_budget(void *context, size_t size)
{
    struct ms_pool *pool = context;
    return size < UNPACKED_BYTES_MAX && pool->bytes + size < UNPACKED_BYTES_MAX
               ? ms_pool_take(pool, size)
               : NULL;
}

static void leave_to_pool(void *context, void *block)
{
    (void)context;
    (void)block;
}

const MsPb__Chunk *ms_chunk_unpack(const ms_buffer *bytes, struct ms_pool *pool)
{
    ProtobufCAllocator allocator = {take_within_budget, leave_to_pool, pool};
    return ms_pb__chunk__unpack(&allocator, bytes->count, bytes->items);
}

int ms_capture_decoder_next(struct ms_capture_decoder *decoder, struct ms_error *err)
{
    struct ms_block_reader *blocks = &decoder->blocks;
    struct ms_profile *contents = &decoder->contents;
    ms_timeline_clear(&contents->timeline);
    contents->renamed_threads.count = 0;
    if (contents->recording.period && !contents->recording.cut) {
        blocks->offset = blocks->next;
        return blocks->next == blocks->file.size
                   ? 0
                   : ms_block_damaged(blocks, "something follows the capture's end", err);
    }
    int found = ms_block_next(blocks, err);
    if (found <= 0)
        return found;
    if (ms_block_unpack(blocks, err) < 0)
        return -1;

    struct ms_pool pool = {0};
    const MsPb__Chunk *chunk = ms_chunk_unpack(&blocks->chunk, &pool);
    bool sound = chunk && decode_chunk(decoder, chunk);
    ms_pool_free(&pool);
    return sound ? 1 : ms_block_damaged(blocks, "a block's contents are inconsistent", err);
}

int ms_capture_decoder_open(struct ms_capture_decoder *decoder, struct ms_bytes file,
                            struct ms_error *err)
{
    *decoder = (struct ms_capture_decoder){0};
    ms_vec_push(&decoder->contents.stacks.nodes, (struct ms_stack_node){MS_EMPTY_STACK, 0});
    int found =
        ms_block_reader_open(&decoder->blocks, file, err) ?: ms_capture_decoder_next(decoder, err);
    if (!found)
        return ms_fail(err, MS_ERR_BAD_FILE, "was cut before anything was recorded in it");
    return found < 0 ? -1 : 0;
}

void ms_capture_decoder_close(struct ms_capture_decoder *decoder)
{
    ms_block_reader_free(&decoder->blocks);
    ms_profile_free(&decoder->contents);
    ms_vec_free(&decoder->strings);
}
