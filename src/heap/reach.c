#include "memspy/heap/reach.h"

#include "memspy/heap/task_labels.h"

/* Spare nodes for the synthetic roots, other than those of libraries, threads and tasks. */
#define LATER_ROOTS_MAX 24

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
    struct ms_map task_labels = {0};
    ms_task_labels_find(table, &task_labels);
    size_t room = 1 + table->count + LATER_ROOTS_MAX + task_labels.count + roots->records.count +
                  roots->frames.count + table->copy->maps.mappings.count;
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
        .task_labels = task_labels,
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
        return reach->edge_room - reach->edge_count - reach->late_edges.count >
               reach->room - reach->graph.count;
    ms_bit_set(reach->graph.is_shared, target);
    return false;
}

/*
 * Whether a task is better shown as a root, like a thread. A path through the event loop's queues,
 * or through another task, says nothing about why it is alive.
 */
static bool is_task_a_root(const struct ms_reach *reach, uint32_t source)
{
    const struct ms_chain_link *links = reach->chains.links.items;
    const struct ms_chain_link *link = &links[reach->node_chains[source]];
    const char *root_type = links[link->root].chain.type;
    return link->meaning.is_in_loop || strcmp(root_type, "thread") == 0;
}

/* Returns the node of @object if the graph needs an edge to it, or 0. */
static uint32_t reach_object(struct traversal *traversal, uint32_t object,
                             const struct ms_step *step)
{
    struct ms_reach *reach = traversal->reach;
    uint32_t target = reach->nodes[object];
    if (target)
        return needs_edge(traversal, target) ? target : 0;
    /* A task's own root gives it an empty step. */
    bool is_task = reach->table->marks[object] & MS_MARK_TASK && !(step->text && !*step->text);
    const char *task = is_task ? ms_map_get(&reach->task_labels, object) : NULL;
    if (task && is_task_a_root(reach, traversal->node)) {
        if (!ms_map_put(&reach->waiting_tasks, object)->number++)
            ms_tier_add(&reach->tasks, task, "task", object,
                        &(struct ms_step){.kind = MS_STEP_TEXT, .text = ""});
        return 0;
    }
    uint32_t chain =
        ms_chains_extend(&reach->chains, reach->node_chains[traversal->node], step, object, task);
    return reach->nodes[object] = add_node(reach, object, chain);
}

static void add_edge(struct traversal *traversal, uint32_t target)
{
    struct ms_reach *reach = traversal->reach;
    if (target)
        reach->graph.edges[reach->edge_count++] = traversal->last_target = target;
}

static void reach_address(struct ms_ref_visitor *ref_visitor, uint64_t address,
                          const struct ms_step *step)
{
    struct traversal *traversal = (struct traversal *)ref_visitor;
    struct ms_reach *reach = traversal->reach;
    uint32_t object = ms_referent_at(reach->table, address, step);
    if (object == MS_NO_OBJECT)
        return;
    if (step->kind != MS_STEP_GUESSED || !(reach->table->marks[object] & MS_MARK_CONTESTED_FIELDS))
        add_edge(traversal, reach_object(traversal, object, step));
    else if (!reach->nodes[object])
        ms_vec_push(&reach->guesses,
                    (struct ms_late_reference){traversal->node, object, step->text});
}

static struct traversal begin_traversal(struct ms_reach *reach)
{
    return (struct traversal){
        .ref_visitor = {.meet = reach_address}, .reach = reach, .first_node = reach->graph.count};
}

/* Follows the references of the nodes that the traversal has added, the first being @tier's roots.
 */
static void traverse(struct traversal *traversal, const struct ms_tier *tier)
{
    struct ms_reach *reach = traversal->reach;
    struct ms_graph *graph = &reach->graph;
    for (traversal->node = traversal->first_node; traversal->node < graph->count;
         traversal->node++) {
        size_t index = traversal->node - traversal->first_node;
        graph->first_edges[traversal->node] = reach->edge_count;
        traversal->last_target = 0;
        if (index >= tier->roots.count) {
            ms_referents_visit(reach->table, reach->objects[traversal->node],
                               &traversal->ref_visitor);
            continue;
        }
        ms_vec_each(entry, &tier->roots.items[index].entries) {
            if (!(reach->table->marks[entry->object] & MS_MARK_VOID))
                add_edge(traversal,
                         reach_object(traversal, entry->object, &tier->steps.items[entry->step]));
        }
    }
    graph->first_edges[graph->count] = reach->edge_count;
}

void ms_reach_spread(struct ms_reach *reach, const struct ms_tier *tier)
{
    struct traversal traversal = begin_traversal(reach);
    ms_vec_each(root, &tier->roots)
        ms_vec_push(
            &reach->graph.starts,
            add_node(reach, MS_NO_OBJECT, ms_chains_root(&reach->chains, root->name, root->type)));
    traverse(&traversal, tier);
}

static void follow_late(struct ms_reach *reach, ms_late_references *references, bool are_guesses)
{
    struct traversal traversal = begin_traversal(reach);
    ms_vec_each(reference, references) {
        struct ms_step step = {
            .kind = MS_STEP_UNNAMED, .is_guess = are_guesses, .text = reference->text};
        traversal.node = reference->node;
        uint32_t target = reach_object(&traversal, reference->object, &step);
        if (target)
            ms_vec_push(&reach->late_edges, (uint64_t)reference->node << 32 | target);
    }
    references->count = 0;
    traverse(&traversal, &(struct ms_tier){0});
}

void ms_reach_follow_confirmed(struct ms_reach *reach)
{
    while (reach->confirmed.count || reach->tasks.roots.count) {
        struct ms_tier tasks = reach->tasks;
        reach->tasks = (struct ms_tier){0};
        ms_reach_spread(reach, &tasks);
        ms_tier_free(&tasks);
        follow_late(reach, &reach->confirmed, false);
    }
}

void ms_reach_follow_guesses(struct ms_reach *reach)
{
    follow_late(reach, &reach->guesses, true);
}

uint32_t ms_reach_root(struct ms_reach *reach, const char *name, const char *type)
{
    struct ms_map_entry *entry = ms_map_put(&reach->lone_roots, (uintptr_t)name);
    if (!entry->number) {
        struct ms_heap_root root = {.name = name, .type = type};
        entry->number = reach->graph.count;
        ms_reach_spread(reach, &(struct ms_tier){.roots = {.items = &root, .count = 1}});
    }
    return (uint32_t)entry->number;
}

void ms_reach_charge(struct ms_reach *reach, uint32_t node, uint64_t bytes, bool is_estimate)
{
    reach->chains.links.items[reach->node_chains[node]].chain.bytes += bytes;
    ms_map_put(&reach->native, node)->number += bytes;
    if (is_estimate)
        ms_map_put(&reach->estimated, node)->number += bytes;
}

/* Inserts the late edges from the back, so that each of the others moves once. */
void ms_reach_finish(struct ms_reach *reach)
{
    struct ms_graph *graph = &reach->graph;
    const uint64_t *late = reach->late_edges.items;
    size_t left = reach->late_edges.count;
    ms_vec_sort(&reach->late_edges, ms_compare_keys);
    for (uint32_t node = graph->count; left && node-- > 1;) {
        uint32_t start = graph->first_edges[node];
        uint32_t end = graph->first_edges[node + 1];
        graph->first_edges[node + 1] += (uint32_t)left;
        for (; left && late[left - 1] >> 32 == node; left--)
            graph->edges[end + left - 1] = (uint32_t)late[left - 1];
        for (uint32_t edge = end; edge-- > start;)
            graph->edges[edge + left] = graph->edges[edge];
    }
    ms_vec_free(&reach->late_edges);
    ms_space_free(reach->nodes);
}

void ms_reach_free(struct ms_reach *reach)
{
    ms_chains_free(&reach->chains);
    ms_graph_free(&reach->graph);
    ms_space_free(reach->nodes);
    ms_space_free(reach->objects);
    ms_space_free(reach->node_chains);
    ms_vec_free(&reach->late_edges);
    ms_vec_free(&reach->confirmed);
    ms_vec_free(&reach->guesses);
    ms_map_free(&reach->task_labels);
    ms_tier_free(&reach->tasks);
    ms_map_free(&reach->waiting_tasks);
    ms_map_free(&reach->lone_roots);
    ms_map_free(&reach->native);
    ms_map_free(&reach->estimated);
}
