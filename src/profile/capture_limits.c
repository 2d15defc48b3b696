#include "memspy/profile/capture_limits.h"

#include <string.h>

#include "memspy/base/text.h"
#include "memspy/profile/capture_decoder.h"
#include "profile/capture.pb-c.h"

/*
 * Each thread allows this many samples per byte of the file: threads share a tick, and each tick's
 * random date takes some bits.
 */
#define SAMPLES_PER_BYTE_AND_THREAD 8
/* A frame counts once more in a sample for each so many bytes of its function and file names. */
#define FRAME_TEXT_UNIT 256

enum item {
    UNPACKED_BYTES,
    STRINGS,
    TEXT_BYTES,
    FRAMES,
    STACKS,
    DEEPEST_STACK,
    PROCESSES,
    THREADS,
    SAMPLES,
    SAMPLED_FRAMES,
    SIZES,
    PAGE_CHANGES,
    ENDS,
    EVENTS,
    INTERVALS,
    BLOCKS,
    LEVEL_READINGS,
    ITEM_COUNT,
};

/*
 * A limit is its base plus so much for each byte of the file, since a cut of a ring can be as large
 * as the ring. Each row of a real table costs some bits, except for stacks in a deep recursion and
 * samples of sleeping threads. Of those the writer puts 16,384 in a block, which has over 30 bytes.
 */
static const struct limit {
    const char *name;
    uint64_t base;
    uint64_t per_byte;
} limits[] = {
    [UNPACKED_BYTES] = {"bytes when unpacked", 64 << 20, 4096},
    [STRINGS] = {"strings", 200000, 16},
    [TEXT_BYTES] = {"bytes of names", 16 << 20, 4096},
    [FRAMES] = {"frames", 100000, 8},
    [STACKS] = {"stacks", 500000, 560},
    [DEEPEST_STACK] = {"frames in one stack", 1700000, 0},
    [PROCESSES] = {"processes", 20000, 2},
    [THREADS] = {"threads", 20000, 2},
    [SAMPLES] = {"samples", 2000000, 560},
    [SAMPLED_FRAMES] = {"frames in all its samples", 100000000, 65536},
    [SIZES] = {"resident sizes", 500000, 16},
    [PAGE_CHANGES] = {"changes to page samples", 200000, 16},
    [ENDS] = {"ends of processes", 20000, 2},
    [EVENTS] = {"events", 20000, 2},
    [INTERVALS] = {"intervals", 100000, 4},
    [BLOCKS] = {"allocations", 100000, 16},
    [LEVEL_READINGS] = {"readings of allocators", 50000, 10},
};

struct totals {
    uint64_t of[ITEM_COUNT];
    /* The tables below are indexed as in the file. */
    ms_ids string_sizes;
    ms_ids frame_sizes; /* in frames, with long names counted by FRAME_TEXT_UNIT */
    ms_ids stack_sizes; /* likewise */
    ms_ids last_stacks; /* of each thread */
};

/* The decoder refuses a longer table, so its rest need not be kept. */
static void add_row(ms_ids *table, uint64_t value)
{
    if (table->count <= MS_CAPTURE_ROWS_MAX)
        ms_vec_push(table, (uint32_t)MS_MIN(value, UINT32_MAX));
}

/* Returns 0 for a row that is missing, which can happen since nothing has been checked yet. */
static uint64_t row_of(const ms_ids *table, size_t index)
{
    return index < table->count ? table->items[index] : 0;
}

static void count_strings(struct totals *totals, ProtobufCBinaryData strings)
{
    totals->of[TEXT_BYTES] += strings.len;
    for (size_t at = 0, size; at < strings.len; at += size) {
        size = strnlen((const char *)strings.data + at, strings.len - at) + 1;
        totals->of[STRINGS]++;
        add_row(&totals->string_sizes, size);
    }
}

/* Reports repeat a string wherever it is used, so each use counts. */
static void count_uses(struct totals *totals, const uint32_t *ids, size_t count)
{
    for (size_t i = 0; i < count; i++)
        totals->of[TEXT_BYTES] += row_of(&totals->string_sizes, ids[i]);
}

static void count_frames(struct totals *totals, const MsPb__Frames *frames)
{
    totals->of[FRAMES] += frames->n_kind;
    count_uses(totals, frames->function, frames->n_function);
    count_uses(totals, frames->file, frames->n_file);
    count_uses(totals, frames->module, frames->n_module);
    count_uses(totals, frames->source, frames->n_source);
    for (size_t i = 0; i < MS_MIN(frames->n_function, frames->n_file); i++) {
        uint64_t text = row_of(&totals->string_sizes, frames->function[i]) +
                        row_of(&totals->string_sizes, frames->file[i]);
        add_row(&totals->frame_sizes, 1 + text / FRAME_TEXT_UNIT);
    }
}

static void count_stacks(struct totals *totals, const MsPb__Stacks *stacks)
{
    ms_ids *sizes = &totals->stack_sizes;
    totals->of[STACKS] += stacks->n_caller;
    for (size_t i = 0; i < MS_MIN(stacks->n_caller, stacks->n_frame); i++) {
        uint64_t size = row_of(sizes, sizes->count - stacks->caller[i]) +
                        row_of(&totals->frame_sizes, stacks->frame[i]);
        totals->of[DEEPEST_STACK] = MS_MAX(totals->of[DEEPEST_STACK], size);
        add_row(sizes, size);
    }
}

/* Several formats spell out a thread's whole stack each time that it changes. */
static void count_samples(struct totals *totals, const MsPb__Samples *samples)
{
    ms_ids *last = &totals->last_stacks;
    totals->of[SAMPLES] += samples->n_date;
    ms_vec_lengthen(last, MS_MIN(totals->of[THREADS], MS_CAPTURE_ROWS_MAX));
    for (size_t i = 0; i < MS_MIN(samples->n_thread, samples->n_stack); i++) {
        uint32_t thread = samples->thread[i];
        if (thread >= last->count || last->items[thread] == samples->stack[i])
            continue;
        last->items[thread] = samples->stack[i];
        totals->of[SAMPLED_FRAMES] += row_of(&totals->stack_sizes, samples->stack[i]);
    }
}

static void count_chunk(struct totals *totals, const MsPb__Chunk *chunk)
{
    count_strings(totals, chunk->strings);
    if (chunk->frames)
        count_frames(totals, chunk->frames);
    for (size_t i = 0; i < chunk->n_processes; i++) {
        const MsPb__Process *row = chunk->processes[i];
        count_uses(totals, (uint32_t[]){row->command, row->python_version}, 2);
    }
    for (size_t i = 0; i < chunk->n_threads; i++) {
        const MsPb__Thread *row = chunk->threads[i];
        totals->of[THREADS] += row->index == totals->of[THREADS];
        count_uses(totals, (uint32_t[]){row->name, row->kernel_name}, 2);
    }
    for (size_t i = 0; i < chunk->n_level_readings; i++) {
        const MsPb__LevelReading *row = chunk->level_readings[i];
        count_uses(totals, (uint32_t[]){row->repeated_file, row->other_malloc}, 2);
    }
    for (size_t i = 0; i < chunk->n_events; i++)
        count_uses(totals, (uint32_t[]){chunk->events[i]->text, chunk->events[i]->file}, 2);
    if (chunk->stacks)
        count_stacks(totals, chunk->stacks);
    if (chunk->samples)
        count_samples(totals, chunk->samples);
    totals->of[PROCESSES] += chunk->n_processes;
    totals->of[SIZES] += chunk->sizes ? chunk->sizes->n_date : 0;
    totals->of[PAGE_CHANGES] += chunk->pages ? chunk->pages->n_date : 0;
    totals->of[ENDS] += chunk->n_ends;
    totals->of[EVENTS] += chunk->n_events;
    totals->of[INTERVALS] += chunk->n_intervals;
    totals->of[BLOCKS] += chunk->blocks ? chunk->blocks->n_date : 0;
    totals->of[LEVEL_READINGS] += chunk->n_level_readings;
}

static int check_totals(const struct totals *totals, size_t file_size, struct ms_error *err)
{
    for (enum item item = 0; item < ITEM_COUNT; item++) {
        uint64_t per_byte = limits[item].per_byte;
        if (item == SAMPLES)
            per_byte = MS_MIN(per_byte, SAMPLES_PER_BYTE_AND_THREAD * totals->of[THREADS]);
        uint64_t limit = limits[item].base + per_byte * file_size;
        if (totals->of[item] > limit)
            return ms_fail(err, MS_ERR_BAD_FILE,
                           "is not as memspy writes captures: it has more than %s %s, which is the "
                           "limit for a file of %s",
                           ms_count_text(limit).text, limits[item].name,
                           ms_size_text(file_size).text);
    }
    return 0;
}

int ms_capture_check_limits(struct ms_bytes file, struct ms_error *err)
{
    struct ms_block_reader blocks;
    struct totals totals = {0};
    struct ms_error damage;
    int result = 0;
    /* The number 0 stands for no string, and for the empty stack. */
    add_row(&totals.string_sizes, 0);
    add_row(&totals.stack_sizes, 0);
    bool is_sound = ms_block_reader_open(&blocks, file, &damage) == 0;
    while (is_sound && result == 0 && ms_block_next(&blocks, &damage) > 0 &&
           ms_block_unpack(&blocks, &damage) == 0) {
        struct ms_pool pool = {0};
        const MsPb__Chunk *chunk = ms_chunk_unpack(&blocks.chunk, &pool);
        is_sound = chunk;
        if (is_sound) {
            totals.of[UNPACKED_BYTES] += blocks.chunk.count;
            count_chunk(&totals, chunk);
            result = check_totals(&totals, file.size, err);
        }
        ms_pool_free(&pool);
    }
    ms_block_reader_free(&blocks);
    ms_vec_free(&totals.string_sizes);
    ms_vec_free(&totals.frame_sizes);
    ms_vec_free(&totals.stack_sizes);
    ms_vec_free(&totals.last_stacks);
    return result;
}
