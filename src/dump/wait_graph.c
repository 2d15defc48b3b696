#include "memspy/dump/wait_graph.h"

#include "memspy/base/alloc.h"
#include "memspy/base/map.h"

void ms_wait_graph_mark_stuck(ms_wait_graph *graph)
{
    ms_autofree ms_node_list *waiters = ms_alloc(graph->count * sizeof(*waiters));
    ms_node_list freed = {0};
    for (size_t i = 0; i < graph->count; i++) {
        struct ms_wait_node *node = &graph->items[i];
        node->is_stuck = node->enders.count;
        if (!node->is_stuck)
            ms_vec_push(&freed, i);
        ms_vec_each(ender, &node->enders)
            ms_vec_push(&waiters[*ender], i);
    }
    for (size_t next = 0; next < freed.count; next++) {
        ms_vec_each(waiter, &waiters[freed.items[next]]) {
            if (graph->items[*waiter].is_stuck)
                ms_vec_push(&freed, *waiter);
            graph->items[*waiter].is_stuck = false;
        }
    }
    for (size_t i = 0; i < graph->count; i++)
        ms_vec_free(&waiters[i]);
    ms_vec_free(&freed);
}

static size_t next_of(const ms_wait_graph *graph, size_t node)
{
    return graph->items[node].enders.items[0];
}

void ms_wait_graph_find_cycles(const ms_wait_graph *graph, ms_node_cycles *ret)
{
    ms_autofree size_t *walks = ms_alloc(graph->count * sizeof(*walks));
    for (size_t walk = 1; walk <= graph->count; walk++) {
        size_t node = walk - 1;
        for (; graph->items[node].is_stuck && !walks[node]; node = next_of(graph, node))
            walks[node] = walk;
        if (walks[node] != walk)
            continue;
        size_t first = node;
        for (size_t other = next_of(graph, node); other != node; other = next_of(graph, other))
            first = MS_MIN(first, other);
        ms_node_list cycle = {0};
        for (node = first; !cycle.count || node != first; node = next_of(graph, node))
            ms_vec_push(&cycle, node);
        ms_vec_push(ret, cycle);
    }
}

void ms_wait_graph_reach(const ms_wait_graph *graph, size_t start, ms_node_list *ret)
{
    struct ms_map seen = {0};
    size_t next = ret->count;
    ms_map_put(&seen, start)->number = 1;
    ms_vec_push(ret, start);
    for (; next < ret->count; next++) {
        ms_vec_each(ender, &graph->items[ret->items[next]].enders) {
            if (!ms_map_put(&seen, *ender)->number++)
                ms_vec_push(ret, *ender);
        }
    }
    ms_map_free(&seen);
}

void ms_wait_graph_free(ms_wait_graph *graph)
{
    ms_vec_each(node, graph)
        ms_vec_free(&node->enders);
    ms_vec_free(graph);
}
