/* The sentences that the heap report's formats share. See heap.h. */
#include <inttypes.h>

#include "memspy/analysis/growth_parts.h"
#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/report/heap.h"

/* Free space is called fragmentation from this share of resident size, and this many bytes. */
#define FRAGMENTED_SHARE 0.25
#define FRAGMENTED_BYTES_MIN ((uint64_t)16 << 20)
/* This many bytes of it are worth telling at any share. */
#define FRAGMENTED_BYTES_ALWAYS ((uint64_t)128 << 20)
/* An allocator is named if it has 1/NAMED_SHARE of the free space. */
#define NAMED_SHARE 5
#define ESTIMATED_SHARE 0.1

static const struct {
    const char *name;
    const char *owner; /* for "N arenas of …" */
    const char *cure;
} arena_kinds[MS_ARENA_KIND_COUNT] = {
    [MS_ARENA_PYTHON] = {"python", "Python's allocator",
                         "Python gives back only an arena that is wholly empty. Make fewer "
                         "temporary objects at once, or do that work in a process that ends."},
    [MS_ARENA_MAIN] = {"glibc-main", "malloc's main arena",
                       "malloc gives back little that lies between blocks in use. Call "
                       "malloc_trim(0) after a peak, or set MALLOC_MMAP_THRESHOLD_=131072."},
    [MS_ARENA_THREAD] = {"glibc-thread", "malloc's threads",
                         "malloc keeps freed memory in the arena of the thread that had it. Set "
                         "MALLOC_ARENA_MAX=2, or call malloc_trim(0) after a peak."},
    [MS_ARENA_JEMALLOC] = {"jemalloc", "jemalloc's arenas",
                           "jemalloc gives pages back only as it is used. Set "
                           "background_thread:true in MALLOC_CONF, or its library's own variable."},
    [MS_ARENA_MIMALLOC] = {"mimalloc", "mimalloc's arenas",
                           "mimalloc gives pages back only as it is used. Set "
                           "MIMALLOC_PURGE_DELAY=0; in Arrow, call release_unused() on the pool."},
    [MS_ARENA_MUSL] = {"musl", "musl's malloc", MS_MUSL_FREE_SPACE_CURE},
};

const char *ms_arena_name(enum ms_arena_kind kind)
{
    return arena_kinds[kind].name;
}

bool ms_is_estimate(const struct ms_retainer *retainer)
{
    return (double)retainer->estimated > ESTIMATED_SHARE * (double)retainer->bytes;
}

char *ms_heap_cost_text(const struct ms_heap_snapshot *snapshot)
{
    ms_autofree char *pause =
        snapshot->pause ? ms_format(snapshot->processes.count > 1
                                        ? "One process was paused at a time, for at most %s"
                                        : "The target was paused for %s",
                                    ms_duration_text(snapshot->pause).text)
                        : ms_strdup("No thread was stopped");
    return ms_format(
        "%s. Copied %s in %s, and analysed it in %s.", pause, ms_size_text(snapshot->copied).text,
        ms_duration_text(snapshot->copy_time).text, ms_duration_text(snapshot->analysis_time).text);
}

char *ms_heap_comparison_text(const struct ms_findings *findings)
{
    const struct ms_heap_snapshot *snapshot = findings->snapshot;
    const struct ms_heap_snapshot *earlier = findings->earlier;
    bool is_earlier = earlier->date <= snapshot->date;
    ms_autofree char *whose =
        earlier->pid == snapshot->pid ? ms_strdup("") : ms_format(" of process %d", earlier->pid);
    return ms_format("Compared with %s snapshot%s from %s %s%s",
                     earlier->is_approximate ? "an approximate"
                     : earlier->is_partial   ? "a partial"
                                             : "a",
                     whose,
                     ms_duration_text(is_earlier ? snapshot->date - earlier->date
                                                 : earlier->date - snapshot->date)
                         .text,
                     is_earlier ? "earlier" : "later",
                     earlier->has_strings == snapshot->has_strings
                         ? ""
                         : "; only one has --strings, so paths through dicts do not match");
}

static void write_arenas(FILE *out, const struct ms_heap_snapshot *snapshot,
                         enum ms_arena_kind kind, uint64_t all_free)
{
    struct ms_arena sum = {0};
    uint64_t most = 0;
    ms_vec_each(arena, &snapshot->arenas) {
        if (arena->kind != kind)
            continue;
        sum.count += arena->count;
        sum.free += arena->free;
        most = MS_MAX(most, arena->free);
    }
    if (!sum.free || sum.free < all_free / NAMED_SHARE)
        return;
    fprintf(out, "\n%s is in ", ms_size_text(sum.free).text);
    if (kind == MS_ARENA_PYTHON || kind == MS_ARENA_THREAD)
        fprintf(out, "%s arena%s of ", ms_count_text(sum.count).text, ms_plural(sum.count));
    fputs(arena_kinds[kind].owner, out);
    if (kind == MS_ARENA_THREAD && sum.count > 1)
        fprintf(out, ", up to %s in one", ms_size_text(most).text);
    fprintf(out, ". %s", arena_kinds[kind].cure);
}

char *ms_fragmentation_text(const struct ms_heap_snapshot *snapshot)
{
    const struct ms_resident *resident = &snapshot->resident;
    if (resident->allocator_free < FRAGMENTED_BYTES_MIN ||
        (resident->allocator_free < FRAGMENTED_BYTES_ALWAYS &&
         (double)resident->allocator_free < FRAGMENTED_SHARE * (double)resident->total))
        return NULL;
    struct ms_text_stream stream;
    FILE *out = ms_text_stream_open(&stream);
    fputs("That free space is fragmentation, not a leak: it has been freed and will be used again.",
          out);
    for (enum ms_arena_kind kind = 0; kind < MS_ARENA_KIND_COUNT; kind++)
        write_arenas(out, snapshot, kind, resident->allocator_free);
    return ms_text_stream_close(&stream);
}

char *ms_suspect_text(const struct ms_suspect *suspect)
{
    if (suspect->kind == MS_SUSPECT_CYCLE)
        return ms_format("%s lacks collector support, so nothing will free cycles like %s",
                         suspect->type, suspect->cycle ?: "these");
    if (suspect->kind == MS_SUSPECT_BLOCK)
        return ms_strdup("Nothing points to these: C code allocated them and never freed them. "
                         "`memspy attach --memory --native` finds the line, while they grow");
    return ms_strdup("Nothing refers to these, yet their counts say that something does: C code "
                     "took a reference "
                     "and never dropped it");
}

char *ms_path_text(const struct ms_heap_snapshot *snapshot, uint32_t chain)
{
    ms_autofree char *path = ms_chain_text(snapshot, chain, 0);
    return ms_format("%s%s%s", path, snapshot->chains.items[chain].repeats ? " (and deeper)" : "",
                     snapshot->chains.items[chain].is_guessed ? " (guessed)" : "");
}
