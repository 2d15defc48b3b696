/* The sentences that the heap report's formats share. See heap.h. */
#include <inttypes.h>

#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/report/heap.h"

/* Free space is called fragmentation from this share of resident size, and this many bytes. */
#define FRAGMENTED_SHARE 0.25
#define FRAGMENTED_BYTES_MIN ((uint64_t)16 << 20)

char *ms_heap_cost_text(const struct ms_heap_snapshot *snapshot)
{
    ms_autofree char *pause = snapshot->pause ? ms_format("The target was paused for %s",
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

char *ms_fragmentation_text(const struct ms_resident *resident)
{
    if (resident->allocator_free < FRAGMENTED_BYTES_MIN ||
        (double)resident->allocator_free < FRAGMENTED_SHARE * (double)resident->total)
        return NULL;
    return ms_format("That free space is fragmentation, not a leak: it has been freed and will be "
                     "used again, but %s.",
                     resident->malloc_free > resident->python_allocator_free
                         ? "malloc gives little back that lies between blocks in use"
                         : "Python can give back only an arena that is wholly empty");
}

char *ms_suspect_text(const struct ms_suspect *suspect)
{
    if (suspect->kind == MS_SUSPECT_CYCLE)
        return ms_format("%s lacks collector support, so nothing will free cycles like %s",
                         suspect->type, suspect->cycle ?: "these");
    return ms_strdup("Nothing refers to these, yet their counts say that something does: C code "
                     "took a reference "
                     "and never dropped it");
}

char *ms_path_text(const struct ms_heap_snapshot *snapshot, uint32_t chain)
{
    ms_autofree char *path = ms_chain_text(snapshot, chain, 0);
    return ms_format("%s%s", path, snapshot->chains.items[chain].repeats ? " (and deeper)" : "");
}
