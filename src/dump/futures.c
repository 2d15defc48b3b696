#include "memspy/dump/futures.h"

#include "memspy/dump/references.h"
#include "memspy/python/event_loop.h"
#include "memspy/python/frame.h"

/* The most futures of one wait, and the most items of a queue or a loop, that are read. */
#define AWAITED_MAX 4096
#define QUEUED_MAX 65536
/* A loop's queue of callbacks, and a handle's callback, are among their first so many fields. */
#define LOOP_FIELDS 64
#define HANDLE_FIELDS 12
/* The most searches of a thread for a future that it could cancel. */
#define SEARCHES_MAX 256

#define EXECUTOR "/concurrent/futures/thread.py"

/* What will finish one future. Exactly one member is set. */
struct runner {
    pid_t worker;
    uint64_t queue;
    pid_t loop_thread;
};

struct worker {
    pid_t tid;
    uint64_t queue;
};

struct search {
    struct ms_object_reader *object_reader;
    MS_VEC(struct runner) runners;
    struct ms_map by_future; /* to an index into @runners */
    MS_VEC(struct worker) workers;
    struct ms_map queues;
    struct ms_map loops; /* to the id of the thread that runs each */
    size_t searches;
};

void ms_futures_awaited(struct ms_object_reader *object_reader,
                        const struct ms_explained_thread *thread, ms_object_list *ret)
{
    static const char file[] = "/concurrent/futures/_base.py";
    const ms_places *places = ms_places_of(thread);
    if (thread->wait.kind == MS_WAIT_FUTURE)
        ms_vec_push(ret, thread->wait.address);
    /* Both functions wait on an Event, which waits on a Condition. */
    if (thread->wait.kind != MS_WAIT_EVENT || places->count < 3)
        return;
    const struct ms_place *caller = ms_vec_last(places) - 2;
    const char *name = ms_place_is(caller, "wait", file)           ? "not_done"
                       : ms_place_is(caller, "as_completed", file) ? "pending"
                                                                   : NULL;
    ms_object_list all = {0};
    if (name &&
        ms_container_read(object_reader, ms_frame_variable(object_reader, caller->frame, name),
                          AWAITED_MAX, &all) <= AWAITED_MAX) {
        ms_vec_each(future, &all) {
            uint64_t state = ms_attribute(object_reader, *future, "_state");
            if (!ms_str_equals(object_reader->objects, state, "FINISHED"))
                ms_vec_push(ret, *future);
        }
    }
    ms_vec_free(&all);
}

static void note_runner(struct search *search, uint64_t future, struct runner runner)
{
    if (!future)
        return;
    ms_map_put(&search->by_future, future)->number = search->runners.count;
    ms_vec_push(&search->runners, runner);
}

/* A SimpleQueue has a list and a position in it, or from 3.13 a ring buffer. */
static void read_simple_queue(struct ms_object_reader *object_reader, uint64_t queue,
                              ms_object_list *ret)
{
    enum {
        LIST = 2,
        RING_FIRST = 2,
        RING_ITEMS,
        RING_CAPACITY,
        RING_COUNT
    };
    struct ms_objects objects = object_reader->objects;
    if (ms_kind_of(object_reader, queue) != MS_KIND_SIMPLE_QUEUE)
        return;
    if (ms_kind_of(object_reader, ms_object_slot(objects, queue, LIST)) == MS_KIND_LIST) {
        ms_container_read(object_reader, ms_object_slot(objects, queue, LIST), QUEUED_MAX, ret);
        return;
    }
    uint64_t first = ms_object_slot(objects, queue, RING_FIRST);
    uint64_t items = ms_object_slot(objects, queue, RING_ITEMS);
    uint64_t capacity = ms_object_slot(objects, queue, RING_CAPACITY);
    uint64_t count = MS_MIN(ms_object_slot(objects, queue, RING_COUNT), QUEUED_MAX);
    for (uint64_t i = 0; i < count && count <= capacity; i++)
        ms_vec_push(ret, ms_object_word(objects, items + (first + i) % capacity * sizeof(items)));
}

static void note_worker(struct search *search, const struct ms_explained_thread *thread)
{
    struct ms_object_reader *object_reader = search->object_reader;
    const struct ms_place *place = ms_places_find(ms_places_of(thread), "_worker", EXECUTOR);
    if (!place)
        return;
    struct worker worker = {.tid = thread->sample.thread->tid,
                            .queue = ms_frame_variable(object_reader, place->frame, "work_queue")};
    uint64_t running = ms_frame_variable(object_reader, place->frame, "work_item");
    ms_vec_push(&search->workers, worker);
    note_runner(search, ms_attribute(object_reader, running, "future"),
                (struct runner){.worker = worker.tid});
    ms_object_list items = {0};
    if (!ms_map_put(&search->queues, worker.queue)->number++)
        read_simple_queue(object_reader, worker.queue, &items);
    ms_vec_each(item, &items)
        note_runner(search, ms_attribute(object_reader, *item, "future"),
                    (struct runner){.queue = worker.queue});
    ms_vec_free(&items);
}

/* Returns the variable @name of a function's closure, or 0 if @object is no function. */
static uint64_t enclosed(struct ms_object_reader *object_reader, uint64_t object, const char *name)
{
    return ms_kind_of(object_reader, object) == MS_KIND_FUNCTION
               ? ms_closure_variable(object_reader, object, name)
               : 0;
}

/* Finds the callbacks that run_coroutine_threadsafe has queued, and that have not run yet. */
static void note_handles(struct search *search, uint64_t queue, uint64_t loop, pid_t tid)
{
    struct ms_object_reader *object_reader = search->object_reader;
    ms_object_list handles = {0};
    if (ms_kind_of(object_reader, queue) == MS_KIND_DEQUE)
        ms_container_read(object_reader, queue, QUEUED_MAX, &handles);
    ms_vec_each(handle, &handles) {
        const struct ms_type *type = ms_object_reader_type_of(object_reader, *handle);
        for (unsigned i = 0; type && i < HANDLE_FIELDS && (i + 3) * sizeof(loop) <= type->size;
             i++) {
            uint64_t field = ms_object_slot(object_reader->objects, *handle, i);
            if (enclosed(object_reader, field, "loop") == loop &&
                enclosed(object_reader, field, "coro"))
                note_runner(search, enclosed(object_reader, field, "future"),
                            (struct runner){.loop_thread = tid});
        }
    }
    ms_vec_free(&handles);
}

/* uvloop keeps its queue in a field that has no name. */
static void note_loop(struct search *search, uint64_t loop, pid_t tid)
{
    struct ms_object_reader *object_reader = search->object_reader;
    uint64_t ready = ms_attribute(object_reader, loop, "_ready");
    ms_map_put(&search->loops, loop)->number = (uint64_t)tid;
    note_handles(search, ready, loop, tid);
    for (unsigned i = 0; !ready && i < LOOP_FIELDS; i++)
        note_handles(search, ms_object_slot(object_reader->objects, loop, i), loop, tid);
}

/* Once its coroutine has started, a future has a callback that knows the loop. */
static struct runner runner_of(struct search *search, uint64_t future)
{
    const struct ms_map_entry *known = ms_map_find(&search->by_future, future);
    if (known && known->number < search->runners.count)
        return search->runners.items[known->number];
    struct ms_object_reader *object_reader = search->object_reader;
    struct runner runner = {0};
    ms_object_list callbacks = {0};
    ms_container_read(object_reader, ms_attribute(object_reader, future, "_done_callbacks"),
                      AWAITED_MAX, &callbacks);
    ms_vec_each(callback, &callbacks) {
        known = ms_map_find(&search->loops, enclosed(object_reader, *callback, "source_loop"));
        runner.loop_thread = known ? (pid_t)known->number : runner.loop_thread;
    }
    ms_vec_free(&callbacks);
    return runner;
}

static void set_runners(struct search *search, const ms_object_list *futures, pid_t pid,
                        struct ms_wait *wait)
{
    struct ms_map threads = {0};
    struct ms_map queues = {0};
    bool is_known = true;
    bool needs_loop = false;
    ms_vec_each(future, futures) {
        struct runner runner = runner_of(search, *future);
        is_known &= runner.worker || runner.queue || runner.loop_thread;
        needs_loop |= runner.loop_thread != 0;
        ms_map_put(runner.queue ? &queues : &threads,
                   runner.queue ?: (uint64_t)(runner.worker ?: runner.loop_thread));
    }
    if (is_known && threads.count == 1 && !queues.count) {
        wait->owner = (pid_t)ms_map_next(&threads, NULL)->key;
        wait->need = needs_loop ? MS_NEEDS_LOOP : MS_NEEDS_UNKNOWN;
    } else if (is_known && !needs_loop) {
        wait->need = MS_NEEDS_THREAD_EXECUTOR;
        wait->peers.is_complete = true;
        ms_vec_each(worker, &search->workers) {
            if (ms_map_find(&queues, worker->queue) || ms_map_find(&threads, (uint64_t)worker->tid))
                ms_vec_push(&wait->peers.list,
                            (struct ms_peer){.pid = pid, .tid = worker->tid, .fd = -1});
        }
    }
    ms_map_free(&threads);
    ms_map_free(&queues);
}

static void index_runners(struct search *search, struct ms_sampled_process *sampled,
                          const struct ms_explanation *explanation)
{
    ms_vec_each(explained, &explanation->threads) {
        pid_t tid = explained->sample.thread->tid;
        struct ms_sampled_thread *thread = ms_map_get(&sampled->threads, (uint64_t)tid);
        note_worker(search, explained);
        if (!thread)
            continue;
        ms_state_owner_update(&thread->owner, &sampled->python.states);
        ms_vec_each(state, &thread->owner.states) {
            uint64_t loop = ms_running_loop(search->object_reader->objects, state->address);
            if (loop)
                note_loop(search, loop, tid);
        }
    }
}

/* A thread that waits for another does nothing before that one does. */
static bool is_at_work(const struct ms_explained_thread *thread)
{
    const ms_places *places = ms_places_of(thread);
    const struct ms_wait *wait = &thread->wait;
    if (!places->count)
        return !thread->sample.trace;
    if (wait->has_timeout || wait->kind == MS_WAIT_GIL)
        return true;
    return !wait->owner && !wait->need && wait->kind != MS_WAIT_SHUTDOWN &&
           !(wait->kind == MS_WAIT_QUEUE_ITEM &&
             ms_place_is(ms_vec_last(places), "_worker", EXECUTOR));
}

/* A future can be cancelled until a worker starts it, and that of a coroutine at any time. */
static void find_cancellers(struct search *search, const struct ms_explanation *explanation,
                            struct ms_explained_thread *waiter)
{
    ms_object_list futures = {0};
    struct ms_wait *wait = &waiter->wait;
    ms_futures_awaited(search->object_reader, waiter, &futures);
    ms_vec_each(future, &futures) {
        if (runner_of(search, *future).worker)
            continue;
        ms_vec_each(other, &explanation->threads) {
            if (other == waiter || !is_at_work(other))
                continue;
            wait->way_out = MS_WAY_OUT_CANCEL;
            if (search->searches++ >= SEARCHES_MAX)
                break;
            wait->may_be_handoff |=
                other->wait.address != *future &&
                ms_refers_to_object(search->object_reader, ms_places_of(other), *future);
        }
        if (!wait->way_out || search->searches >= SEARCHES_MAX)
            break;
    }
    ms_vec_free(&futures);
}

void ms_futures_find_runners(struct ms_object_reader *object_reader,
                             struct ms_sampled_process *sampled, struct ms_explanation *explanation)
{
    struct search search = {.object_reader = object_reader};
    ms_object_list futures = {0};
    bool is_indexed = false;
    ms_vec_each(thread, &explanation->threads) {
        futures.count = 0;
        ms_futures_awaited(object_reader, thread, &futures);
        if (!futures.count)
            continue;
        if (!is_indexed)
            index_runners(&search, sampled, explanation);
        is_indexed = true;
        set_runners(&search, &futures, sampled->process.pid, &thread->wait);
    }
    ms_vec_each(thread, &explanation->threads) {
        if (thread->wait.need == MS_NEEDS_THREAD_EXECUTOR || thread->wait.need == MS_NEEDS_LOOP)
            find_cancellers(&search, explanation, thread);
    }
    ms_vec_free(&futures);
    ms_vec_free(&search.runners);
    ms_vec_free(&search.workers);
    ms_map_free(&search.by_future);
    ms_map_free(&search.queues);
    ms_map_free(&search.loops);
}
