/*
 * Traverses the heap breadth first from the roots, which gives each object its shortest chain and a
 * node in the graph. Certain references are followed first; the others wait, and lead only to what
 * is still unreached by then. For analysis.c, native_owners.c and unreachable.c.
 */
#pragma once

#include "memspy/heap/chains.h"
#include "memspy/heap/dominators.h"
#include "memspy/heap/ref_batch.h"
#include "memspy/heap/roots.h"

/* A reference from a node whose other references have been followed. */
struct ms_late_reference {
    uint32_t node;
    uint32_t object;
    const char *text; /* of its step, or NULL */
};

typedef MS_VEC(struct ms_late_reference) ms_late_references;

struct ms_reach {
    struct ms_object_table *table;
    struct ms_chains chains;
    struct ms_graph graph;
    uint32_t *nodes;   /* by object; 0 until it is reached */
    uint32_t *objects; /* by node; MS_NO_OBJECT for a root */
    uint32_t *node_chains;
    uint64_t *has_referents; /* a bit for each node, unless its object surely has none */
    uint64_t *was_unreached; /* a bit for each object, from the first ms_next_unreached on */
    struct ms_ref_batch batches[2 * MS_PARTS_MAX]; /* half are listed while half are followed */
    size_t room;                                   /* capacity, in nodes */
    uint32_t edge_count;
    uint32_t edge_room;
    MS_VEC(uint64_t) late_edges; /* each has its source above its target */

    ms_late_references confirmed; /* in native blocks; their objects' counts need them */
    ms_late_references guesses;   /* these may be stale */
    struct ms_map task_labels;    /* by object */
    struct ms_tier tasks;         /* those that only the event loop or another task led to */
    struct ms_map waiting_tasks;  /* the set of all that have been in @tasks */
    struct ms_map lone_roots;     /* the nodes of ms_reach_root, by name */

    struct ms_map native;    /* by node: the bytes of the native blocks that it is charged for */
    struct ms_map estimated; /* those of them that rest on a doubtful pointer or size */
};

/* Allocates for the tiers of @roots, and for the roots that are added later. */
void ms_reach_init(struct ms_reach *reach, struct ms_object_table *table,
                   const struct ms_roots *roots, bool shows_keys);
/* Traverses from @tier. References to what an earlier tier reached are left out of the graph. */
void ms_reach_spread(struct ms_reach *reach, const struct ms_tier *tier);
/* Traverses from the waiting tasks and confirmed references, until there are none. */
void ms_reach_follow_confirmed(struct ms_reach *reach);
void ms_reach_follow_guesses(struct ms_reach *reach);
/* Returns the node of a root that has only native blocks and late references. */
uint32_t ms_reach_root(struct ms_reach *reach, const char *name, const char *type);
void ms_reach_charge(struct ms_reach *reach, uint32_t node, uint64_t bytes, bool is_estimate);
/* Completes the graph. Nothing can be traversed afterwards. */
void ms_reach_finish(struct ms_reach *reach);
void ms_reach_free(struct ms_reach *reach);

static inline bool ms_is_unreached(const struct ms_reach *reach, uint32_t object)
{
    return !reach->nodes[object] && !(reach->table->marks[object] & MS_MARK_VOID);
}

/* Returns the first unreached object from @object on, or MS_NO_OBJECT. */
uint32_t ms_next_unreached(struct ms_reach *reach, uint32_t object);

/* Loops over the objects that are unreached when their turn comes. */
#define ms_unreached_each(object, reach)                                                     \
    for (uint32_t object = 0; ((object) = ms_next_unreached(reach, object)) != MS_NO_OBJECT; \
         (object)++)
