#include "memspy/memory/allocator_stats.h"

#include <string.h>

#include "memspy/alloc/musl_heap.h"
#include "memspy/base/clock.h"
#include "memspy/target/arch.h"

_Static_assert(MS_BUCKET_FIRST_BIN == MS_SIZE_CLASS_COUNT, "a bucket for each size class");
_Static_assert(MS_BUCKET_MAPPED == MS_BUCKET_FIRST_BIN + MS_CHUNK_BIN_COUNT, "and for each bin");

/*
 * The readings that search for pymalloc's pools before they are called a blind spot. Fewer may miss
 * those of a process that is starting; more repeat a search that cannot succeed.
 */
#define POOL_SEARCHES_MAX 4
/*
 * Consecutive failures to walk malloc's heaps before they are called a blind spot. With fewer, a
 * busy heap is reported as unreadable. With more, an unreadable one is reported late.
 */
#define TORN_HEAPS_MAX 8
/*
 * Growth is counted from the lowest level in the last one to two of these intervals. If longer,
 * growth that has ended keeps drawing samples. If shorter, a slow leak stays below MS_GROWTH_MIN.
 */
#define BASELINE_INTERVAL (120 * MS_SECOND)

static void find_allocators(struct ms_allocator_stats *stats)
{
    struct ms_allocator_info *allocators = &stats->allocators;
    if (!allocators->has_searched)
        ms_libc_find(&stats->process.reader, &stats->maps, &allocators->libc);
    if (!allocators->pools.lists && stats->readings < POOL_SEARCHES_MAX)
        ms_pools_find(&stats->process.reader, &stats->runtime, &allocators->pools);
    allocators->has_searched = true;
}

static uint64_t free_bytes(uint64_t bytes, const uint64_t *in_use, size_t count)
{
    for (size_t i = 0; i < count; i++)
        bytes -= MS_MIN(bytes, in_use[i]);
    return bytes;
}

/* Fills in pymalloc's buckets. Returns the bytes in its arenas, or MS_UNKNOWN_LEVEL. */
static uint64_t count_pools(struct ms_allocator_stats *stats, struct ms_stats_sample *sample)
{
    struct ms_pools_usage usage;
    bool is_free_threaded = stats->runtime.version.free_threaded;
    if (!stats->allocators.pools.lists) {
        if (!is_free_threaded && stats->readings < POOL_SEARCHES_MAX)
            return MS_UNKNOWN_LEVEL;
        sample->blind_spots |= is_free_threaded ? MS_BLIND_FREE_THREADED : MS_BLIND_NO_POOLS;
        return 0;
    }
    if (!ms_pools_count(&stats->process.bulk_reader, &stats->allocators.pools, &usage))
        return MS_UNKNOWN_LEVEL;
    memcpy(sample->levels.of + MS_BUCKET_FIRST_CLASS, usage.in_use, sizeof(usage.in_use));
    sample->levels.of[MS_LEVEL_FREE_IN_PYTHON] =
        free_bytes(usage.arena_bytes, usage.in_use, MS_COUNT(usage.in_use));
    return usage.arena_bytes;
}

/* Fills in malloc's buckets. Returns the bytes in its heaps. */
static uint64_t count_heaps(struct ms_allocator_stats *stats, struct ms_stats_sample *sample)
{
    const struct ms_libc *libc = &stats->allocators.libc;
    struct ms_malloc_usage usage;
    bool is_whole = (libc->is_musl ? ms_musl_count : ms_malloc_count)(&stats->process.bulk_reader,
                                                                      &stats->maps, &usage);
    stats->torn_heaps = is_whole ? 0 : stats->torn_heaps + 1;
    if (is_whole && libc->image.start) {
        memcpy(sample->levels.of + MS_BUCKET_FIRST_BIN, usage.in_use, sizeof(usage.in_use));
        sample->levels.of[MS_LEVEL_FREE_IN_MALLOC] =
            free_bytes(usage.mapped_bytes, usage.in_use, MS_COUNT(usage.in_use));
    }
    sample->is_musl = libc->is_musl;
    if (libc->other_malloc.start || !libc->image.start) {
        sample->blind_spots |= MS_BLIND_OTHER_MALLOC;
        sample->other_malloc = libc->other_malloc.start ? ms_strdup(libc->other_malloc_name) : NULL;
    } else if (stats->torn_heaps >= TORN_HEAPS_MAX) {
        sample->blind_spots |= MS_BLIND_UNREAD_HEAP;
    }
    return usage.mapped_bytes;
}

/*
 * Returns how much of @mapping is a stack. A thread's stack lies above a guard, and the kernel may
 * have merged it with the next mapping. musl's stacks have no usual size, so they are not told from
 * what they are merged with.
 */
static uint64_t stack_bytes_in(const struct ms_maps *maps, const struct ms_mapping *mapping,
                               bool is_musl)
{
    const struct ms_mapping *guard = mapping - 1;
    uint64_t size = mapping->end - mapping->start;
    if (ms_is_first_stack(mapping))
        return size;
    bool is_guarded = mapping > maps->mappings.items && !mapping->inode && !guard->inode &&
                      !guard->readable && guard->end == mapping->start &&
                      guard->end - guard->start >= MS_STACK_GUARD_MIN &&
                      guard->end - guard->start <= MS_STACK_GUARD_MAX;
    return is_guarded && !is_musl ? MS_MIN(size, MS_USUAL_STACK_SIZE) : 0;
}

/* Fills in the counts of mappings. Returns the readable bytes, without stacks and libraries. */
static uint64_t count_mappings(const struct ms_maps *maps, struct ms_stats_sample *sample)
{
    struct ms_map by_path = {0};
    const char *repeated = NULL;
    uint64_t repeats = 0;
    uint64_t bytes = 0;
    struct ms_map libraries = {0};
    ms_vec_each(mapping, &maps->mappings) {
        if (mapping->executable && mapping->inode)
            ms_map_put(&libraries, mapping->inode);
    }
    ms_vec_each(mapping, &maps->mappings) {
        if (mapping->readable && !ms_map_find(&libraries, mapping->inode))
            bytes += mapping->end - mapping->start - stack_bytes_in(maps, mapping, sample->is_musl);
        if (!mapping->inode)
            continue;
        uint64_t key = ms_hash_bytes(mapping->path, strlen(mapping->path));
        if (++ms_map_put(&by_path, key)->number > repeats) {
            repeats++;
            repeated = mapping->path;
        }
    }
    ms_map_free(&by_path);
    ms_map_free(&libraries);
    sample->levels.of[MS_LEVEL_MAPPINGS] = maps->mappings.count;
    sample->levels.of[MS_LEVEL_REPEATS] = repeats;
    sample->repeated_file = repeated ? ms_strdup(repeated) : NULL;
    return bytes;
}

/* Updates each bucket's growth. The least of a few readings leaves out short spikes. */
static void follow_growth(struct ms_allocator_stats *stats, const struct ms_stats_sample *sample)
{
    stats->recent[stats->readings++ % MS_RECENT_READINGS] = sample->levels;
    bool moves_on = sample->time >= stats->baseline_due;
    for (size_t bucket = 0; bucket < MS_BUCKET_COUNT; bucket++) {
        uint64_t level = MS_UNKNOWN_LEVEL;
        for (size_t i = 0; i < MS_MIN(stats->readings, MS_RECENT_READINGS); i++)
            level = MS_MIN(level, stats->recent[i].of[bucket]);
        uint64_t *baseline = &stats->baseline.of[bucket];
        uint64_t *next = &stats->next_baseline.of[bucket];
        if (moves_on) {
            *baseline = stats->baseline_due ? *next : level;
            *next = level;
        }
        *baseline = MS_MIN(*baseline, level);
        *next = MS_MIN(*next, level);
        if (level != MS_UNKNOWN_LEVEL)
            stats->allocators.growth[bucket] = level - *baseline;
    }
    if (moves_on)
        stats->baseline_due = sample->time + BASELINE_INTERVAL;
}

static bool is_ending(struct ms_allocator_stats *stats)
{
    return stats->allocators.is_ending =
               !ms_process_runs_same_program(&stats->process) ||
               ms_runtime_is_ending(&stats->process.reader, &stats->runtime);
}

bool ms_allocator_stats_read(struct ms_allocator_stats *stats, struct ms_stats_sample *ret)
{
    struct ms_error ignored;
    uint64_t *levels = ret->levels.of;
    *ret = (struct ms_stats_sample){.time = ms_now()};
    for (size_t level = 0; level < MS_LEVEL_COUNT; level++)
        levels[level] = MS_UNKNOWN_LEVEL;
    if (is_ending(stats) || ms_maps_read(&stats->maps, &stats->process, &ignored) < 0)
        return false;
    /* Search before taking the resident size, since the search makes pages resident. */
    find_allocators(stats);
    levels[MS_LEVEL_RESIDENT] = ms_process_resident(&stats->process).all ?: MS_UNKNOWN_LEVEL;
    levels[MS_LEVEL_THREADS] = ms_process_thread_count(&stats->process);
    levels[MS_LEVEL_DESCRIPTORS] = ms_process_descriptor_count(&stats->process) ?: MS_UNKNOWN_LEVEL;

    uint64_t arenas = count_pools(stats, ret);
    uint64_t heaps = count_heaps(stats, ret);
    uint64_t mapped = count_mappings(&stats->maps, ret);
    if (arenas <= mapped && heaps <= mapped - arenas)
        levels[MS_BUCKET_MAPPED] = mapped - arenas - heaps;
    follow_growth(stats, ret);
    if (!is_ending(stats))
        return true;
    free(ret->repeated_file);
    free(ret->other_malloc);
    return false;
}

void ms_allocator_stats_close(struct ms_allocator_stats *stats)
{
    ms_process_close(&stats->process);
    ms_maps_free(&stats->maps);
}
