/*
 * Chooses and orders the lists that a heap report shows, from one heap snapshot or from its
 * difference to an earlier one. cli/heap.c calls it, for report/ to print.
 */
#pragma once

#include "memspy/base/error.h"
#include "memspy/heap/snapshot.h"

/* Without an earlier snapshot, each change is the whole amount. */
struct ms_type_row {
    struct ms_type_total total;
    int64_t count_change;
    int64_t bytes_change;
};

struct ms_holder_row {
    uint32_t retainer;
    int64_t change;
    uint32_t bulk; /* a retainer of many objects under it that has most of its bytes, or 0 */
};

struct ms_suspect_row {
    const struct ms_suspect *suspect;
    enum ms_confidence confidence; /* allowing for its growth */
    int64_t change;
};

typedef MS_VEC(struct ms_holder_row) ms_holder_rows;

struct ms_findings {
    const struct ms_heap_snapshot *snapshot;
    const struct ms_heap_snapshot *earlier; /* or NULL */
    MS_VEC(struct ms_type_row) types;       /* the largest change first, gains before losses */
    int64_t *retainer_changes;              /* in bytes, by retainer */
    ms_holder_rows holders;                 /* largest first */
    ms_holder_rows growers;                 /* the holders that grew, most first */
    MS_VEC(struct ms_suspect_row) suspects;
};

void ms_findings_build(struct ms_findings *findings, const struct ms_heap_snapshot *snapshot,
                       const struct ms_heap_snapshot *earlier);
void ms_findings_free(struct ms_findings *findings);

typedef MS_VEC(uint32_t) ms_chain_list;

/*
 * Returns the type that @name names, with or without its module, and adds its chains to @ret, those
 * with the most instances first. Fails, naming the candidates, unless exactly one type matches.
 */
const struct ms_type_total *ms_heap_snapshot_explain(const struct ms_heap_snapshot *snapshot,
                                                     const char *name, ms_chain_list *ret,
                                                     struct ms_error *err);
