#include "memspy/dump/waiters.h"

#include <unistd.h>

#include "memspy/dump/peers.h"
#include "memspy/dump/pools.h"
#include "memspy/dump/references.h"
#include "memspy/target/process_tree.h"

/* In a process with more threads, all are taken to use a descriptor, since searching each is slow.
 */
#define SEARCHED_THREADS_MAX 256
/* A wait with a timeout leads to the children that it is for only if they are no more than this. */
#define POLLED_CHILDREN_MAX 32
/* Past this many edges, no further wait is followed. */
#define EDGES_MAX 1000000

/* The result of following one wait. */
struct enders {
    ms_node_list nodes;
    ms_node_list witnesses;
    bool is_complete;
    bool is_inferred;
};

static size_t node_of(struct ms_waiters *waiters, struct ms_related_process *process,
                      const struct ms_explained_thread *thread)
{
    struct ms_map_entry *entry = ms_map_put(&waiters->by_tid, (uint64_t)thread->sample.thread->tid);
    if (!entry->number) {
        struct ms_explained_thread *threads = process->explanation->threads.items;
        ms_vec_push(&waiters->list,
                    (struct ms_waiter){.process = process,
                                       .thread = &threads[thread - threads],
                                       .sleep_id = ms_related_sleep_id(process, thread)});
        ms_vec_push(&waiters->graph, (struct ms_wait_node){0});
        entry->number = waiters->list.count;
    }
    return entry->number - 1;
}

static void add_thread(struct ms_waiters *waiters, struct ms_related_process *process, pid_t tid,
                       ms_node_list *list, struct enders *enders)
{
    const struct ms_explained_thread *thread = ms_explained_thread(process->explanation, tid);
    if (thread)
        ms_vec_push(list, node_of(waiters, process, thread));
    else
        enders->is_complete = false;
}

/* A thread that has moved since it was read could be using anything. */
static bool may_use(struct ms_related_process *process, const struct ms_explained_thread *thread,
                    int fd, bool *has_found)
{
    const ms_places *places = ms_places_of(thread);
    struct ms_objects live = ms_live_objects(process->sampled);
    bool refers = ms_refers_to_descriptor(&process->object_reader, places, fd);
    *has_found |= refers;
    return refers || !thread->sample.trace || !ms_places_are_unchanged(places, live) ||
           (places->count && !thread->wait.kind);
}

/* Adds the threads that could use descriptor @fd: all, unless some are seen to refer to it. */
static void add_users(struct ms_waiters *waiters, struct ms_related_process *process,
                      enum ms_need need, int fd, struct enders *enders)
{
    const struct ms_explanation *explanation = process->explanation;
    size_t count = explanation->threads.count;
    bool searches = process->sampled->has_python && fd > STDERR_FILENO && count > 1 &&
                    count <= SEARCHED_THREADS_MAX;
    ms_autofree bool *uses = ms_alloc(count * sizeof(*uses));
    bool has_found = false;
    for (size_t i = 0; searches && i < count; i++)
        uses[i] = may_use(process, &explanation->threads.items[i], fd, &has_found);
    for (size_t i = 0; i < count; i++) {
        const struct ms_explained_thread *thread = &explanation->threads.items[i];
        /* A feeder that waits for room in the pipe finishes no task either. */
        if (ms_is_queue_feeder(thread) &&
            (thread->wait.is_idle_helper || need == MS_NEEDS_TASK_DONE))
            ms_vec_push(&enders->witnesses, node_of(waiters, process, thread));
        else if (!has_found || uses[i])
            ms_vec_push(&enders->nodes, node_of(waiters, process, thread));
        else
            enders->is_inferred = true;
    }
}

static void add_peer(struct ms_waiters *waiters, enum ms_need need, const struct ms_peer *peer,
                     struct enders *enders)
{
    struct ms_related_process *process = ms_related_get(waiters->related, peer->pid);
    if (!process) {
        enders->is_complete = false;
        return;
    }
    ms_peers_find(waiters->related, process);
    const struct ms_explained_thread *first = ms_explained_thread(process->explanation, peer->pid);
    bool is_pool = need == MS_NEEDS_POOL_RESULT || need == MS_NEEDS_PROCESS_EXECUTOR;
    if (is_pool && first && ms_is_idle_worker(first))
        add_thread(waiters, process, peer->pid, &enders->witnesses, enders);
    else if (peer->tid || (peer->fd < 0 && process->sampled->has_python))
        add_thread(waiters, process, peer->tid ?: peer->pid, &enders->nodes, enders);
    else
        add_users(waiters, process, need, peer->fd, enders);
}

/*
 * A cycle is told by the first enders, so one in another process goes first, or else another
 * thread. Among equals the one found first wins, so that a worker leads back to its parent and not
 * to a sibling, even if process ids have wrapped around.
 */
static void order_enders(const struct ms_waiters *waiters, size_t node, ms_node_list *enders)
{
    size_t *best = enders->items;
    unsigned best_rank = 0;
    ms_vec_each(ender, enders) {
        const struct ms_related_process *process = waiters->list.items[*ender].process;
        unsigned rank = (process != waiters->list.items[node].process) + (*ender != node);
        best = rank > best_rank || (rank == best_rank && *ender < *best) ? ender : best;
        best_rank = MS_MAX(rank, best_rank);
    }
    if (best_rank) {
        size_t first = *best;
        *best = enders->items[0];
        enders->items[0] = first;
    }
}

/* Returns the number of edges that it adds. */
static size_t follow(struct ms_waiters *waiters, size_t node)
{
    struct ms_related_process *process = waiters->list.items[node].process;
    const struct ms_wait *wait = &waiters->list.items[node].thread->wait;
    bool has_peers = wait->need && wait->need != MS_NEEDS_LOOP;
    struct enders enders = {.is_complete = true, .is_inferred = wait->is_owner_inferred};
    if (!waiters->list.items[node].sleep_id || wait->has_timeout || wait->may_be_handoff ||
        (has_peers ? !wait->peers.is_complete : !wait->owner))
        return 0;
    if (!has_peers)
        add_thread(waiters, process, wait->owner, &enders.nodes, &enders);
    for (size_t i = 0; has_peers && i < wait->peers.list.count && enders.is_complete; i++)
        add_peer(waiters, wait->need, &wait->peers.list.items[i], &enders);
    ms_vec_each(helper, &wait->helpers)
        add_thread(waiters, process, *helper, &enders.witnesses, &enders);

    struct ms_waiter *waiter = &waiters->list.items[node];
    enders.nodes.count = enders.is_complete ? enders.nodes.count : 0;
    order_enders(waiters, node, &enders.nodes);
    waiters->graph.items[node].enders = enders.nodes;
    waiter->witnesses = enders.witnesses;
    waiter->is_inferred = enders.is_inferred;
    waiter->has_idle_pool =
        wait->need == MS_NEEDS_POOL_RESULT && enders.is_complete && !enders.nodes.count;
    return enders.nodes.count;
}

/* A pool's idle threads wait for each other all the time, and are no hang. */
static bool is_idle(const struct ms_explained_thread *thread)
{
    return thread->wait.is_idle_helper || ms_is_idle_worker(thread);
}

/* A parent that polls, as torch's DataLoader does, is in no cycle. But its worker may be stuck. */
static void add_polled_children(struct ms_waiters *waiters, struct ms_related_process *parent,
                                const struct ms_peers *peers)
{
    for (size_t i = 0; i < peers->list.count && peers->list.count <= POLLED_CHILDREN_MAX; i++) {
        pid_t pid = peers->list.items[i].pid;
        struct ms_related_process *child =
            ms_descends_from(pid, parent->pid) ? ms_related_get(waiters->related, pid) : NULL;
        const struct ms_explained_thread *first =
            child ? ms_explained_thread(child->explanation, pid) : NULL;
        if (first) {
            ms_peers_find(waiters->related, child);
            node_of(waiters, child, first);
        }
    }
}

void ms_waiters_collect(struct ms_waiters *waiters)
{
    for (size_t i = 0; i < waiters->related->all.count; i++) {
        struct ms_related_process *process = waiters->related->all.items[i];
        if (!process->is_dumped)
            continue;
        ms_peers_find(waiters->related, process);
        ms_vec_each(thread, &process->explanation->threads) {
            if (thread->wait.need || thread->wait.has_no_holder)
                node_of(waiters, process, thread);
            if (thread->wait.has_timeout)
                add_polled_children(waiters, process, &thread->wait.peers);
        }
    }
    size_t edges = 0;
    for (size_t node = 0; node < waiters->list.count && edges < EDGES_MAX; node++) {
        if (!is_idle(waiters->list.items[node].thread))
            edges += follow(waiters, node);
    }
    ms_wait_graph_mark_stuck(&waiters->graph);
}

void ms_waiters_free(struct ms_waiters *waiters)
{
    ms_vec_each(waiter, &waiters->list)
        ms_vec_free(&waiter->witnesses);
    ms_vec_free(&waiters->list);
    ms_wait_graph_free(&waiters->graph);
    ms_map_free(&waiters->by_tid);
}
