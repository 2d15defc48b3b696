#include "memspy/dump/process_locks.h"

#include <fcntl.h>

#include "memspy/dump/inference.h"
#include "memspy/dump/primitives.h"
#include "memspy/dump/references.h"
#include "memspy/target/maps.h"

/* The fields of a SemLock, after the object's header. */
struct sem_lock {
    uint64_t semaphore;
    uint64_t last_pthread;
    int32_t count;
    int32_t value_max;
    int32_t is_plain; /* 0 for an RLock, which only its holder can release */
};

static bool read_lock(struct ms_object_reader *object_reader, uint64_t object, struct sem_lock *ret)
{
    struct ms_objects objects = object_reader->objects;
    return ms_kind_of(object_reader, object) == MS_KIND_PROCESS_LOCK &&
           ms_object_is_alive(objects, object) &&
           ms_peek(objects.reader, object + objects.layout->object_size, ret, sizeof(*ret));
}

static bool is_lock_of(struct ms_object_reader *object_reader, uint64_t object, uint64_t semaphore)
{
    struct sem_lock lock;
    return read_lock(object_reader, object, &lock) && lock.semaphore == semaphore;
}

/* Returns the address at which @process has the file of @mapping, or 0. */
static uint64_t address_in(const struct ms_maps *maps, const struct ms_mapping *mapping)
{
    ms_vec_each(each, &maps->mappings) {
        if (each->is_shared && each->inode == mapping->inode && each->device == mapping->device)
            return each->start;
    }
    return 0;
}

/* A child of fork has the object at the waiter's address. Any other has got it as an argument. */
static uint64_t find_lock(struct ms_related_process *process, uint64_t semaphore, uint64_t likely)
{
    struct ms_object_reader *object_reader = &process->object_reader;
    uint64_t object = is_lock_of(object_reader, likely, semaphore) ? likely : 0;
    ms_vec_each(thread, &process->explanation->threads) {
        if (!object && thread->wait.kind == MS_WAIT_PROCESS_LOCK && thread->wait.futex == semaphore)
            object = thread->wait.address;
    }
    ms_vec_each(thread, &process->explanation->threads)
        object = object
                     ?: ms_references_find(object_reader, ms_places_of(thread),
                                           (struct ms_reference_test){is_lock_of, semaphore});
    return object;
}

static pid_t thread_of_pthread(struct ms_related_process *process, uint64_t pthread)
{
    ms_map_each(entry, &process->sampled->threads) {
        struct ms_sampled_thread *thread = entry->pointer;
        if (thread->ended)
            continue;
        ms_state_owner_update(&thread->owner, &process->sampled->python.states);
        ms_vec_each(state, &thread->owner.states) {
            if (state->pthread == pthread)
                return thread->task.tid;
        }
    }
    return 0;
}

/* A thread counts its lock only once it has the GIL again. */
static bool may_hide_holder(const struct ms_related_process *process)
{
    ms_vec_each(thread, &process->explanation->threads) {
        if (thread->wait.kind == MS_WAIT_GIL ||
            ms_is_stopped_state(thread->sample.thread->kernel_state))
            return true;
    }
    return false;
}

/* A lock that was taken by acquire() may be a gate, which another thread is to open. */
static bool may_change_hands(struct ms_related_process *process, pid_t holder, uint64_t lock)
{
    struct ms_object_reader *object_reader = &process->object_reader;
    const struct ms_explained_thread *thread = ms_explained_thread(process->explanation, holder);
    return thread &&
           (ms_own_code_uses(object_reader->objects, ms_places_of(thread), "release") ||
            ms_own_code_uses(object_reader->objects, ms_places_of(thread), "acquire")) &&
           ms_is_in_reach_of_another(object_reader, process->explanation, holder, lock);
}

/* Whether a thread other than @holder has code that releases @lock without having acquired it. */
static bool has_releaser(struct ms_related_process *process, pid_t holder, uint64_t lock)
{
    struct ms_object_reader *object_reader = &process->object_reader;
    ms_vec_each(thread, &process->explanation->threads) {
        const ms_places *places = ms_places_of(thread);
        if (thread->sample.thread->tid != holder && thread->wait.address != lock &&
            ms_own_code_uses(object_reader->objects, places, "release") &&
            !ms_own_code_uses(object_reader->objects, places, "acquire") &&
            ms_refers_to_object(object_reader, places, lock))
            return true;
    }
    return false;
}

/* What the processes that share one semaphore say of it. */
struct holders {
    struct ms_peer last;
    size_t count;
    bool has_seen_all;
    bool is_signal; /* one process releases what another acquires */
    bool may_change_hands;
};

static void ask_process(struct ms_related *related, pid_t pid, const struct ms_mapping *mapping,
                        uint64_t likely, struct holders *holders)
{
    struct ms_related_process *process = ms_related_get(related, pid);
    struct sem_lock lock;
    if (!process || !process->sampled->has_python) {
        holders->has_seen_all = false;
        return;
    }
    uint64_t semaphore = address_in(&process->sampled->modules.maps, mapping);
    if (!semaphore)
        return;
    uint64_t object = find_lock(process, semaphore, likely);
    if (!read_lock(&process->object_reader, object, &lock)) {
        holders->has_seen_all = false;
        return;
    }
    holders->has_seen_all &= !may_hide_holder(process);
    holders->is_signal |= lock.count < 0;
    holders->count += lock.count > 0;
    pid_t holder = lock.count > 0 ? thread_of_pthread(process, lock.last_pthread) : 0;
    if (lock.count > 0)
        holders->last = (struct ms_peer){.pid = pid, .tid = holder, .fd = -1};
    holders->may_change_hands |= lock.is_plain && (may_change_hands(process, holder, object) ||
                                                   has_releaser(process, holder, object));
}

/* Those that may share a semaphore run the same program, or are descendants. Orphans do the first.
 */
static void list_candidates(struct ms_related_process *process, ms_pid_list *ret)
{
    ms_autofree char *own = ms_program_of(process->pid);
    ms_pid_list all = {0};
    ms_list_ids(AT_FDCWD, "/proc", &all);
    ms_vec_each(pid, &all) {
        ms_autofree char *program = ms_program_of(*pid);
        bool is_candidate = own && program && strcmp(own, program) == 0;
        ms_vec_each(descendant, ms_related_descendants(process))
            is_candidate |= program && *descendant == *pid;
        if (is_candidate)
            ms_vec_push(ret, *pid);
    }
    ms_vec_free(&all);
}

/* One that may not be read is another user's, and no relative. */
static bool maps_file(pid_t pid, const struct ms_mapping *mapping)
{
    struct ms_process process;
    struct ms_maps maps = {0};
    struct ms_error ignored;
    if (ms_process_open(&process, pid, &ignored) < 0)
        return false;
    bool has_it = ms_maps_read(&maps, &process, &ignored) == 0 && address_in(&maps, mapping);
    ms_maps_free(&maps);
    ms_process_close(&process);
    return has_it;
}

static struct holders find_holders(struct ms_related *related, struct ms_related_process *waiter,
                                   struct ms_mapping mapping, uint64_t object)
{
    struct holders holders = {.has_seen_all = true};
    ms_pid_list candidates = {0};
    list_candidates(waiter, &candidates);
    ms_vec_each(pid, &candidates) {
        if (ms_map_get(&related->by_pid, (uint64_t)*pid) || maps_file(*pid, &mapping))
            ask_process(related, *pid, &mapping, object, &holders);
    }
    holders.has_seen_all &= candidates.count > 0;
    ms_vec_free(&candidates);
    return holders;
}

/* Queue.put waits for a semaphore that another process releases, even if it counts only to 1. */
static bool waits_for_lock(struct ms_related_process *process,
                           const struct ms_explained_thread *thread)
{
    const ms_places *places = ms_places_of(thread);
    struct sem_lock lock;
    return thread->wait.kind == MS_WAIT_PROCESS_LOCK && places->count &&
           !ms_place_is(ms_vec_last(places), "put", "/queues.py") &&
           read_lock(&process->object_reader, thread->wait.address, &lock) && lock.value_max == 1;
}

void ms_process_locks_find_holders(struct ms_related *related, struct ms_related_process *process)
{
    ms_vec_each(thread, &process->explanation->threads) {
        struct ms_wait *wait = &thread->wait;
        const struct ms_mapping *mapping =
            waits_for_lock(process, thread)
                ? ms_maps_find(&process->sampled->modules.maps, wait->futex)
                : NULL;
        if (!mapping || !mapping->is_shared)
            continue;
        uint64_t key = ms_hash_pair(mapping->device, mapping->inode);
        struct holders *holders = ms_map_get(&related->semaphores, key);
        if (!holders) {
            holders = ms_alloc(sizeof(*holders));
            *holders = find_holders(related, process, *mapping, wait->address);
            ms_map_put(&related->semaphores, key)->pointer = holders;
        }
        if (holders->is_signal || holders->count > 1)
            continue;
        wait->need = MS_NEEDS_PROCESS_LOCK;
        wait->is_owner_inferred = holders->count;
        wait->has_no_holder =
            !holders->count && holders->has_seen_all && !holders->may_change_hands;
        wait->peers.is_complete = holders->last.tid;
        wait->may_be_handoff = holders->may_change_hands ||
                               (holders->last.tid == thread->sample.thread->tid &&
                                ms_may_call_acquire(&process->object_reader, ms_places_of(thread)));
        if (holders->count)
            ms_peers_add(&wait->peers, holders->last);
    }
}
