#include "memspy/dump/waits.h"

#include "memspy/base/clock.h"
#include "memspy/dump/futures.h"
#include "memspy/dump/inference.h"
#include "memspy/dump/primitives.h"
#include "memspy/native/futex.h"
#include "memspy/sample/trace.h"
#include "memspy/target/call.h"
#include "memspy/target/core.h"
#include "memspy/target/musl_threads.h"

/* Each thread has pages of its own, so keeping those of thousands would only cost memory. */
#define CACHED_PAGES_MAX 1024

struct wait_reader {
    struct ms_sampled_process *sampled;
    struct ms_explanation *explanation;
    struct ms_read_cache cache;
    struct ms_object_reader object_reader;
    struct ms_descriptors descriptors;
    struct ms_map by_pthread; /* both maps give an ms_sampled_thread, or NULL */
    struct ms_map by_inner_tid;
    bool needs_inference;
};

static struct ms_sampled_thread *watched(struct ms_sampled_process *sampled,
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

/* Notes the run count of a thread on a futex if it is still in the same wait, and 0 otherwise. */
static void confirm_wait(struct ms_sampled_process *sampled,
                         const struct ms_explained_thread *explained, uint64_t deadline)
{
    struct ms_sampled_thread *thread = watched(sampled, explained);
    const struct ms_wait_context *wait_context = wait_context_of(explained);
    if (!thread || !sleeps_on_futex(explained))
        return;
    thread->run_count = sampled->process.core != NULL;
    while (!sampled->process.core) {
        uint64_t run_count;
        struct ms_task_view view;
        bool exists = ms_task_run_count(&thread->task, &run_count);
        ms_task_read_state(&thread->task, &view);
        if (!exists || !ms_places_are_unchanged(&wait_context->places, ms_live_objects(sampled)))
            return;
        if (view.state == MS_TASK_BLOCKED &&
            view.call.arguments[0] == wait_context->call.arguments[0] &&
            view.regs.value[MS_REG_SP] == wait_context->stack_pointer)
            thread->run_count = run_count;
        if (view.state != MS_TASK_RUNNING || !wait_context->was_stopped || ms_now() >= deadline)
            return;
        ms_sleep(MS_SETTLING_POLL);
    }
}

bool ms_wait_has_lasted(struct ms_sampled_process *sampled,
                        const struct ms_explained_thread *explained)
{
    const struct ms_wait_context *wait_context = wait_context_of(explained);
    struct ms_sampled_thread *thread = watched(sampled, explained);
    if (sampled->process.core)
        return true;
    if (explained->wait.kind == MS_WAIT_GIL)
        return ms_gil_switches(ms_live_objects(sampled), wait_context->gil) ==
               wait_context->gil_switches;
    uint64_t run_count;
    struct ms_task_view view;
    ms_task_read_state(&thread->task, &view);
    return view.state == MS_TASK_BLOCKED && ms_task_run_count(&thread->task, &run_count) &&
           run_count == thread->run_count;
}

static void index_threads(struct wait_reader *wait_reader)
{
    struct ms_sampled_process *sampled = wait_reader->sampled;
    if (wait_reader->by_inner_tid.count)
        return;
    ms_map_each(entry, &sampled->threads) {
        struct ms_sampled_thread *thread = entry->pointer;
        if (thread->ended || !ms_thread_identify(thread))
            continue;
        ms_map_put(&wait_reader->by_inner_tid, thread->owner.tid)->pointer = thread;
        ms_state_owner_update(&thread->owner, &sampled->python.states);
        ms_vec_each(state, &thread->owner.states)
            ms_map_put(&wait_reader->by_pthread, state->pthread)->pointer = thread;
    }
}

/* Finds a thread by its pthread_t. A thread made by C code has a state only while in Python. */
static struct ms_sampled_thread *thread_of_pthread(struct wait_reader *wait_reader,
                                                   uint64_t pthread)
{
    index_threads(wait_reader);
    struct ms_map_entry *known = ms_map_find(&wait_reader->by_pthread, pthread);
    if (known)
        return known->pointer;
    known = ms_map_put(&wait_reader->by_pthread, pthread);
    ms_map_each(entry, &wait_reader->by_inner_tid) {
        struct ms_sampled_thread *thread = entry->pointer;
        if (ms_hint_fits_pthread(thread->owner.pthread_hint, pthread))
            known->pointer = thread;
    }
    return known->pointer;
}

static struct ms_sampled_thread *thread_of_tid(struct wait_reader *wait_reader, uint64_t inner_tid)
{
    index_threads(wait_reader);
    return ms_map_get(&wait_reader->by_inner_tid, inner_tid);
}

/* gcore gives the ids of its own namespace, so a mutex's owner in a core may only seem gone. */
static void set_owner(struct wait_reader *wait_reader, struct ms_wait *wait,
                      const struct ms_sampled_thread *owner)
{
    const struct ms_core *core = wait_reader->sampled->process.core;
    wait->owner = owner ? owner->task.tid : 0;
    wait->has_owner_ended = !owner && wait->kind != MS_WAIT_JOIN &&
                            !(core && (wait->kind == MS_WAIT_MUTEX || !core->threads.count));
}

/* pthread_join sleeps on a word in the other thread's struct pthread. In glibc that is its id. */
static const struct ms_sampled_thread *joined_thread(struct wait_reader *wait_reader,
                                                     struct ms_futex_wait futex)
{
    pid_t of_musl = ms_musl_joined_thread(wait_reader->object_reader.objects.reader, futex.address);
    const struct ms_sampled_thread *joined =
        thread_of_tid(wait_reader, (uint64_t)of_musl ?: futex.expected);
    return joined && (of_musl ||
                      futex.address - joined->owner.pthread_hint + MS_PAGE_SIZE < 2 * MS_PAGE_SIZE)
               ? joined
               : NULL;
}

/* Recognizes a pthread mutex, or pthread_join. */
static void describe_libc_wait(struct wait_reader *wait_reader, struct ms_futex_wait futex,
                               struct ms_wait *wait)
{
    struct ms_mutex mutex = ms_mutex_read(wait_reader->object_reader.objects.reader, futex);
    if (!mutex.address) {
        const struct ms_sampled_thread *joined = joined_thread(wait_reader, futex);
        if (joined)
            *wait = (struct ms_wait){.kind = MS_WAIT_JOIN, .owner = joined->task.tid};
        return;
    }
    *wait = (struct ms_wait){
        .kind = MS_WAIT_MUTEX, .address = mutex.address, .has_owner_ended = mutex.has_owner_ended};
    if (!mutex.owner)
        return;
    const struct ms_sampled_thread *owner = thread_of_tid(wait_reader, (uint64_t)mutex.owner);
    if (owner || !mutex.is_shared)
        set_owner(wait_reader, wait, owner);
    else
        wait->outside_owner = mutex.owner;
}

static void describe_futex(struct wait_reader *wait_reader, struct ms_explained_thread *thread)
{
    const struct ms_wait_context *wait_context = wait_context_of(thread);
    struct ms_python *python = &wait_reader->sampled->python;
    struct ms_futex_wait futex = ms_call_futex(&wait_context->call);
    struct ms_wait *wait = &thread->wait;
    struct ms_lock lock =
        ms_lock_find(&wait_reader->object_reader, &python->runtime, &python->states,
                     (struct ms_blocked_thread){.futex = futex.address,
                                                .native_stack = wait_context->native_stack,
                                                .places = &wait_context->places});
    uint64_t owner =
        ms_primitive_describe(&wait_reader->object_reader, lock, &wait_context->places, wait);
    if (owner && owner != UINT64_MAX)
        set_owner(wait_reader, wait, thread_of_pthread(wait_reader, owner));
    if (!wait->kind)
        describe_libc_wait(wait_reader, futex, wait);
    wait->has_timeout = futex.has_timeout;
    wait->futex = futex.address;
    wait_reader->needs_inference |= wait->kind == MS_WAIT_LOCK;
}

static void describe(struct wait_reader *wait_reader, struct ms_explained_thread *thread)
{
    const struct ms_wait_context *wait_context = wait_context_of(thread);
    const struct ms_sampled_thread *now = watched(wait_reader->sampled, thread);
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
        describe_futex(wait_reader, thread);
    wait->kind = wait->kind ?: MS_WAIT_CALL;
    ms_call_describe(&wait_context->call, wait_reader->object_reader.objects.reader,
                     &wait_reader->descriptors, &wait->call);
    wait->has_timeout |= wait->call.has_timeout;
}

/*
 * Sets the owner of each wait for the GIL. Threads are read one after another, so a holder counts
 * only if the GIL did not change hands in between.
 */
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

static void infer_owners(struct wait_reader *wait_reader)
{
    struct ms_frame_reader reader = {.object_reader = &wait_reader->object_reader,
                                     .codes = &wait_reader->sampled->python.codes};
    ms_code_cache_begin_sample(reader.codes, 0, true);
    ms_owners_infer(&reader, wait_reader->explanation);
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

/*
 * Sets the owner for a thread in threading._shutdown, which waits for all non-daemon threads. The
 * one to name is a thread that is itself blocked by @leaving.
 */
static void set_shutdown_owner(struct wait_reader *wait_reader, struct ms_explained_thread *leaving)
{
    struct ms_object_reader *object_reader = &wait_reader->object_reader;
    const struct ms_states *states = &wait_reader->sampled->python.states;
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
        const struct ms_sampled_thread *each = thread_of_pthread(wait_reader, pthread);
        const struct ms_explained_thread *thread =
            each ? ms_explained_thread(wait_reader->explanation, each->task.tid) : NULL;
        if (thread && thread != leaving && is_held_up_by(wait_reader->explanation, thread, leaving))
            leaving->wait.owner = each->task.tid;
    }
    ms_vec_free(&threads);
}

/* Python runs a handler in the main thread, and only if the wait lets a signal interrupt it. */
static void note_alarm(const struct ms_process *process, struct ms_explanation *explanation)
{
    ms_vec_each(thread, &explanation->threads) {
        enum ms_wait_kind kind = thread->wait.kind;
        if (thread->sample.thread->tid == process->pid && kind && kind != MS_WAIT_GIL &&
            kind != MS_WAIT_MUTEX && !process->core && ms_handles_signal(process->pid, SIGALRM))
            thread->wait.way_out = MS_WAY_OUT_ALARM;
    }
}

bool ms_handles_signal(pid_t pid, int number)
{
    struct ms_status status;
    return ms_status_read(pid, &status) == 0 && status.caught_signals >> (number - 1) & 1;
}

void ms_waits_read(struct ms_sampled_process *sampled, struct ms_explanation *explanation)
{
    struct wait_reader wait_reader = {.sampled = sampled,
                                      .explanation = explanation,
                                      .descriptors = {.process = &sampled->process}};
    uint64_t deadline = ms_now() + MS_SETTLING_TIME;
    ms_vec_each(thread, &explanation->threads)
        confirm_wait(sampled, thread, deadline);
    wait_reader.object_reader.objects = (struct ms_objects){
        .reader = ms_read_cache_begin(&wait_reader.cache, &sampled->process.reader),
        .layout = &sampled->python.runtime.layout};
    ms_vec_each(thread, &explanation->threads) {
        if (wait_reader.cache.pages.count > CACHED_PAGES_MAX)
            ms_read_cache_begin(&wait_reader.cache, &sampled->process.reader);
        describe(&wait_reader, thread);
    }
    find_gil_holders(explanation);
    if (wait_reader.needs_inference)
        infer_owners(&wait_reader);
    ms_futures_find_runners(&wait_reader.object_reader, sampled, explanation);
    ms_vec_each(thread, &explanation->threads) {
        if (thread->wait.kind == MS_WAIT_SHUTDOWN)
            set_shutdown_owner(&wait_reader, thread);
    }
    note_alarm(&sampled->process, explanation);
    ms_map_free(&wait_reader.by_pthread);
    ms_map_free(&wait_reader.by_inner_tid);
    ms_descriptors_free(&wait_reader.descriptors);
    ms_object_reader_clear(&wait_reader.object_reader);
    ms_read_cache_free(&wait_reader.cache);
}
