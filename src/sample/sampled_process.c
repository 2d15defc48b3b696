#include "memspy/sample/sampled_process.h"

#include <string.h>

#include "memspy/base/clock.h"
#include "memspy/base/shortage.h"
#include "memspy/target/core.h"

/* The least time between full walks of the thread states, which are slow with many threads. */
#define SWEEP_INTERVAL MS_SECOND
/*
 * A process that has not started Python so far is less and less likely to. The wait between
 * searches is its age divided by SEARCH_AGE_SHARE, up to SEARCH_WAIT_MAX.
 */
#define SEARCH_WAIT_MAX (2 * MS_SECOND)
#define SEARCH_AGE_SHARE 4
/*
 * A child of vfork looks like its parent until it calls exec, so it is not searched for this long.
 */
#define VFORK_TIME (30 * MS_MILLISECOND)
/* A search during which memspy ran short of descriptors or memory is made again after this. */
#define SHORTAGE_WAIT (100 * MS_MILLISECOND)

static void thread_destroy(struct ms_sampled_thread *thread)
{
    ms_task_deinit(&thread->task);
    ms_tripwire_clear(&thread->tripwire);
    ms_thread_label_release(thread->label);
    ms_reading_clear(&thread->reading);
    ms_trace_release(thread->early_trace);
    ms_reading_clear(&thread->pending.fallback.reading);
    ms_vec_free(&thread->owner.states);
    ms_vec_free(&thread->prefetch);
    free(thread);
}

static void forget_program(struct ms_sampled_process *sampled)
{
    ms_map_each(entry, &sampled->threads)
        thread_destroy(entry->pointer);
    ms_map_free(&sampled->threads);
    ms_vec_free(&sampled->parked.others);
    ms_python_free(&sampled->python);
    ms_modules_deinit(&sampled->modules);
    ms_process_label_release(sampled->label);
    ms_map_free(&sampled->evaluator.fragments);
    ms_map_free(&sampled->call_sites.scores);
    ms_thread_names_free(&sampled->names);
    ms_map_free(&sampled->musl_threads);
    ms_vec_free(&sampled->gil_prefetch);
    ms_vec_free(&sampled->gil_holders);
    ms_account_job_close(sampled->account);
    ms_page_samples_free(&sampled->pages);
    ms_cpu_accounts_free(&sampled->cpu_accounts);
    ms_last_stack_set(&sampled->last_stack, NULL, NULL, 0);
    *sampled = (struct ms_sampled_process){
        .process = sampled->process,
        .memory = sampled->memory,
        .unwinds = sampled->unwinds,
        .python_ancestor = sampled->python_ancestor,
        .first_seen = ms_now(),
        .no_python_reason = {.kind = MS_ERR_NOT_PYTHON},
        .cpu_time = sampled->cpu_time,
        .cpu_time_is_known = sampled->cpu_time_is_known,
        .pidfd = sampled->pidfd,
        .end = sampled->end,
    };
}

int ms_sampled_process_open(pid_t pid, bool unwinds, struct ms_sampled_process **ret,
                            struct ms_error *err)
{
    ms_autofree struct ms_sampled_process *sampled = ms_alloc(sizeof(*sampled));
    sampled->memory = &sampled->process.reader;
    sampled->unwinds = unwinds;
    sampled->pidfd = -1;
    sampled->first_seen = ms_now();
    if (ms_process_open(&sampled->process, pid, err) < 0)
        return -1;
    *ret = ms_steal(sampled);
    return 0;
}

struct ms_sampled_process *ms_sampled_process_of_core(struct ms_core *core, bool unwinds)
{
    struct ms_sampled_process *sampled = ms_alloc(sizeof(*sampled));
    sampled->memory = &sampled->process.reader;
    sampled->unwinds = unwinds;
    sampled->pidfd = -1;
    ms_process_open_core(&sampled->process, core);
    return sampled;
}

void ms_sampled_process_close(struct ms_sampled_process *sampled)
{
    if (!sampled)
        return;
    forget_program(sampled);
    ms_process_end_clear(&sampled->end);
    ms_close_at(&sampled->pidfd);
    ms_process_close(&sampled->process);
    free(sampled);
}

static struct ms_process_label *create_label(const struct ms_sampled_process *sampled,
                                             time_t started)
{
    const struct ms_process *process = &sampled->process;
    const struct ms_version *version = &sampled->python.runtime.version;
    struct ms_status status = {0};
    if (!process->core)
        ms_status_read(process->pid, &status);
    struct ms_process_label *label = ms_alloc(sizeof(*label));
    *label = (struct ms_process_label){
        .references = 1,
        .serial = ms_label_serial(),
        .pid = process->pid,
        .inner_pid = status.inner_id ?: process->pid,
        .parent = sampled->python_ancestor ?: status.parent,
        .started = started,
        .command = ms_process_command(process),
        .free_threaded = version->free_threaded,
        .root = ms_rootfs_open(process),
    };
    memcpy(label->python_version, version->text, sizeof(label->python_version));
    return label;
}

bool ms_sampled_process_find_python(struct ms_sampled_process *sampled)
{
    struct ms_process *process = &sampled->process;
    struct ms_runtime *runtime = &sampled->python.runtime;
    struct ms_maps maps = {0};
    uint64_t start = ms_now();
    uint64_t cpu_time = ms_own_cpu_time();
    uint64_t shortages = ms_shortage_count();
    sampled->has_python =
        ms_maps_read(&maps, process, &sampled->no_python_reason) == 0 &&
        ms_runtime_find(&process->reader, &maps, runtime, &sampled->no_python_reason) == 0;
    if (sampled->has_python) {
        struct ms_process_origin origin = ms_process_origin(process);
        sampled->label = create_label(sampled, origin.started);
        sampled->evaluator.address = runtime->evaluator;
        sampled->main_stack_top = origin.stack_top;
        ms_modules_init(&sampled->modules, process, sampled->label->root, &maps, sampled->unwinds);
    } else if (sampled->no_python_reason.kind == MS_ERR_NOT_PYTHON ||
               start - sampled->first_seen >= MS_SECOND) {
        /* Searching takes at most half of the time for a new process, and 1% for an old one. */
        uint64_t age = start - sampled->first_seen;
        uint64_t cost = ms_own_cpu_time() - cpu_time;
        sampled->next_search = start + MS_MAX(MS_MIN(age / SEARCH_AGE_SHARE, SEARCH_WAIT_MAX),
                                              cost * (age < MS_SECOND ? 2 : 100));
    }
    ms_maps_free(&maps);
    struct ms_error shortage;
    if (ms_shortage_since(shortages, &shortage) < 0) {
        forget_program(sampled);
        sampled->no_python_reason = shortage;
        sampled->next_search = start + SHORTAGE_WAIT;
    }
    return sampled->has_python;
}

bool ms_sampled_process_is_due_a_search(const struct ms_sampled_process *sampled, uint64_t now)
{
    return !sampled->ended && !sampled->has_python && now >= sampled->next_search &&
           !(sampled->process.may_share_memory && now < sampled->first_seen + VFORK_TIME);
}

void ms_sampled_process_follow_exec(struct ms_sampled_process *sampled)
{
    forget_program(sampled);
    struct ms_error problem;
    uint64_t shortages = ms_shortage_count();
    if (ms_process_follow_exec(&sampled->process, &problem) == 0) {
        ms_process_end_clear(&sampled->end);
        return;
    }
    /* While a thread takes the leader's place in exec, both can seem gone. */
    sampled->ended = problem.kind != MS_ERR_GONE || ms_process_thread_count(&sampled->process) <= 1;
    if (ms_shortage_since(shortages, &problem) < 0)
        sampled->ended = false;
    if (problem.kind == MS_ERR_GONE)
        return;
    sampled->no_python_reason = problem;
    ms_process_end_clear(&sampled->end);
}

void ms_sampled_process_recover(struct ms_sampled_process *sampled)
{
    /* Any other thread that was taken to have ended is found again by the next listing. */
    struct ms_sampled_thread *leader =
        ms_map_get(&sampled->threads, (uint64_t)sampled->process.pid);
    if (leader)
        leader->ended = false;
    sampled->has_new_threads = true;
    sampled->sleepers = (struct ms_sleepers){0};
    ms_parked_sort_again(sampled);
    ms_modules_forget_incomplete(&sampled->modules);
}

struct ms_sampled_thread *ms_sampled_process_thread(struct ms_sampled_process *sampled, pid_t tid,
                                                    uint64_t now)
{
    struct ms_map_entry *entry = ms_map_put(&sampled->threads, (uint64_t)tid);
    if (entry->pointer)
        return entry->pointer;
    struct ms_sampled_thread *thread = entry->pointer = ms_alloc(sizeof(*thread));
    thread->sampled = sampled;
    thread->first_seen = now;
    sampled->has_new_threads = true;
    ms_parked_sort_again(sampled);
    thread->owner.is_leader = tid == sampled->process.pid;
    ms_task_init(&thread->task, &sampled->process, tid);
    return thread;
}

static void list_threads(struct ms_sampled_process *sampled, uint64_t now)
{
    ms_pid_list ids = {0};
    ms_process_list_threads(&sampled->process, &ids);

    /* A listing can skip threads while others end, so only threads seen to end are removed. */
    struct ms_map kept = {0};
    ms_parked_sort_again(sampled);
    ms_map_each(entry, &sampled->threads) {
        struct ms_sampled_thread *thread = entry->pointer;
        if (thread->ended && !thread->owner.is_leader)
            thread_destroy(thread);
        else
            ms_map_put(&kept, entry->key)->pointer = thread;
    }
    ms_map_free(&sampled->threads);
    sampled->threads = kept;
    ms_vec_each(id, &ids)
        ms_sampled_process_thread(sampled, *id, now);
    sampled->thread_ended = false;
    ms_vec_free(&ids);
}

void ms_sampled_process_update(struct ms_sampled_process *sampled, uint64_t now)
{
    if (sampled->thread_ended ||
        ms_process_thread_count(&sampled->process) != sampled->threads.count)
        list_threads(sampled, now);

    /* The full walk of the states is made here, so that no stopped thread has to wait for it. */
    struct ms_python *python = &sampled->python;
    struct ms_error ignored;
    bool changed =
        !python->states.generation || python->states.generation != sampled->swept_generation;
    if (changed && now >= sampled->next_sweep &&
        ms_states_update(&python->states, &python->runtime, &sampled->process.reader, true,
                         &ignored) == 0) {
        sampled->swept_generation = python->states.generation;
        sampled->next_sweep = now + SWEEP_INTERVAL;
    }
}

uint64_t ms_sampled_process_take_cpu_time(struct ms_sampled_process *sampled)
{
    uint64_t before = sampled->cpu_time;
    uint64_t used = ms_process_cpu_time(&sampled->process);
    bool was_known = sampled->cpu_time_is_known;
    sampled->cpu_time = MS_MAX(before, used);
    sampled->cpu_time_is_known = true;
    return was_known ? sampled->cpu_time - before : 0;
}

struct ms_objects ms_live_objects(struct ms_sampled_process *sampled)
{
    return (struct ms_objects){.reader = &sampled->process.reader,
                               .layout = &sampled->python.runtime.layout};
}

void ms_sampled_process_poll_gils(struct ms_sampled_process *sampled, struct ms_read_cache *cache)
{
    struct ms_python *python = &sampled->python;
    struct ms_objects objects = {.reader = &cache->reader, .layout = &python->runtime.layout};
    struct ms_error ignored;
    ms_read_cache_take(cache, &sampled->process.reader, &sampled->gil_prefetch,
                       (struct ms_range){0});
    ms_states_update(&python->states, &python->runtime, objects.reader, false, &ignored);

    sampled->gil_holders.count = 0;
    sampled->has_gil = !python->runtime.version.free_threaded;
    ms_vec_each(interpreter, &python->states.interpreters) {
        struct ms_gil gil = ms_gil_read(objects, interpreter);
        sampled->has_gil |= gil.exists;
        if (gil.holder)
            ms_vec_push(&sampled->gil_holders, gil.holder);
    }
    ms_read_cache_update_prefetch(cache, &sampled->gil_prefetch);
}

void ms_sampled_process_add_sleep(struct ms_sampled_process *sampled, struct ms_tick_span span,
                                  bool only_parked)
{
    ms_map_each(entry, &sampled->threads) {
        struct ms_sampled_thread *thread = entry->pointer;
        if (thread->reading.trace && (thread->is_parked || !only_parked))
            ms_tick_span_add(&thread->unsent, span);
    }
}
