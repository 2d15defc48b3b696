#include "memspy/dump/waits.h"

#include "memspy/base/clock.h"
#include "memspy/dump/inference.h"
#include "memspy/dump/primitives.h"
#include "memspy/native/futex.h"
#include "memspy/sample/trace.h"
#include "memspy/target/call.h"
#include "memspy/target/core.h"

/* For sleepers that were stopped, and need a CPU in order to go back to sleep. */
#define SETTLING_TIME (500 * MS_MILLISECOND)
#define SETTLING_POLL (200 * MS_MICROSECOND)

struct inquiry {
    struct ms_sampled_process *sampled;
    struct ms_explanation *explanation;
    struct ms_read_cache cache;
    struct ms_object_reader object_reader;
    struct ms_descriptors descriptors;
    struct ms_map by_pthread; /* these two give a watched thread, or NULL */
    struct ms_map by_inner_tid;
    bool needs_inference;
};

static struct ms_objects live_objects(struct ms_sampled_process *sampled)
{
    return (struct ms_objects){.reader = &sampled->process.reader,
                               .layout = &sampled->python.runtime.layout};
}

static struct ms_watched_thread *watched(struct ms_sampled_process *sampled,
                                         const struct ms_explained_thread *thread)
{
    return ms_map_get(&sampled->threads, (uint64_t)thread->sample.thread->tid);
}

static const struct ms_wait_context *wait_context_of(const struct ms_explained_thread *thread)
{
    return thread->sample.trace ? thread->sample.trace->wait_context : NULL;
}

static bool sleeps_on_futex(const struct ms_explained_thread *thread)
{
    const struct ms_wait_context *wait_context = wait_context_of(thread);
    return wait_context && !(thread->sample.state & (MS_STATE_ACTIVE | MS_STATE_WANTS_GIL)) &&
           ms_call_futex(&wait_context->call).address;
}

/* Leaves its count of runs at 0 unless it is found in the same wait. */
static void settle(struct ms_sampled_process *sampled, const struct ms_explained_thread *explained,
                   uint64_t deadline)
{
    struct ms_watched_thread *thread = watched(sampled, explained);
    const struct ms_wait_context *wait_context = wait_context_of(explained);
    if (!thread || !sleeps_on_futex(explained))
        return;
    thread->run_count = sampled->process.core != NULL;
    while (!sampled->process.core) {
        uint64_t run_count;
        struct ms_task_view view;
        bool exists = ms_task_run_count(&thread->task, &run_count);
        ms_task_look(&thread->task, &view);
        if (!exists || !ms_places_hold(&wait_context->places, live_objects(sampled)))
            return;
        if (view.state == MS_TASK_BLOCKED &&
            view.call.arguments[0] == wait_context->call.arguments[0] &&
            view.regs.value[MS_REG_SP] == wait_context->stack_pointer)
            thread->run_count = run_count;
        if (view.state != MS_TASK_RUNNING || !wait_context->was_stopped || ms_now() >= deadline)
            return;
        ms_sleep(SETTLING_POLL);
    }
}

bool ms_wait_has_lasted(struct ms_sampled_process *sampled,
                        const struct ms_explained_thread *explained)
{
    const struct ms_wait_context *wait_context = wait_context_of(explained);
    struct ms_watched_thread *thread = watched(sampled, explained);
    if (sampled->process.core)
        return true;
    if (explained->wait.kind == MS_WAIT_GIL)
        return ms_gil_switches(live_objects(sampled), wait_context->gil) ==
               wait_context->gil_switches;
    uint64_t run_count;
    struct ms_task_view view;
    ms_task_look(&thread->task, &view);
    return view.state == MS_TASK_BLOCKED && ms_task_run_count(&thread->task, &run_count) &&
           run_count == thread->run_count;
}

static void index_threads(struct inquiry *inquiry)
{
    struct ms_sampled_process *sampled = inquiry->sampled;
    if (inquiry->by_inner_tid.count)
        return;
    ms_map_each(entry, &sampled->threads) {
        struct ms_watched_thread *thread = entry->pointer;
        if (thread->ended || !ms_thread_identify(thread))
            continue;
        ms_map_put(&inquiry->by_inner_tid, thread->owner.tid)->pointer = thread;
        ms_state_owner_update(&thread->owner, &sampled->python.states);
        ms_vec_each(state, &thread->owner.states)
            ms_map_put(&inquiry->by_pthread, state->pthread)->pointer = thread;
    }
}

/* A thread of C's has a state only while it is in Python. */
static struct ms_watched_thread *thread_of_pthread(struct inquiry *inquiry, uint64_t pthread)
{
    index_threads(inquiry);
    struct ms_map_entry *known = ms_map_find(&inquiry->by_pthread, pthread);
    if (known)
        return known->pointer;
    known = ms_map_put(&inquiry->by_pthread, pthread);
    ms_map_each(entry, &inquiry->by_inner_tid) {
        struct ms_watched_thread *thread = entry->pointer;
        if (ms_hint_fits_pthread(thread->owner.pthread_hint, pthread))
            known->pointer = thread;
    }
    return known->pointer;
}

static struct ms_watched_thread *thread_of_tid(struct inquiry *inquiry, uint64_t inner_tid)
{
    index_threads(inquiry);
    return ms_map_get(&inquiry->by_inner_tid, inner_tid);
}

/* gcore gives the ids of its own namespace, so a mutex's owner in a core may only seem gone. */
static void set_owner(struct inquiry *inquiry, struct ms_wait *wait,
                      const struct ms_watched_thread *owner)
{
    const struct ms_core *core = inquiry->sampled->process.core;
    wait->owner = owner ? owner->task.tid : 0;
    wait->has_owner_ended = !owner && wait->kind != MS_WAIT_JOIN &&
                            !(core && (wait->kind == MS_WAIT_MUTEX || !core->threads.count));
}

/* pthread_join sleeps on the other thread's id, in that thread's own record. */
static void describe_glibc_wait(struct inquiry *inquiry, struct ms_futex_wait futex,
                                struct ms_wait *wait)
{
    struct ms_mutex mutex = ms_mutex_read(inquiry->object_reader.objects.reader, futex);
    const struct ms_watched_thread *joined =
        mutex.owner ? NULL : thread_of_tid(inquiry, futex.expected);
    if (mutex.owner) {
        const struct ms_watched_thread *owner = thread_of_tid(inquiry, (uint64_t)mutex.owner);
        *wait = (struct ms_wait){.kind = MS_WAIT_MUTEX, .address = futex.address};
        if (owner || !mutex.is_shared)
            set_owner(inquiry, wait, owner);
        else
            wait->outside_owner = mutex.owner;
    } else if (joined &&
               futex.address - joined->owner.pthread_hint + MS_PAGE_SIZE < 2 * MS_PAGE_SIZE) {
        *wait = (struct ms_wait){.kind = MS_WAIT_JOIN, .owner = joined->task.tid};
    }
}

static void describe_futex(struct inquiry *inquiry, struct ms_explained_thread *thread)
{
    const struct ms_wait_context *wait_context = wait_context_of(thread);
    struct ms_python *python = &inquiry->sampled->python;
    struct ms_futex_wait futex = ms_call_futex(&wait_context->call);
    struct ms_wait *wait = &thread->wait;
    struct ms_lock lock =
        ms_lock_find(&inquiry->object_reader, &python->runtime, &python->states,
                     (struct ms_sleeper){.futex = futex.address,
                                         .native_stack = wait_context->native_stack,
                                         .places = &wait_context->places});
    uint64_t owner =
        ms_primitive_describe(&inquiry->object_reader, lock, &wait_context->places, wait);
    if (owner && owner != UINT64_MAX)
        set_owner(inquiry, wait, thread_of_pthread(inquiry, owner));
    if (!wait->kind)
        describe_glibc_wait(inquiry, futex, wait);
    wait->has_timeout = futex.has_timeout;
    inquiry->needs_inference |= wait->kind == MS_WAIT_LOCK;
}

static void describe(struct inquiry *inquiry, struct ms_explained_thread *thread)
{
    const struct ms_wait_context *wait_context = wait_context_of(thread);
    const struct ms_watched_thread *now = watched(inquiry->sampled, thread);
    struct ms_wait *wait = &thread->wait;
    ms_wait_clear(wait);
    if (wait_context && thread->sample.state & MS_STATE_WANTS_GIL) {
        wait->kind = MS_WAIT_GIL;
        return;
    }
    if (!wait_context || thread->sample.state & MS_STATE_ACTIVE ||
        wait_context->call.number == MS_NO_SYSCALL)
        return;
    if (sleeps_on_futex(thread) && now && now->run_count)
        describe_futex(inquiry, thread);
    wait->kind = wait->kind ?: MS_WAIT_CALL;
    ms_call_describe(&wait_context->call, inquiry->object_reader.objects.reader,
                     &inquiry->descriptors, &wait->call);
}

/* Threads are read one after another, so the holder counts only if the GIL did not move between. */
static void find_gil_holders(struct ms_explanation *explanation)
{
    struct ms_map holders = {0};
    ms_vec_each(thread, &explanation->threads) {
        const struct ms_wait_context *wait_context = wait_context_of(thread);
        if (wait_context && thread->sample.state & MS_STATE_HAS_GIL)
            ms_map_put(&holders, ms_hash_pair(wait_context->gil, wait_context->gil_switches))
                ->number = (uint64_t)thread->sample.thread->tid;
    }
    ms_vec_each(thread, &explanation->threads) {
        const struct ms_wait_context *wait_context = wait_context_of(thread);
        if (thread->wait.kind == MS_WAIT_GIL)
            thread->wait.owner =
                (pid_t)ms_map_put(&holders,
                                  ms_hash_pair(wait_context->gil, wait_context->gil_switches))
                    ->number;
    }
    ms_map_free(&holders);
}

static void infer_owners(struct inquiry *inquiry)
{
    struct ms_frame_reader reader = {.object_reader = &inquiry->object_reader,
                                     .codes = &inquiry->sampled->python.codes};
    ms_code_cache_begin_sample(reader.codes, 0, true);
    ms_owners_infer(&reader, inquiry->explanation);
    ms_python_stack_free(&reader.stack);
}

static bool is_held_up_by(const struct ms_explanation *explanation,
                          const struct ms_explained_thread *thread,
                          const struct ms_explained_thread *blocker)
{
    for (size_t steps = 0; thread && thread != blocker && steps < explanation->threads.count;
         steps++)
        thread = ms_blocker_of(explanation, thread);
    return thread == blocker;
}

/* It waits for all that are not daemons. The one to name is one that waits for it in turn. */
static void blame_shutdown(struct inquiry *inquiry, struct ms_explained_thread *leaving)
{
    struct ms_object_reader *object_reader = &inquiry->object_reader;
    const struct ms_states *states = &inquiry->sampled->python.states;
    ms_dict_items threads = {0};
    if (states->interpreters.count)
        ms_dict_read(object_reader->objects,
                     ms_module_global(object_reader->objects,
                                      ms_vec_last(&states->interpreters)->address, "threading",
                                      "_active"),
                     MS_ITEMS_MAX, &threads);
    ms_vec_each(item, &threads) {
        uint64_t pthread;
        uint64_t is_daemon;
        if (!ms_int_read(object_reader->objects, item->key, &pthread) ||
            !ms_int_read(object_reader->objects,
                         ms_attribute(object_reader, item->value, "_daemonic"), &is_daemon) ||
            is_daemon)
            continue;
        const struct ms_watched_thread *each = thread_of_pthread(inquiry, pthread);
        const struct ms_explained_thread *thread =
            each ? ms_explained_thread(inquiry->explanation, each->task.tid) : NULL;
        if (thread && thread != leaving && is_held_up_by(inquiry->explanation, thread, leaving))
            leaving->wait.owner = each->task.tid;
    }
    ms_vec_free(&threads);
}

void ms_waits_read(struct ms_sampled_process *sampled, struct ms_explanation *explanation)
{
    struct inquiry inquiry = {.sampled = sampled,
                              .explanation = explanation,
                              .descriptors = {.process = &sampled->process}};
    uint64_t deadline = ms_now() + SETTLING_TIME;
    ms_vec_each(thread, &explanation->threads)
        settle(sampled, thread, deadline);
    inquiry.object_reader.objects =
        (struct ms_objects){.reader = ms_read_cache_begin(&inquiry.cache, &sampled->process.reader),
                            .layout = &sampled->python.runtime.layout};
    ms_vec_each(thread, &explanation->threads)
        describe(&inquiry, thread);
    find_gil_holders(explanation);
    if (inquiry.needs_inference)
        infer_owners(&inquiry);
    ms_vec_each(thread, &explanation->threads) {
        if (thread->wait.kind == MS_WAIT_SHUTDOWN)
            blame_shutdown(&inquiry, thread);
    }
    ms_map_free(&inquiry.by_pthread);
    ms_map_free(&inquiry.by_inner_tid);
    ms_descriptors_free(&inquiry.descriptors);
    ms_object_reader_clear(&inquiry.object_reader);
    ms_read_cache_free(&inquiry.cache);
}
