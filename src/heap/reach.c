#include "memspy/heap/reach.h"

/* Spare nodes for the synthetic roots that unreachable.c adds. */
#define LATER_ROOTS_MAX 8

struct traversal {
    struct ms_ref_visitor ref_visitor;
    struct ms_reach *reach;
    uint32_t first_node; /* the tier's first node */
    uint32_t node;
    uint32_t last_target;
};

void ms_reach_init(struct ms_reach *reach, struct ms_object_table *table,
                   const struct ms_roots *roots, bool shows_keys)
{
    const struct ms_space *space = &table->input->space;
    const struct ms_tier *tiers[] = {&roots->modules, &roots->threads, &roots->outside};
    size_t room = 1 + table->count + LATER_ROOTS_MAX;
    uint64_t edges = table->references + table->count;
    for (size_t i = 0; i < MS_COUNT(tiers); i++) {
        room += tiers[i]->roots.count;
        ms_vec_each(root, &tiers[i]->roots)
            edges += root->entries.count;
    }
    edges = MS_MIN(edges + room, UINT32_MAX);
    *reach = (struct ms_reach){
        .table = table,
        .chains = {.table = table, .shows_keys = shows_keys},
        .graph = {.count = 1,
                  .first_edges = ms_space_new(space, uint32_t, room + 1),
                  .edges = ms_space_new(space, uint32_t, edges),
                  .is_shared = ms_bits_new(space, room)},
        .nodes = ms_space_new(space, uint32_t, table->count),
        .objects = ms_space_new(space, uint32_t, room),
        .node_chains = ms_space_new(space, uint32_t, room),
        .room = room,
        .edge_room = (uint32_t)edges,
    };
}

static uint32_t add_node(struct ms_reach *reach, uint32_t object, uint32_t chain)
{
    reach->objects[reach->graph.count] = object;
    reach->node_chains[reach->graph.count] = chain;
    return reach->graph.count++;
}

static uint32_t root_of(const struct ms_reach *reach, uint32_t node)
{
    return reach->chains.links.items[reach->node_chains[node]].root;
}

/*
 * Whether an edge to the already reached @target must be stored. Nothing dominates an object that
 * two roots reach, so it is marked as shared instead, which saves the many edges to names and
 * classes.
 */
static bool needs_edge(struct traversal *traversal, uint32_t target)
{
    struct ms_reach *reach = traversal->reach;
    if (target < traversal->first_node || target == traversal->node ||
        target == traversal->last_target || ms_bit(reach->graph.is_shared, target))
        return false;
    if (root_of(reach, target) == root_of(reach, traversal->node))
        return reach->edge_room - reach->edge_count > reach->room - reach->graph.count;
    ms_bit_set(reach->graph.is_shared, target);
    return false;
}

static void reach_object(struct traversal *traversal, uint32_t object, const struct ms_step *step)
{
    struct ms_reach *reach = traversal->reach;
    uint32_t target = reach->nodes[object];
    if (!target) {
        uint32_t chain =
            ms_chains_extend(&reach->chains, reach->node_chains[traversal->node], step, object);
        target = reach->nodes[object] = add_node(reach, object, chain);
    } else if (!needs_edge(traversal, target)) {
        return;
    }
    reach->graph.edges[reach->edge_count++] = traversal->last_target = target;
}

static void reach_address(struct ms_ref_visitor *ref_visitor, uint64_t address,
                          const struct ms_step *step)
{
    struct traversal *traversal = (struct traversal *)ref_visitor;
    uint32_t object = ms_referent_at(traversal->reach->table, address, step);
    if (object != MS_NO_OBJECT)
        reach_object(traversal, object, step);
}

void ms_reach_spread(struct ms_reach *reach, const struct ms_tier *tier)
{
    struct ms_graph *graph = &reach->graph;
    struct traversal traversal = {.ref_visitor = {.meet = reach_address},
                                  .reach = reach,
                                  .first_node = graph->count,
                                  .node = graph->count};
    ms_vec_each(root, &tier->roots)
        ms_vec_push(
            &graph->starts,
            add_node(reach, MS_NO_OBJECT, ms_chains_root(&reach->chains, root->name, root->type)));
    for (; traversal.node < graph->count; traversal.node++) {
        graph->first_edges[traversal.node] = reach->edge_count;
        traversal.last_target = 0;
        if (reach->objects[traversal.node] != MS_NO_OBJECT) {
            ms_referents_visit(reach->table, reach->objects[traversal.node],
                               &traversal.ref_visitor);
            continue;
        }
        ms_vec_each(entry, &tier->roots.items[traversal.node - traversal.first_node].entries) {
            if (!(reach->table->marks[entry->object] & MS_MARK_VOID))
                reach_object(&traversal, entry->object, &tier->steps.items[entry->step]);
        }
    }
    graph->first_edges[graph->count] = reach->edge_count;
}

void ms_reach_free(struct ms_reach *reach)
{
    ms_chains_free(&reach->chains);
    ms_graph_free(&reach->graph);
    ms_space_free(reach->nodes);
    ms_space_free(reach->objects);
    ms_space_free(reach->node_chains);
}
