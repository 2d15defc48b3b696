/*
 * The Lengauer-Tarjan algorithm, with path compression, for the graphs on which the simpler one in
 * shallow_dominators.c would take quadratic time. Nodes are numbered in depth-first order.
 */
#include "memspy/heap/dominators.h"

#include "memspy/base/alloc.h"
#include "memspy/heap/shallow_dominators.h"

struct search {
    const struct ms_space *space;
    uint32_t count;
    uint32_t *orders; /* by the graph's node */
    uint32_t *nodes;
    uint32_t *ancestors; /* at first the parents */
    uint32_t *stack;
    uint32_t *source_ends; /* the edges into each node, but for that from its parent */
    uint32_t *sources;
    uint32_t *semis;
    uint32_t *labels;
};

static uint32_t enter(struct search *search, const struct ms_graph *graph, uint32_t node,
                      uint32_t parent)
{
    uint32_t order = search->count++;
    search->orders[node] = order;
    search->nodes[order] = node;
    search->ancestors[order] = parent;
    search->stack[order] = graph->first_edges[node];
    return order;
}

static void number_nodes(struct search *search, const struct ms_graph *graph)
{
    search->count = 1;
    ms_vec_each(start, &graph->starts) {
        for (uint32_t at = enter(search, graph, *start, 0); at;) {
            if (search->stack[at] == graph->first_edges[search->nodes[at] + 1]) {
                at = search->ancestors[at];
                continue;
            }
            uint32_t next = graph->edges[search->stack[at]++];
            at = search->orders[next] ? at : enter(search, graph, next, at);
        }
    }
}

/* Counts the edges into each node, and also lists them once @sources is allocated. */
static void pass_over_edges(struct search *search, const struct ms_graph *graph)
{
    for (uint32_t node = 1; node < graph->count; node++) {
        uint32_t from = search->orders[node];
        for (uint32_t edge = graph->first_edges[node]; edge < graph->first_edges[node + 1];
             edge++) {
            uint32_t to = search->orders[graph->edges[edge]];
            if (search->ancestors[to] == from || ms_bit(graph->is_shared, graph->edges[edge]))
                continue;
            uint32_t place = search->source_ends[to]++;
            if (search->sources)
                search->sources[place] = from;
        }
    }
}

static void reverse_edges(struct search *search, const struct ms_graph *graph)
{
    uint32_t total = 0;
    pass_over_edges(search, graph);
    for (uint32_t order = 0; order < search->count; order++) {
        uint32_t count = search->source_ends[order];
        search->source_ends[order] = total;
        total += count;
    }
    search->sources = ms_space_new(search->space, uint32_t, total);
    pass_over_edges(search, graph);
}

/*
 * Returns the node with the least semidominator on the path up from @node, among those numbered
 * above @current.
 */
static uint32_t evaluate(struct search *search, uint32_t node, uint32_t current)
{
    size_t depth = 0;
    uint32_t top = node;
    for (; search->ancestors[top] > current; top = search->ancestors[top])
        search->stack[depth++] = top;
    while (depth--) {
        uint32_t below = search->stack[depth];
        if (search->semis[search->labels[top]] < search->semis[search->labels[below]])
            search->labels[below] = search->labels[top];
        search->ancestors[below] = search->ancestors[top];
        top = below;
    }
    return search->labels[node];
}

/*
 * Computes semidominators and tentative dominators. Each node is put on a list at its
 * semidominator. Its own list is empty by then, so one array holds both heads and links.
 */
static void find_candidates(struct search *search, const struct ms_graph *graph,
                            uint32_t *dominators)
{
    uint32_t *waiting = ms_space_new(search->space, uint32_t, search->count);
    for (uint32_t node = search->count; --node > 0;) {
        for (uint32_t other = waiting[node]; other; other = waiting[other]) {
            uint32_t least = evaluate(search, other, node);
            dominators[other] = search->semis[least] < search->semis[other] ? least : node;
        }
        uint32_t semi = ms_bit(graph->is_shared, search->nodes[node]) ? 0 : search->ancestors[node];
        for (uint32_t i = search->source_ends[node - 1]; i < search->source_ends[node]; i++) {
            uint32_t source = search->sources[i];
            if (source > node)
                source = search->semis[evaluate(search, source, node)];
            semi = MS_MIN(semi, source);
        }
        search->semis[node] = semi;
        search->labels[node] = node;
        waiting[node] = waiting[semi];
        waiting[semi] = node;
    }
    ms_space_release(waiting);
}

uint32_t *ms_deep_dominators_find(struct ms_graph *graph, const struct ms_space *space)
{
    struct search search = {.space = space,
                            .orders = ms_space_new(space, uint32_t, graph->count),
                            .nodes = ms_space_new(space, uint32_t, graph->count),
                            .ancestors = ms_space_new(space, uint32_t, graph->count),
                            .stack = ms_space_new(space, uint32_t, graph->count),
                            .source_ends = ms_space_new(space, uint32_t, graph->count)};
    number_nodes(&search, graph);
    reverse_edges(&search, graph);
    ms_space_free(graph->edges);
    ms_space_free(graph->first_edges);

    search.semis = ms_space_new(space, uint32_t, graph->count);
    search.labels = ms_space_new(space, uint32_t, graph->count);
    uint32_t *dominators = ms_space_new(space, uint32_t, graph->count);
    find_candidates(&search, graph, dominators);
    for (uint32_t order = 1; order < search.count; order++) {
        if (dominators[order] != search.semis[order])
            dominators[order] = dominators[dominators[order]];
        search.orders[search.nodes[order]] = search.nodes[dominators[order]];
    }
    uint32_t *spent[] = {dominators,         search.nodes,   search.ancestors, search.stack,
                         search.source_ends, search.sources, search.semis,     search.labels};
    for (size_t i = 0; i < MS_COUNT(spent); i++)
        ms_space_release(spent[i]);
    return search.orders;
}

uint32_t *ms_dominators_find(struct ms_graph *graph, const struct ms_space *space)
{
    uint32_t *dominators =
        ms_shallow_dominators_find(graph, space) ?: ms_deep_dominators_find(graph, space);
    ms_space_free(graph->edges);
    ms_space_free(graph->first_edges);
    return dominators;
}

void ms_graph_free(struct ms_graph *graph)
{
    ms_space_free(graph->edges);
    ms_space_free(graph->first_edges);
    ms_space_free(graph->is_shared);
    ms_vec_free(&graph->starts);
}
