#include "memspy/dump/pools.h"

#include "memspy/dump/futures.h"
#include "memspy/python/frame.h"
#include "memspy/target/descriptors.h"
#include "memspy/target/other_end.h"

#define POOL "/multiprocessing/pool.py"
#define QUEUES "/multiprocessing/queues.py"
#define CONNECTION "/multiprocessing/connection.py"
#define EXECUTOR "/concurrent/futures/process.py"

/* The most workers of a pool, and the most work items of an executor, that are read. */
#define WORKERS_MAX 1024
#define WORK_ITEMS_MAX 65536

static uint64_t variable(struct ms_related_process *process, const struct ms_place *place,
                         const char *name)
{
    return place ? ms_frame_variable(&process->object_reader, place->frame, name) : 0;
}

static uint64_t attribute(struct ms_related_process *process, uint64_t object, const char *name)
{
    return ms_attribute(&process->object_reader, object, name);
}

/* Returns the frame that @place calls, or NULL. */
static const struct ms_place *callee_of(const ms_places *places, const struct ms_place *place)
{
    return place && place < ms_vec_last(places) ? place + 1 : NULL;
}

static bool calls(const ms_places *places, const struct ms_place *place, const char *name,
                  const char *file)
{
    return callee_of(places, place) && ms_place_is(place + 1, name, file);
}

bool ms_is_idle_worker(const struct ms_explained_thread *thread)
{
    const ms_places *places = ms_places_of(thread);
    const struct ms_place *worker = ms_places_find(places, "worker", POOL)
                                        ?: ms_places_find(places, "_process_worker", EXECUTOR);
    return calls(places, worker, "get", QUEUES) && ms_waits_for_item(thread);
}

bool ms_waits_on_connection(const struct ms_explained_thread *thread)
{
    const ms_places *places = ms_places_of(thread);
    return places->count && (ms_place_is(ms_vec_last(places), "_recv", CONNECTION) ||
                             ms_place_is(ms_vec_last(places), "_send", CONNECTION));
}

bool ms_waits_for_item(const struct ms_explained_thread *thread)
{
    return ms_places_find(ms_places_of(thread), "get", QUEUES) &&
           (ms_waits_on_connection(thread) || thread->wait.kind == MS_WAIT_PROCESS_LOCK);
}

bool ms_is_queue_feeder(const struct ms_explained_thread *thread)
{
    return ms_places_find(ms_places_of(thread), "_feed", QUEUES);
}

/* Returns the frame of an executor's thread that has its state, or NULL. */
static const struct ms_place *find_manager(const ms_places *places)
{
    return ms_places_find(places, "run", EXECUTOR)
               ?: ms_places_find(places, "_queue_management_worker", EXECUTOR);
}

/* A pool's threads also run the user's callbacks and generators, and are then not idle. */
static bool is_idle_helper(const struct ms_explained_thread *thread)
{
    const ms_places *places = ms_places_of(thread);
    const struct ms_place *tasks = ms_places_find(places, "_handle_tasks", POOL);
    const struct ms_place *results = ms_places_find(places, "_handle_results", POOL);
    const struct ms_place *manager = find_manager(places);
    if (!thread->wait.kind || thread->wait.kind == MS_WAIT_GIL || thread->wait.has_timeout)
        return false;
    return (tasks && !callee_of(places, tasks)) || calls(places, tasks, "send", CONNECTION) ||
           calls(places, results, "recv", CONNECTION) ||
           (results && !callee_of(places, results) && thread->wait.kind == MS_WAIT_QUEUE_ITEM) ||
           calls(places, ms_places_find(places, "_handle_workers", POOL), "_wait_for_updates",
                 POOL) ||
           calls(places, manager, "wait_result_broken_or_wakeup", EXECUTOR) ||
           calls(places, manager, "wait", CONNECTION) ||
           (ms_is_queue_feeder(thread) && thread->wait.kind == MS_WAIT_CONDITION);
}

/* Adds the process of a Popen, of either module. */
static void add_peer(struct ms_related_process *process, uint64_t popen, struct ms_wait *wait)
{
    uint64_t inner_pid;
    pid_t pid =
        ms_int_read(process->object_reader.objects, attribute(process, popen, "pid"), &inner_pid)
            ? ms_related_find_descendant(process, inner_pid)
            : 0;
    if (pid)
        ms_peers_add(&wait->peers, (struct ms_peer){.pid = pid, .fd = -1});
    else
        wait->peers.is_complete = false;
}

static void add_helper(struct ms_wait *wait, const struct ms_explained_thread *helper)
{
    ms_vec_push(&wait->helpers, helper->sample.thread->tid);
    wait->peers.is_complete &= helper->wait.is_idle_helper;
}

/* With a timeout, both modules poll. Under a fork server the wait is for a pipe of that server. */
static bool find_child(struct ms_related_process *process, struct ms_explained_thread *thread)
{
    const ms_places *places = ms_places_of(thread);
    const struct ms_place *place = ms_places_find(places, "_wait", "/subprocess.py")
                                       ?: ms_places_find(places, "wait", "/popen_fork.py");
    if (!place || thread->wait.kind != MS_WAIT_CALL)
        return false;
    struct ms_wait *wait = &thread->wait;
    wait->peers.is_complete = true;
    add_peer(process, variable(process, place, "self"), wait);
    if (!wait->peers.list.count)
        return false;
    wait->need = MS_NEEDS_EXIT;
    wait->has_timeout |=
        ms_kind_of(&process->object_reader, variable(process, place, "timeout")) != MS_KIND_NONE;
    return true;
}

/* Returns the multiprocessing.Pool that @thread waits for a result of, or 0. */
static uint64_t awaited_pool(struct ms_related_process *process,
                             const struct ms_explained_thread *thread)
{
    const ms_places *places = ms_places_of(thread);
    enum ms_wait_kind kind = thread->wait.kind;
    if (kind == MS_WAIT_JOIN)
        return variable(process, ms_places_find(places, "join", POOL), "self");
    const struct ms_place *place = kind == MS_WAIT_EVENT ? ms_places_find(places, "wait", POOL)
                                   : kind == MS_WAIT_CONDITION
                                       ? ms_places_find(places, "next", POOL)
                                       : NULL;
    return place ? attribute(process, variable(process, place, "self"), "_pool") : 0;
}

static void add_worker_processes(struct ms_related_process *process, uint64_t pool,
                                 struct ms_wait *wait)
{
    ms_object_list workers = {0};
    ms_container_read(&process->object_reader, attribute(process, pool, "_pool"), WORKERS_MAX,
                      &workers);
    wait->need = MS_NEEDS_POOL_RESULT;
    ms_vec_each(worker, &workers)
        add_peer(process, attribute(process, *worker, "_popen"), wait);
    ms_vec_free(&workers);
}

static void add_worker_threads(struct ms_related_process *process, uint64_t pool,
                               struct ms_wait *wait)
{
    uint64_t queue = attribute(process, pool, "_inqueue");
    wait->need = MS_NEEDS_THREAD_EXECUTOR;
    ms_vec_each(other, &process->explanation->threads) {
        const struct ms_place *worker = ms_places_find(ms_places_of(other), "worker", POOL);
        if (queue && variable(process, worker, "inqueue") == queue)
            ms_vec_push(
                &wait->peers.list,
                (struct ms_peer){.pid = process->pid, .tid = other->sample.thread->tid, .fd = -1});
    }
}

static bool find_pool(struct ms_related_process *process, struct ms_explained_thread *thread)
{
    struct ms_object_reader *object_reader = &process->object_reader;
    uint64_t pool = awaited_pool(process, thread);
    uint64_t jobs = pool ? attribute(process, pool, "_cache") : 0;
    bool has_threads = ms_is_instance(object_reader, pool, "multiprocessing.pool.ThreadPool");
    /* The join of a thread has that thread as its owner. */
    if (!jobs || (has_threads ? thread->wait.owner : !ms_related_descendants(process)->count) ||
        !ms_object_field(object_reader->objects, jobs, object_reader->objects.layout->dict_used))
        return false;
    struct ms_wait *wait = &thread->wait;
    uint64_t wanted = 0;
    ms_int_read(object_reader->objects, attribute(process, pool, "_processes"), &wanted);
    wait->peers.is_complete = true;
    if (has_threads)
        add_worker_threads(process, pool, wait);
    else
        add_worker_processes(process, pool, wait);
    wait->peers.is_complete &= wanted && wait->peers.list.count == wanted;
    ms_vec_each(other, &process->explanation->threads) {
        const ms_places *places = ms_places_of(other);
        const struct ms_place *handler = ms_places_find(places, "_handle_tasks", POOL)
                                             ?: ms_places_find(places, "_handle_results", POOL);
        if (handler && variable(process, handler, "cache") == jobs)
            add_helper(wait, other);
    }
    wait->peers.is_complete &= wait->helpers.count == 2;
    return true;
}

/* Reads a dict of the executor's thread: an attribute, or on 3.8 a variable. */
static void read_managers_dict(struct ms_related_process *process, const struct ms_place *manager,
                               const char *name, ms_dict_items *ret)
{
    uint64_t self = variable(process, manager, "self");
    ms_dict_read(process->object_reader.objects,
                 self ? attribute(process, self, name) : variable(process, manager, name),
                 WORK_ITEMS_MAX, ret);
}

static bool manages_all(struct ms_related_process *process, const struct ms_place *manager,
                        const ms_object_list *futures)
{
    ms_dict_items items = {0};
    struct ms_map own = {0};
    bool has_all = true;
    read_managers_dict(process, manager, "pending_work_items", &items);
    ms_vec_each(item, &items)
        ms_map_put(&own, attribute(process, item->value, "future"));
    ms_vec_each(future, futures)
        has_all &= ms_map_find(&own, *future) != NULL;
    ms_vec_free(&items);
    ms_map_free(&own);
    return has_all;
}

static void find_executor(struct ms_related_process *process, struct ms_explained_thread *thread)
{
    struct ms_wait *wait = &thread->wait;
    ms_object_list futures = {0};
    ms_dict_items workers = {0};
    ms_futures_awaited(&process->object_reader, thread, &futures);
    for (size_t i = 0; futures.count && !wait->need && i < process->explanation->threads.count;
         i++) {
        const struct ms_explained_thread *other = &process->explanation->threads.items[i];
        const struct ms_place *manager = find_manager(ms_places_of(other));
        if (!manager || !manages_all(process, manager, &futures))
            continue;
        read_managers_dict(process, manager, "processes", &workers);
        wait->need = MS_NEEDS_PROCESS_EXECUTOR;
        wait->peers.is_complete = workers.count;
        add_helper(wait, other);
        ms_vec_each(worker, &workers)
            add_peer(process, attribute(process, worker->value, "_popen"), wait);
    }
    ms_vec_free(&futures);
    ms_vec_free(&workers);
}

/* Whoever can call task_done() has the queue, and so the reading end of its pipe. */
static void find_queue_readers(struct ms_related *related, struct ms_related_process *process,
                               struct ms_explained_thread *thread)
{
    const ms_places *places = ms_places_of(thread);
    const struct ms_place *join = ms_places_find(places, "join", QUEUES);
    if (thread->wait.kind != MS_WAIT_PROCESS_LOCK ||
        !calls(places, join, "wait", "/synchronize.py"))
        return;
    uint64_t writer = attribute(process, variable(process, join, "self"), "_writer");
    uint64_t fd;
    if (!ms_int_read(process->object_reader.objects, attribute(process, writer, "_handle"), &fd))
        return;
    struct ms_descriptors descriptors = {.process = &process->sampled->process};
    ms_autofree char *target = ms_descriptor_text(&descriptors, (int)fd);
    struct ms_named_descriptor pipe = {.number = (int)fd, .wants = MS_WANTS_ROOM, .target = target};
    ms_other_end_find(&related->files, process->pid, &pipe);
    thread->wait.need = MS_NEEDS_TASK_DONE;
    thread->wait.peers = pipe.peers;
    ms_descriptors_free(&descriptors);
}

void ms_pools_find_peers(struct ms_related *related, struct ms_related_process *process)
{
    ms_vec_each(thread, &process->explanation->threads)
        thread->wait.is_idle_helper = is_idle_helper(thread);
    ms_vec_each(thread, &process->explanation->threads) {
        find_queue_readers(related, process, thread);
        if (!find_pool(process, thread) && ms_related_descendants(process)->count &&
            !find_child(process, thread) && !thread->wait.owner)
            find_executor(process, thread);
    }
}
