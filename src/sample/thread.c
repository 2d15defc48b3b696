/*
 * The ids, name, registers and stack bounds of a sampled thread. sampled_process.h declares these
 * functions for the sampler, dump/ and memory/.
 */
#include <string.h>

#include "memspy/base/clock.h"
#include "memspy/sample/sampled_process.h"
#include "memspy/target/musl_threads.h"

/* The least time between readings of the thread names, unless a new thread lacks one. */
#define NAMES_INTERVAL MS_SECOND
/*
 * Reading names takes at most one part in this many of the time: for new threads, and for renames.
 */
#define NAMES_SHARE 20
#define RENAMING_SHARE 500
/* Searching in vain for one thread in musl's ring takes at most one part in this many. */
#define RING_SEARCH_SHARE 1000

/* A stack pointer within this many bytes below a thread's struct pthread is on its stack. */
#define THREAD_STACK_CERTAIN ((uint64_t)1 << 20)
/* The kernel maps nothing else within this many bytes of the top of the main thread's stack. */
#define MAIN_STACK_CERTAIN ((uint64_t)120 << 20)
/* The most bytes to treat as a thread's own stack. */
#define OWN_STACK_MAX ((uint64_t)256 << 20)
/* The same for a coroutine's or a signal handler's stack, which may be part of a large heap. */
#define OTHER_STACK_MAX ((uint64_t)256 << 10)

void ms_reading_clear(struct ms_reading *reading)
{
    ms_trace_release(reading->trace);
    *reading = (struct ms_reading){0};
}

/* musl registers no robust list with the kernel, but it keeps its threads in a ring. */
static uint64_t find_musl_pthread(struct ms_sampled_thread *thread)
{
    struct ms_sampled_process *sampled = thread->sampled;
    uint64_t now = ms_now();
    if (now < thread->next_ring_search || sampled->is_in_map_call ||
        !sampled->python.states.known.count)
        return 0;
    uint64_t cpu_time = ms_own_cpu_time();
    uint64_t pthread = 0;
    ms_vec_each(state, &sampled->python.states.known) {
        if (!ms_musl_thread_id(sampled->memory, state->pthread))
            continue;
        pthread = ms_musl_thread_find(sampled->memory, state->pthread, (pid_t)thread->owner.tid,
                                      &sampled->musl_threads);
        break;
    }
    /* A thread that is in no ring would be searched for at every sample. */
    thread->next_ring_search = now + (ms_own_cpu_time() - cpu_time) * RING_SEARCH_SHARE;
    return pthread;
}

bool ms_thread_identify(struct ms_sampled_thread *thread)
{
    if (!thread->label) {
        struct ms_status status;
        if (ms_task_status(&thread->task, &status) < 0)
            return false;
        struct ms_thread_label model = {
            .serial = ms_label_serial(),
            .process = thread->sampled->label,
            .tid = thread->task.tid,
            .inner_tid = status.inner_id,
            .kernel_state = status.state,
        };
        memcpy(model.kernel_name, status.name, sizeof(model.kernel_name));
        thread->label = ms_thread_label_create(&model, NULL);
        thread->owner.tid = (uint64_t)status.inner_id;
    }
    if (!thread->owner.pthread_hint)
        ms_state_owner_set_pthread(&thread->owner,
                                   ms_pthread_hint(thread->task.tid) ?: find_musl_pthread(thread));
    return true;
}

bool ms_thread_holds_polled_gil(struct ms_sampled_thread *thread)
{
    struct ms_sampled_process *sampled = thread->sampled;
    if (!sampled->gil_holders.count || !ms_thread_identify(thread))
        return false;
    /* A subinterpreter's state can be borrowed, and only the thread's stack tells by whom. */
    if (sampled->python.states.interpreters.count > 1)
        return true;
    ms_state_owner_update(&thread->owner, &sampled->python.states);
    ms_vec_each(state, &thread->owner.states) {
        if (state->address == sampled->gil_holders.items[0])
            return true;
    }
    return false;
}

/* Names are keyed by pthread_t, which a new thread may have reused since they were read. */
static const char *known_name(const struct ms_sampled_thread *thread)
{
    const struct ms_sampled_process *sampled = thread->sampled;
    return sampled->names_read_at < thread->first_seen
               ? NULL
               : ms_thread_names_find(&sampled->names, &thread->owner);
}

/* A thread gets its name just after it starts, or never, so the checks back off with its age. */
static bool names_are_due(const struct ms_sampled_thread *thread, uint64_t now)
{
    const struct ms_sampled_process *sampled = thread->sampled;
    if (sampled->names_read_at > MS_MAX(sampled->last_ran_at, thread->first_seen))
        return false;
    uint64_t wait = MS_MAX(NAMES_INTERVAL, sampled->names_cost * RENAMING_SHARE);
    if (thread->owner.states.count && !thread->label->name && !known_name(thread))
        wait =
            MS_MIN(wait, MS_MAX((now - thread->first_seen) / 2, sampled->names_cost * NAMES_SHARE));
    return now - sampled->names_read_at >= wait;
}

void ms_sampled_process_read_names(struct ms_sampled_process *sampled, struct ms_read_cache *cache)
{
    uint64_t now = ms_now();
    uint64_t cpu_time = ms_own_cpu_time();
    ms_read_cache_begin(cache, &sampled->process.reader);
    ms_thread_names_read(
        &sampled->names,
        (struct ms_objects){.reader = &cache->reader, .layout = &sampled->python.runtime.layout},
        &sampled->python.states);
    sampled->names_read_at = now;
    sampled->names_cost = ms_own_cpu_time() - cpu_time;
}

void ms_thread_update_name(struct ms_sampled_thread *thread, struct ms_read_cache *cache)
{
    struct ms_sampled_process *sampled = thread->sampled;
    if (names_are_due(thread, ms_now()))
        ms_sampled_process_read_names(sampled, cache);

    const char *name = known_name(thread);
    if (name && (!thread->label->name || strcmp(name, thread->label->name) != 0)) {
        struct ms_thread_label *renamed = ms_thread_label_create(thread->label, name);
        ms_thread_label_release(thread->label);
        thread->label = renamed;
    }
}

/* After its one stop, a sleeper runs once more, to go back into the same call. */
const struct ms_regs *ms_thread_registers(const struct ms_sampled_thread *thread)
{
    const struct ms_regs *then = &thread->sleeper_regs;
    const struct ms_regs *now = &thread->view.regs;
    bool is_unmoved = then->known && thread->run_count <= thread->sleeper_run_count + 1 &&
                      then->value[MS_REG_SP] == now->value[MS_REG_SP] &&
                      then->value[MS_REG_PC] == now->value[MS_REG_PC];
    return is_unmoved ? then : now;
}

struct ms_range ms_thread_native_stack(const struct ms_sampled_thread *thread, uint64_t sp)
{
    const struct ms_sampled_process *sampled = thread->sampled;
    uint64_t record = thread->owner.pthread_hint;
    if (sampled->main_stack_top - sp <= MAIN_STACK_CERTAIN)
        return (struct ms_range){sp, sampled->main_stack_top};
    if (!thread->owner.is_leader && record - sp <= THREAD_STACK_CERTAIN)
        return (struct ms_range){sp, record};

    const struct ms_mapping *mapping = ms_maps_find(&sampled->modules.maps, sp);
    if (!mapping)
        return (struct ms_range){0};
    if (record > sp && record < mapping->end)
        return (struct ms_range){sp, MS_MIN(record, sp + OWN_STACK_MAX)};
    bool own = sampled->main_stack_top > sp && sampled->main_stack_top < mapping->end;
    return (struct ms_range){sp,
                             MS_MIN(mapping->end, sp + (own ? OWN_STACK_MAX : OTHER_STACK_MAX))};
}
