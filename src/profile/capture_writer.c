#include "memspy/profile/capture_writer.h"

#include <string.h>

#include "memspy/base/clock.h"
#include "memspy/base/pool.h"
#include "memspy/profile/capture_blocks.h"
#include "memspy/profile/size_columns.h"
#include "profile/capture.pb-c.h"

/*
 * Limits on a chunk's rows of each table, on its strings, and on the bytes of one string. Together
 * they keep a chunk well under the size that readers accept.
 */
#define ROWS_MAX 16384
#define STRING_BYTES_MAX ((size_t)1 << 20)
#define STRING_LENGTH_MAX 65536

struct ms_capture_writer {
    struct ms_block_writer blocks;
    struct ms_map string_ids; /* by the profile's pointer */
    uint32_t string_count;
    uint64_t complete_until;
    /* How much of each table has been written. */
    size_t frames, stacks, processes, threads;
    /*
     * The latest date in each table, in microseconds. The next is stored as a difference from it.
     */
    int64_t sample_date, size_date, interval_date, block_date, level_reading_date, page_date,
        end_date;

    /* The state of the current call of ms_capture_write. */
    const struct ms_profile *profile;
    size_t renamings, samples, sizes, intervals, block_events, level_readings, page_changes, ends,
        events;
    MsPb__Chunk chunk;
    ms_buffer strings;
    struct ms_pool pool;
};

struct ms_capture_writer *ms_capture_writer_create(void)
{
    struct ms_capture_writer *writer = ms_alloc(sizeof(*writer));
    writer->stacks = MS_EMPTY_STACK + 1;
    return writer;
}

void ms_capture_writer_destroy(struct ms_capture_writer *writer)
{
    if (!writer)
        return;
    ms_block_writer_free(&writer->blocks);
    ms_map_free(&writer->string_ids);
    ms_vec_free(&writer->strings);
    free(writer);
}

static uint32_t add_string(struct ms_capture_writer *writer, const char *text)
{
    ms_buffer_add(&writer->strings, text, strnlen(text, STRING_LENGTH_MAX));
    ms_vec_push(&writer->strings, 0);
    return ++writer->string_count;
}

/* Returns the id of @text, which is added if new. It must be interned in the profile. */
static uint32_t string_id(struct ms_capture_writer *writer, const char *text)
{
    if (!text)
        return 0;
    struct ms_map_entry *entry = ms_map_put(&writer->string_ids, (uintptr_t)text);
    entry->number = entry->number ?: add_string(writer, text);
    return (uint32_t)entry->number;
}

static bool has_room(const struct ms_capture_writer *writer)
{
    return writer->strings.count < STRING_BYTES_MAX;
}

static size_t rows_due(size_t written, size_t count)
{
    return count > written ? MS_MIN(count - written, ROWS_MAX) : 0;
}

static int64_t step_to(int64_t *previous, uint64_t date)
{
    int64_t step = (int64_t)(date / MS_MICROSECOND) - *previous;
    *previous += step;
    return step;
}

/* Each add function below adds as much of one table as fits, and returns whether that was all. */

static bool add_frames(struct ms_capture_writer *writer)
{
    const struct ms_profile *profile = writer->profile;
    size_t due = rows_due(writer->frames, profile->frames.count);
    if (!due)
        return true;
    const struct ms_frame *frames = profile->frames.items + writer->frames;
    size_t rows = 0;
    for (; rows < due && has_room(writer); rows++) {
        string_id(writer, frames[rows].function);
        string_id(writer, frames[rows].file);
        string_id(writer, frames[rows].module);
        string_id(writer, frames[rows].source);
    }

    MsPb__Frames *table = writer->chunk.frames =
        ms_pool_new(&writer->pool, MsPb__Frames, MS_PB__FRAMES__INIT);
    ms_pool_repeat(&writer->pool, table, kind, rows);
    ms_pool_repeat(&writer->pool, table, flags, rows);
    ms_pool_repeat(&writer->pool, table, line, rows);
    ms_pool_repeat(&writer->pool, table, function, rows);
    ms_pool_repeat(&writer->pool, table, file, rows);
    ms_pool_repeat(&writer->pool, table, module, rows);
    ms_pool_repeat(&writer->pool, table, source, rows);
    for (size_t i = 0; i < rows; i++) {
        table->kind[i] = frames[i].kind;
        table->flags[i] = (uint32_t)(frames[i].inlined | frames[i].source_changed << 1);
        table->line[i] = (uint32_t)MS_MAX(frames[i].line, 0);
        table->function[i] = string_id(writer, frames[i].function);
        table->file[i] = string_id(writer, frames[i].file);
        table->module[i] = string_id(writer, frames[i].module);
        table->source[i] = string_id(writer, frames[i].source);
    }
    writer->frames += rows;
    return writer->frames == profile->frames.count;
}

static bool add_stacks(struct ms_capture_writer *writer)
{
    const struct ms_stack_tree *tree = &writer->profile->stacks;
    size_t rows = rows_due(writer->stacks, tree->nodes.count);
    if (!rows)
        return true;
    MsPb__Stacks *table = writer->chunk.stacks =
        ms_pool_new(&writer->pool, MsPb__Stacks, MS_PB__STACKS__INIT);
    ms_pool_repeat(&writer->pool, table, caller, rows);
    ms_pool_repeat(&writer->pool, table, frame, rows);
    for (size_t i = 0; i < rows; i++, writer->stacks++) {
        table->caller[i] = (uint32_t)writer->stacks - tree->nodes.items[writer->stacks].caller;
        table->frame[i] = tree->nodes.items[writer->stacks].frame;
    }
    return writer->stacks == tree->nodes.count;
}

static bool add_processes(struct ms_capture_writer *writer)
{
    const struct ms_profile *profile = writer->profile;
    MsPb__Chunk *chunk = &writer->chunk;
    size_t due = rows_due(writer->processes, profile->processes.count);
    ms_pool_repeat(&writer->pool, chunk, processes, due);
    for (chunk->n_processes = 0; chunk->n_processes < due && has_room(writer);) {
        const struct ms_profiled_process *process = &profile->processes.items[writer->processes++];
        MsPb__Process *row = chunk->processes[chunk->n_processes++] =
            ms_pool_new(&writer->pool, MsPb__Process, MS_PB__PROCESS__INIT);
        row->serial = process->serial;
        row->pid = process->pid;
        row->inner_pid = process->inner_pid;
        row->parent = process->parent;
        row->command = string_id(writer, process->command);
        row->python_version = string_id(writer, process->python_version);
        row->free_threaded = process->free_threaded;
    }
    return writer->processes == profile->processes.count;
}

static bool add_threads(struct ms_capture_writer *writer)
{
    const struct ms_profile *profile = writer->profile;
    const ms_ids *renamed = &profile->renamed_threads;
    MsPb__Chunk *chunk = &writer->chunk;
    size_t due =
        rows_due(writer->threads + writer->renamings, profile->threads.count + renamed->count);
    ms_pool_repeat(&writer->pool, chunk, threads, due);
    for (chunk->n_threads = 0; chunk->n_threads < due && has_room(writer);) {
        MsPb__Thread *row = chunk->threads[chunk->n_threads++] =
            ms_pool_new(&writer->pool, MsPb__Thread, MS_PB__THREAD__INIT);
        row->index = writer->threads < profile->threads.count ? (uint32_t)writer->threads++
                                                              : renamed->items[writer->renamings++];
        const struct ms_thread *thread = &profile->threads.items[row->index];
        row->serial = thread->serial;
        row->process = thread->process;
        row->tid = thread->tid;
        row->inner_tid = thread->inner_tid;
        row->name = string_id(writer, thread->name);
        row->kernel_name = string_id(writer, thread->kernel_name);
    }
    return writer->threads == profile->threads.count && writer->renamings == renamed->count;
}

static bool add_samples(struct ms_capture_writer *writer)
{
    const ms_timed_samples *samples = &writer->profile->timeline.samples;
    size_t rows = rows_due(writer->samples, samples->count);
    if (!rows)
        return true;
    MsPb__Samples *table = writer->chunk.samples =
        ms_pool_new(&writer->pool, MsPb__Samples, MS_PB__SAMPLES__INIT);
    ms_pool_repeat(&writer->pool, table, date, rows);
    ms_pool_repeat(&writer->pool, table, weight, rows);
    ms_pool_repeat(&writer->pool, table, thread, rows);
    ms_pool_repeat(&writer->pool, table, stack, rows);
    ms_pool_repeat(&writer->pool, table, state, rows);
    ms_pool_repeat(&writer->pool, table, cpu_microseconds, rows);
    for (size_t i = 0; i < rows; i++) {
        const struct ms_timed_sample *sample = &samples->items[writer->samples++];
        table->date[i] = step_to(&writer->sample_date, sample->date);
        table->weight[i] = MS_MAX(sample->weight, 1);
        table->cpu_microseconds[i] = sample->cpu_time / MS_MICROSECOND;
        table->thread[i] = sample->thread;
        table->stack[i] = sample->stack;
        table->state[i] = sample->state;
    }
    return writer->samples == samples->count;
}

static bool add_sizes(struct ms_capture_writer *writer)
{
    const struct ms_timeline *timeline = &writer->profile->timeline;
    size_t rows = rows_due(writer->sizes, timeline->sizes.count);
    if (!rows)
        return true;
    MsPb__Sizes *table = writer->chunk.sizes =
        ms_pool_new(&writer->pool, MsPb__Sizes, MS_PB__SIZES__INIT);
    ms_pool_repeat(&writer->pool, table, date, rows);
    ms_pool_repeat(&writer->pool, table, process, rows);
    ms_pool_repeat(&writer->pool, table, kibibytes, rows);
    for (size_t i = 0; i < rows; i++) {
        struct ms_resident_size size = timeline->sizes.items[writer->sizes++];
        table->date[i] = step_to(&writer->size_date, size.date);
        table->process[i] = size.process;
        table->kibibytes[i] = size.bytes >> 10;
        struct ms_size_columns columns = ms_size_columns_of(table, &size.details);
        for (size_t j = 0; j < MS_COUNT(columns.each); j++) {
            struct ms_size_column column = columns.each[j];
            if (*column.detail >> 10 && !*column.count) {
                *column.values = ms_pool_take(&writer->pool, rows * sizeof(**column.values));
                *column.count = rows;
            }
            if (*column.count)
                (*column.values)[i] = *column.detail >> 10;
        }
    }
    return writer->sizes == timeline->sizes.count;
}

static bool add_page_changes(struct ms_capture_writer *writer)
{
    const struct ms_timeline *timeline = &writer->profile->timeline;
    size_t rows = rows_due(writer->page_changes, timeline->page_changes.count);
    if (!rows)
        return true;
    MsPb__Pages *table = writer->chunk.pages =
        ms_pool_new(&writer->pool, MsPb__Pages, MS_PB__PAGES__INIT);
    ms_pool_repeat(&writer->pool, table, date, rows);
    ms_pool_repeat(&writer->pool, table, microseconds, rows);
    ms_pool_repeat(&writer->pool, table, thread, rows);
    ms_pool_repeat(&writer->pool, table, stack, rows);
    ms_pool_repeat(&writer->pool, table, kind, rows);
    ms_pool_repeat(&writer->pool, table, kibibytes, rows);
    for (size_t i = 0; i < rows; i++) {
        const struct ms_page_change *change = &timeline->page_changes.items[writer->page_changes++];
        table->date[i] = step_to(&writer->page_date, change->date);
        table->microseconds[i] = change->date / MS_MICROSECOND - change->since / MS_MICROSECOND;
        table->thread[i] = change->thread;
        table->stack[i] = change->stack;
        table->kind[i] = change->kind;
        table->kibibytes[i] = change->bytes / 1024;
    }
    return writer->page_changes == timeline->page_changes.count;
}

static bool add_ends(struct ms_capture_writer *writer)
{
    const struct ms_timeline *timeline = &writer->profile->timeline;
    size_t rows = rows_due(writer->ends, timeline->ends.count);
    ms_pool_repeat(&writer->pool, &writer->chunk, ends, rows);
    for (size_t i = 0; i < rows; i++) {
        const struct ms_end *end = &timeline->ends.items[writer->ends++];
        MsPb__End *row = writer->chunk.ends[i] =
            ms_pool_new(&writer->pool, MsPb__End, MS_PB__END__INIT);
        row->date = step_to(&writer->end_date, end->date);
        row->process = end->process;
        row->cause = end->facts.cause;
        row->code = (uint32_t)end->facts.code;
        row->by_oom_killer = end->facts.by_oom_killer;
        row->kibibytes = end->facts.resident >> 10;
        row->stack = end->stack;
    }
    return writer->ends == timeline->ends.count;
}

static bool add_events(struct ms_capture_writer *writer)
{
    const ms_events *events = &writer->profile->timeline.events;
    MsPb__Chunk *chunk = &writer->chunk;
    size_t due = rows_due(writer->events, events->count);
    ms_pool_repeat(&writer->pool, chunk, events, due);
    for (chunk->n_events = 0; chunk->n_events < due && has_room(writer);) {
        const struct ms_event *event = &events->items[writer->events++];
        MsPb__Event *row = chunk->events[chunk->n_events++] =
            ms_pool_new(&writer->pool, MsPb__Event, MS_PB__EVENT__INIT);
        row->date = event->date / MS_MICROSECOND;
        row->kind = event->kind;
        row->process = event->process;
        row->tid = event->tid;
        row->stack = event->stack;
        row->text = string_id(writer, event->text);
        row->file = string_id(writer, event->file);
        row->microseconds = event->length / MS_MICROSECOND;
        row->over = event->is_over;
    }
    return writer->events == events->count;
}

static bool add_intervals(struct ms_capture_writer *writer)
{
    const struct ms_timeline *timeline = &writer->profile->timeline;
    size_t rows = rows_due(writer->intervals, timeline->intervals.count);
    ms_pool_repeat(&writer->pool, &writer->chunk, intervals, rows);
    for (size_t i = 0; i < rows; i++) {
        const struct ms_interval *interval = &timeline->intervals.items[writer->intervals++];
        const struct ms_stats *stats = &interval->stats;
        MsPb__Interval *row = writer->chunk.intervals[i] =
            ms_pool_new(&writer->pool, MsPb__Interval, MS_PB__INTERVAL__INIT);
        row->start = step_to(&writer->interval_date, interval->start);
        row->microseconds = (uint64_t)step_to(&writer->interval_date, interval->end);
        row->ticks = stats->ticks;
        row->missed_ticks = stats->missed_ticks;
        row->time = stats->time;
        row->samples = stats->samples;
        row->outside_python = stats->outside_python;
        row->retaken = stats->retaken;
        if (ms_dropped_samples(stats))
            memcpy(ms_pool_repeat(&writer->pool, row, dropped, MS_DROP_REASON_COUNT),
                   stats->dropped, sizeof(stats->dropped));
        row->stops = stats->stops;
        row->paused = stats->paused;
        row->active_ticks = stats->active_ticks;
        row->gil_ticks = stats->gil_ticks;
        row->longest_pause = stats->longest_pause;
        row->threads = stats->threads;
        row->without_gil = stats->without_gil;
        row->unread_processes = stats->unread_processes;
        row->allocations = stats->allocations;
        row->page_faults = stats->page_faults;
        row->has_python_children = stats->has_python_children;
        row->approximate = stats->approximate;
        row->lost_memory_events = stats->lost_memory_events;
        row->memory_cost = stats->memory_cost;
        row->memory_time = stats->memory_time;
        row->merged_ticks = stats->merged_ticks;
        row->cpu_time = stats->cpu_time;
        row->cpu_wait = stats->cpu_wait;
        row->unsampled_cpu = stats->unsampled_cpu;
        row->cpu_limit = stats->cpu_limit;
        row->quota_periods = stats->quota_periods;
        row->throttled_periods = stats->throttled_periods;
    }
    return writer->intervals == timeline->intervals.count;
}

static bool add_block_events(struct ms_capture_writer *writer)
{
    const struct ms_timeline *timeline = &writer->profile->timeline;
    size_t rows = rows_due(writer->block_events, timeline->blocks.count);
    if (!rows)
        return true;
    MsPb__Blocks *table = writer->chunk.blocks =
        ms_pool_new(&writer->pool, MsPb__Blocks, MS_PB__BLOCKS__INIT);
    ms_pool_repeat(&writer->pool, table, date, rows);
    ms_pool_repeat(&writer->pool, table, thread, rows);
    ms_pool_repeat(&writer->pool, table, stack, rows);
    ms_pool_repeat(&writer->pool, table, bucket, rows);
    ms_pool_repeat(&writer->pool, table, variant, rows);
    ms_pool_repeat(&writer->pool, table, change, rows);
    ms_pool_repeat(&writer->pool, table, microseconds, rows);
    ms_pool_repeat(&writer->pool, table, flags, rows);
    ms_pool_repeat(&writer->pool, table, size, rows);
    ms_pool_repeat(&writer->pool, table, bytes, rows);
    ms_pool_repeat(&writer->pool, table, replaced, rows);
    for (size_t i = 0; i < rows; i++) {
        const struct ms_block_event *event = &timeline->blocks.items[writer->block_events++];
        table->date[i] = step_to(&writer->block_date, event->date);
        table->thread[i] = event->thread;
        table->stack[i] = event->stack;
        table->bucket[i] = event->facts.bucket;
        table->variant[i] = event->facts.variant;
        table->change[i] = event->facts.change;
        table->microseconds[i] = event->facts.age / MS_MICROSECOND;
        table->flags[i] = event->facts.flags;
        table->size[i] = event->facts.size;
        table->bytes[i] = event->facts.bytes;
        table->replaced[i] = event->facts.bytes - event->facts.gain;
    }
    return writer->block_events == timeline->blocks.count;
}

static bool add_level_readings(struct ms_capture_writer *writer)
{
    const ms_level_readings *level_readings = &writer->profile->timeline.level_readings;
    MsPb__Chunk *chunk = &writer->chunk;
    size_t due =
        MS_MIN(rows_due(writer->level_readings, level_readings->count), ROWS_MAX / MS_LEVEL_COUNT);
    ms_pool_repeat(&writer->pool, chunk, level_readings, due);
    for (chunk->n_level_readings = 0; chunk->n_level_readings < due && has_room(writer);) {
        const struct ms_level_reading *level_reading =
            &level_readings->items[writer->level_readings++];
        MsPb__LevelReading *row = chunk->level_readings[chunk->n_level_readings++] =
            ms_pool_new(&writer->pool, MsPb__LevelReading, MS_PB__LEVEL_READING__INIT);
        row->date = step_to(&writer->level_reading_date, level_reading->date);
        row->process = level_reading->process;
        row->repeated_file = string_id(writer, level_reading->repeated_file);
        row->other_malloc = string_id(writer, level_reading->other_malloc);
        row->blind_spots = level_reading->blind_spots;
        row->is_musl = level_reading->is_musl;
        ms_pool_repeat(&writer->pool, row, levels, MS_LEVEL_COUNT);
        for (size_t level = 0; level < MS_LEVEL_COUNT; level++)
            row->levels[level] = level_reading->levels.of[level] + 1;
    }
    return writer->level_readings == level_readings->count;
}

static void add_recording(struct ms_capture_writer *writer)
{
    const struct ms_recording *recording = &writer->profile->recording;
    MsPb__Recording *row = writer->chunk.recording =
        ms_pool_new(&writer->pool, MsPb__Recording, MS_PB__RECORDING__INIT);
    row->id = recording->id;
    row->start = recording->start / MS_MICROSECOND;
    row->period = recording->period;
    row->mode = recording->mode;
    row->native = recording->native;
    row->memory = recording->memory;
    row->waits = recording->has_waits;
    row->launched = recording->is_launched;
    row->host = string_id(writer, recording->host);
    row->version = add_string(writer, MS_VERSION);
    writer->sample_date = writer->size_date = writer->interval_date = (int64_t)row->start;
    writer->block_date = writer->level_reading_date = (int64_t)row->start;
    writer->page_date = writer->end_date = (int64_t)row->start;
    writer->complete_until = recording->start;
}

static void send_chunk(struct ms_capture_writer *writer, ms_buffer *out)
{
    MsPb__Chunk *chunk = &writer->chunk;
    chunk->strings = (ProtobufCBinaryData){writer->strings.count, writer->strings.items};
    uint8_t *bytes = ms_pool_take(&writer->pool, ms_pb__chunk__get_packed_size(chunk));
    ms_block_write(&writer->blocks, (struct ms_bytes){bytes, ms_pb__chunk__pack(chunk, bytes)},
                   writer->complete_until, out);
    ms_pool_free(&writer->pool);
    writer->strings.count = 0;
    ms_pb__chunk__init(chunk);
}

void ms_capture_write(struct ms_capture_writer *writer, const struct ms_profile *profile, bool last,
                      ms_buffer *out)
{
    writer->profile = profile;
    writer->renamings = writer->samples = writer->sizes = writer->intervals = 0;
    writer->block_events = writer->level_readings = writer->page_changes = writer->ends = 0;
    writer->events = 0;
    ms_pb__chunk__init(&writer->chunk);
    if (!writer->blocks.compressor) {
        add_recording(writer);
        send_chunk(writer, out);
    }
    while (!(add_frames(writer) && add_stacks(writer) && add_processes(writer) &&
             add_threads(writer) && add_samples(writer) && add_sizes(writer) &&
             add_page_changes(writer) && add_ends(writer) && add_events(writer) &&
             add_block_events(writer) && add_level_readings(writer) && add_intervals(writer)))
        send_chunk(writer, out);

    writer->chunk.problem = string_id(writer, profile->recording.problem);
    writer->chunk.refusal = string_id(writer, profile->recording.refusal);
    writer->chunk.overflowed = profile->recording.overflowed;
    writer->chunk.last = last;
    writer->complete_until = profile->recording.end;
    send_chunk(writer, out);
}
