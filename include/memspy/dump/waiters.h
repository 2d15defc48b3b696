/*
 * Builds the graph of waits for cross_process.c: from each wait of the dump, through its peers, to
 * the threads that can end it.
 */
#pragma once

#include "memspy/dump/related.h"
#include "memspy/dump/wait_graph.h"

struct ms_waiter {
    struct ms_related_process *process;
    struct ms_explained_thread *thread;
    uint64_t sleep_id;      /* see ms_related_sleep_id */
    ms_node_list witnesses; /* idle workers and helpers, which must stay so for a verdict */
    bool is_inferred;   /* some threads were left out of its enders, or its holder is inferred */
    bool has_idle_pool; /* it waits for a result, and no worker is making one */
};

/* A zeroed one with @related is ready. */
struct ms_waiters {
    struct ms_related *related;
    ms_wait_graph graph;
    MS_VEC(struct ms_waiter) list; /* one for each node */
    struct ms_map by_tid;
};

void ms_waiters_collect(struct ms_waiters *waiters);
void ms_waiters_free(struct ms_waiters *waiters);
