#include "memspy/heap/reach.h"

#define LATER_ROOTS_MAX 8

struct spreading {
    struct ms_ref_visitor ref_visitor;
    struct ms_reach *reach;
    uint32_t first_node; /* of the tier */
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

/* Nothing dominates what two roots reach, so the many edges to names and classes need no keeping.
 */
static bool needs_edge(struct spreading *spreading, uint32_t target)
{
    struct ms_reach *reach = spreading->reach;
    if (target < spreading->first_node || target == spreading->node ||
        target == spreading->last_target || ms_bit(reach->graph.is_shared, target))
        return false;
    if (root_of(reach, target) == root_of(reach, spreading->node))
        return reach->edge_room - reach->edge_count > reach->room - reach->graph.count;
    ms_bit_set(reach->graph.is_shared, target);
    return false;
}

static void reach_object(struct spreading *spreading, uint32_t object, const struct ms_step *step)
{
    struct ms_reach *reach = spreading->reach;
    uint32_t target = reach->nodes[object];
    if (!target) {
        uint32_t chain =
            ms_chains_extend(&reach->chains, reach->node_chains[spreading->node], step, object);
        target = reach->nodes[object] = add_node(reach, object, chain);
    } else if (!needs_edge(spreading, target)) {
        return;
    }
    reach->graph.edges[reach->edge_count++] = spreading->last_target = target;
}

static void reach_address(struct ms_ref_visitor *ref_visitor, uint64_t address,
                          const struct ms_step *step)
{
    struct spreading *spreading = (struct spreading *)ref_visitor;
    uint32_t object = ms_referent_at(spreading->reach->table, address, step);
    if (object != MS_NO_OBJECT)
        reach_object(spreading, object, step);
}

void ms_reach_spread(struct ms_reach *reach, const struct ms_tier *tier)
{
    struct ms_graph *graph = &reach->graph;
    struct spreading spreading = {.ref_visitor = {.meet = reach_address},
                                  .reach = reach,
                                  .first_node = graph->count,
                                  .node = graph->count};
    ms_vec_each(root, &tier->roots)
        ms_vec_push(
            &graph->starts,
            add_node(reach, MS_NO_OBJECT, ms_chains_root(&reach->chains, root->name, root->type)));
    for (; spreading.node < graph->count; spreading.node++) {
        graph->first_edges[spreading.node] = reach->edge_count;
        spreading.last_target = 0;
        if (reach->objects[spreading.node] != MS_NO_OBJECT) {
            ms_referents_visit(reach->table, reach->objects[spreading.node],
                               &spreading.ref_visitor);
            continue;
        }
        ms_vec_each(entry, &tier->roots.items[spreading.node - spreading.first_node].entries) {
            if (!(reach->table->marks[entry->object] & MS_MARK_VOID))
                reach_object(&spreading, entry->object, &tier->steps.items[entry->step]);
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
