#include "memspy/heap/reach.h"

#include "memspy/base/fault_in.h"
#include "memspy/heap/task_labels.h"

/* Spare nodes for the synthetic roots, other than those of libraries, threads and tasks. */
#define LATER_ROOTS_MAX 24
/* The nodes whose references one thread lists at a time. */
#define PART_NODES 1024
/* In references: far enough ahead for a load from memory to end before its object is reached. */
#define PREFETCH_DISTANCE ((size_t)12)

struct traversal {
    struct ms_reach *reach;
    uint32_t first_node; /* the tier's first node */
    uint32_t node;
    uint32_t next_node; /* the first whose edges have not begun */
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
        .has_referents = ms_bits_new(space, room),
        .room = room,
        .edge_room = (uint32_t)edges,
        .task_labels = task_labels,
    };
    uint32_t *filled[] = {reach->nodes, reach->objects, reach->node_chains,
                          reach->graph.first_edges, reach->graph.edges};
    for (size_t i = 0; i < MS_COUNT(filled) && !space->spill_folder; i++)
        ms_fault_in_if_helped(table->input->helpers, filled[i], table->count * sizeof(uint32_t));
    for (size_t i = 0; i < MS_COUNT(reach->batches); i++)
        reach->batches[i] = (struct ms_ref_batch){
            .table = table, .objects = reach->objects, .has_referents = reach->has_referents};
}

static uint32_t add_node(struct ms_reach *reach, uint32_t object, uint32_t chain)
{
    reach->objects[reach->graph.count] = object;
    reach->node_chains[reach->graph.count] = chain;
    return reach->graph.count++;
}

static uint32_t root_of(const struct ms_reach *reach, uint32_t node)
{
    return reach->chains.roots.items[reach->node_chains[node]];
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
    const char *root_type = links[root_of(reach, source)].chain.type;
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
    if (ms_may_have_referents(reach->table, object))
        ms_bit_set(reach->has_referents, reach->graph.count);
    return reach->nodes[object] = add_node(reach, object, chain);
}

static void add_edge(struct traversal *traversal, uint32_t target)
{
    struct ms_reach *reach = traversal->reach;
    if (target)
        reach->graph.edges[reach->edge_count++] = traversal->last_target = target;
}

/* Makes @node the one that edges are added to. The nodes that it passes over have none. */
static void begin_edges(struct traversal *traversal, uint32_t node)
{
    struct ms_reach *reach = traversal->reach;
    if (node < traversal->next_node)
        return;
    for (uint32_t passed = traversal->next_node; passed <= node; passed++)
        reach->graph.first_edges[passed] = reach->edge_count;
    traversal->node = node;
    traversal->next_node = node + 1;
    traversal->last_target = 0;
}

static void follow_reference(struct traversal *traversal,
                             const struct ms_listed_reference *reference)
{
    struct ms_reach *reach = traversal->reach;
    const struct ms_step *step = &reference->step;
    uint32_t object = (uint32_t)reference->target;
    if (!ms_is_referent(reach->table, object, step))
        return;
    begin_edges(traversal, reference->node);
    if (step->kind != MS_STEP_GUESSED || !(reach->table->marks[object] & MS_MARK_CONTESTED_FIELDS))
        add_edge(traversal, reach_object(traversal, object, step));
    else if (!reach->nodes[object])
        ms_vec_push(&reach->guesses,
                    (struct ms_late_reference){traversal->node, object, step->text});
}

/* Starts to load what following @reference reads first. */
static void prefetch_first(const struct ms_reach *reach,
                           const struct ms_listed_reference *reference)
{
    const struct ms_object_table *table = reach->table;
    if (reference->target == MS_NO_OBJECT)
        return;
    ms_prefetch(&table->marks[reference->target]);
    ms_prefetch(&reach->nodes[reference->target]);
    ms_chains_prefetch_link(&reach->chains, reach->node_chains[reference->node]);
}

/* Starts to load what it reads next, which depends on that. */
static void prefetch_next(const struct ms_reach *reach, const struct ms_listed_reference *reference)
{
    const struct ms_object_table *table = reach->table;
    if (reference->target == MS_NO_OBJECT)
        return;
    uint32_t node = reach->nodes[reference->target];
    if (node) {
        ms_prefetch(&reach->node_chains[node]);
        return;
    }
    ms_prefetch(&table->type_numbers[reference->target]);
    ms_prefetch(&table->sizes[reference->target]);
    ms_chains_prefetch_branch(&reach->chains, reach->node_chains[reference->node]);
}

__attribute__((flatten)) static void follow_batch(struct ms_ref_batch *batch)
{
    struct traversal *traversal = batch->context;
    const struct ms_listed_reference *references = batch->references.items;
    size_t count = batch->references.count;
    for (size_t i = 0; i < count; i++) {
        if (i + 2 * PREFETCH_DISTANCE < count)
            prefetch_first(traversal->reach, &references[i + 2 * PREFETCH_DISTANCE]);
        if (i + PREFETCH_DISTANCE < count)
            prefetch_next(traversal->reach, &references[i + PREFETCH_DISTANCE]);
        follow_reference(traversal, &references[i]);
    }
    batch->references.count = batch->resolved = 0;
}

/* One thread's work: to follow @count batches in order, or to list one. */
struct part {
    struct ms_ref_batch *batches;
    size_t count;
    bool follows;
};

static void do_part(void *context)
{
    const struct part *part = context;
    for (size_t i = 0; i < part->count; i++) {
        /* Neighbouring batches share cache lines, so each thread changes its own copy. */
        struct ms_ref_batch batch = part->batches[i];
        batch.follow = part->follows ? follow_batch : NULL;
        ms_ref_batch_list(&batch);
        part->batches[i] = batch;
    }
}

/* Returns how many batches helpers could list, of the nodes from @first on. */
static size_t batches_for_helpers(const struct ms_reach *reach, uint32_t first)
{
    /* The last nodes are left out, since new ones are added to the same word of @has_referents. */
    size_t waiting = reach->graph.count - first;
    size_t whole = waiting > 64 ? (waiting - 64) / PART_NODES : 0;
    size_t threads = whole > 1 ? ms_helpers_threads(reach->table->input->helpers) : 1;
    return threads > 1 ? MS_MIN(whole, threads * MS_PARTS_PER_THREAD) : 0;
}

/*
 * Follows the references of the nodes from @first on, and of all that those add. Helpers list the
 * next batches meanwhile. Only this thread follows, in order, so the result is the same with any
 * number of them.
 */
static void follow_nodes(struct traversal *traversal, uint32_t first)
{
    struct ms_reach *reach = traversal->reach;
    struct part listed = {.batches = reach->batches, .follows = true};
    while (listed.count || first < reach->graph.count) {
        size_t count = batches_for_helpers(reach, first);
        if (!count && !listed.count) {
            struct ms_ref_batch *batch = reach->batches;
            batch->context = traversal;
            batch->follow = follow_batch;
            batch->next = first;
            batch->end = first = MS_MIN(first + PART_NODES, reach->graph.count);
            ms_ref_batch_list(batch);
            continue;
        }
        struct part parts[1 + MS_PARTS_MAX] = {listed};
        struct ms_ref_batch *next =
            reach->batches + (listed.batches == reach->batches ? MS_PARTS_MAX : 0);
        for (size_t i = 0; i < count; i++) {
            next[i].context = traversal;
            next[i].next = first;
            next[i].end = first += PART_NODES;
            parts[1 + i] = (struct part){.batches = &next[i], .count = 1};
        }
        ms_helpers_run(reach->table->input->helpers, do_part, parts, 1 + count, sizeof(*parts));
        listed.batches = next;
        listed.count = count;
    }
}

static struct traversal begin_traversal(struct ms_reach *reach)
{
    return (struct traversal){
        .reach = reach, .first_node = reach->graph.count, .next_node = reach->graph.count};
}

/* Follows the references of the nodes that the traversal has added, the first being @tier's roots.
 */
static void traverse(struct traversal *traversal, const struct ms_tier *tier)
{
    struct ms_reach *reach = traversal->reach;
    uint32_t node = traversal->first_node;
    ms_vec_each(root, &tier->roots) {
        begin_edges(traversal, node++);
        ms_vec_each(entry, &root->entries) {
            if (!(reach->table->marks[entry->object] & MS_MARK_VOID))
                add_edge(traversal,
                         reach_object(traversal, entry->object, &tier->steps.items[entry->step]));
        }
    }
    follow_nodes(traversal, node);
    begin_edges(traversal, reach->graph.count);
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

uint32_t ms_next_unreached(struct ms_reach *reach, uint32_t object)
{
    size_t count = reach->table->count;
    /* Few objects are left by now, so the many loops over them skip the others by a bitmap. */
    if (!reach->was_unreached) {
        reach->was_unreached = ms_bits_new(&reach->table->input->space, count);
        for (size_t each = 0; each < count; each++) {
            if (!reach->nodes[each])
                ms_bit_set(reach->was_unreached, each);
        }
    }
    for (size_t at = object; at < count; at++) {
        if (!(reach->was_unreached[at / 64] >> at % 64))
            at |= 63;
        else if (ms_is_unreached(reach, (uint32_t)at))
            return (uint32_t)at;
    }
    return MS_NO_OBJECT;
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
    ms_space_free(reach->has_referents);
    ms_space_free(reach->was_unreached);
    for (size_t i = 0; i < MS_COUNT(reach->batches); i++)
        ms_vec_free(&reach->batches[i].references);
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
