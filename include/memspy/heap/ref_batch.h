/*
 * Lists the references of many objects before any is followed, for reach.c. Each stage then loads
 * memory for all of them at once, where following one reference at a time waits for several loads
 * in turn. Listing changes nothing but the batch, so helpers can do it.
 */
#pragma once

#include "memspy/heap/referents.h"

struct ms_listed_reference {
    uint64_t target; /* an object or MS_NO_OBJECT; an address until the batch is handed on */
    uint32_t node;
    struct ms_step step;
};

struct ms_ref_batch {
    struct ms_ref_visitor ref_visitor;
    struct ms_object_table *table;
    const uint32_t *objects;       /* by node */
    const uint64_t *has_referents; /* a bit for each node that is to be visited */
    uint32_t next;                 /* the first node that is not listed yet */
    uint32_t end;
    MS_VEC(struct ms_listed_reference) references;
    size_t resolved; /* how many of those no longer have an address for their target */

    /* Takes the references and empties the list, whenever that is long. NULL in a helper. */
    void (*follow)(struct ms_ref_batch *batch);
    void *context;
};

/*
 * Lists the references of the nodes from @batch->next up to @batch->end, and calls @batch->follow
 * for all of them. Without that function it stops early, at a node that is not for a helper or when
 * the list is long.
 */
void ms_ref_batch_list(struct ms_ref_batch *batch);
