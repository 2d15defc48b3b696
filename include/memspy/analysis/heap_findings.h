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
    uint32_t bulk;        /* a retainer of many objects under it that has most of its bytes, or 0 */
    int64_t count_change; /* of @bulk, or else of @retainer */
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
    int64_t *count_changes;                 /* in objects, by retainer */
    ms_holder_rows holders;                 /* largest first */
    ms_holder_rows growers;                 /* the holders that grew, most first */
    ms_holder_rows shrinkers; /* those that shrank or went, most first, as retainers of @earlier */
    MS_VEC(struct ms_suspect_row) suspects;
};

void ms_findings_build(struct ms_findings *findings, const struct ms_heap_snapshot *snapshot,
                       const struct ms_heap_snapshot *earlier);
void ms_findings_free(struct ms_findings *findings);

/* Returns the process of the earlier snapshot that has the id of @process, or NULL. */
const struct ms_member_process *ms_earlier_process(const struct ms_findings *findings,
                                                   const struct ms_member_process *process);
/*
 * Finds how much @holder has grown since @earlier. Only the largest holders of a process are kept,
 * so for one that was not among those it is the least that it can be. Fails, and gives 0, for one
 * that was left out in favour of its child.
 */
bool ms_member_holder_change(const struct ms_member_holder *holder,
                             const struct ms_member_process *earlier, int64_t *ret);

typedef MS_VEC(uint32_t) ms_chain_list;

/*
 * Returns the type that @name names, with or without its module, and adds its chains to @ret, those
 * with the largest share of its instances or of their bytes first. Fails, naming the candidates,
 * unless exactly one type matches.
 */
const struct ms_type_total *ms_heap_snapshot_explain(const struct ms_heap_snapshot *snapshot,
                                                     const char *name, ms_chain_list *ret,
                                                     struct ms_error *err);
