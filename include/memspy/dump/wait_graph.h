/*
 * Finds the threads that can never go on, where any one of several threads can end a wait. It is
 * for cross_process.c, and reads nothing from a target.
 */
#pragma once

#include <stdbool.h>

#include "memspy/base/vec.h"

typedef MS_VEC(size_t) ms_node_list;

struct ms_wait_node {
    /* The nodes that can end its wait, the likeliest first. With none, something unknown can. */
    ms_node_list enders;
    bool is_stuck;
};

typedef MS_VEC(struct ms_wait_node) ms_wait_graph;

/* Sets @is_stuck in the nodes from which no path leads to one that can go on. */
void ms_wait_graph_mark_stuck(ms_wait_graph *graph);

typedef MS_VEC(ms_node_list) ms_node_cycles;

/* Appends the cycles that the first enders of the stuck nodes form, each from its lowest node. */
void ms_wait_graph_find_cycles(const ms_wait_graph *graph, ms_node_cycles *ret);
/* Appends @start and all the nodes that it leads to. */
void ms_wait_graph_reach(const ms_wait_graph *graph, size_t start, ms_node_list *ret);
void ms_wait_graph_free(ms_wait_graph *graph);
