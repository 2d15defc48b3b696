#include "memspy/sample/subject.h"

#include <string.h>

#include "memspy/base/clock.h"
#include "memspy/base/shortage.h"
#include "memspy/target/core.h"

#define SWEEP_INTERVAL MS_SECOND
/* A process that has not started Python so far is less and less likely to. */
#define SEARCH_WAIT_MAX (2 * MS_SECOND)
#define SEARCH_AGE_SHARE 4
/* A child of vfork looks like its parent until it calls exec. */
#define VFORK_TIME (30 * MS_MILLISECOND)
/* A search during which memspy ran short of descriptors or memory is made again after this. */
#define SHORTAGE_WAIT (100 * MS_MILLISECOND)

static void thread_destroy(struct ms_watched_thread *thread)
{
    ms_task_deinit(&thread->task);
    ms_tripwire_clear(&thread->tripwire);
    ms_thread_label_release(thread->label);
    ms_reading_clear(&thread->reading);
    ms_reading_clear(&thread->pending.fallback.reading);
    ms_vec_free(&thread->owner.states);
    ms_vec_free(&thread->guide);
    free(thread);
}

static void forget_program(struct ms_subject *subject)
{
    ms_map_each(entry, &subject->threads)
        thread_destroy(entry->pointer);
    ms_map_free(&subject->threads);
    ms_python_free(&subject->python);
    ms_modules_deinit(&subject->modules);
    ms_process_label_release(subject->label);
    ms_map_free(&subject->evaluator.fragments);
    ms_map_free(&subject->call_sites.scores);
    ms_thread_names_free(&subject->names);
    ms_vec_free(&subject->gil_guide);
    ms_vec_free(&subject->gil_holders);
    *subject = (struct ms_subject){
        .process = subject->process,
        .memory = subject->memory,
        .unwinds = subject->unwinds,
        .python_ancestor = subject->python_ancestor,
        .first_seen = ms_now(),
        .absence = {.kind = MS_ERR_NOT_PYTHON},
        .cpu_time = subject->cpu_time,
        .cpu_time_is_known = subject->cpu_time_is_known,
    };
}

int ms_subject_open(pid_t pid, bool unwinds, struct ms_subject **ret, struct ms_error *err)
{
    ms_autofree struct ms_subject *subject = ms_alloc(sizeof(*subject));
    subject->memory = &subject->process.reader;
    subject->unwinds = unwinds;
    subject->first_seen = ms_now();
    if (ms_process_open(&subject->process, pid, err) < 0)
        return -1;
    *ret = ms_steal(subject);
    return 0;
}

struct ms_subject *ms_subject_of_core(struct ms_core *core, bool unwinds)
{
    struct ms_subject *subject = ms_alloc(sizeof(*subject));
    subject->memory = &subject->process.reader;
    subject->unwinds = unwinds;
    ms_process_open_core(&subject->process, core);
    return subject;
}

void ms_subject_close(struct ms_subject *subject)
{
    if (!subject)
        return;
    forget_program(subject);
    ms_process_close(&subject->process);
    free(subject);
}

static struct ms_process_label *create_label(const struct ms_subject *subject, time_t started)
{
    const struct ms_process *process = &subject->process;
    const struct ms_version *version = &subject->python.runtime.version;
    struct ms_status status = {0};
    if (!process->core)
        ms_status_read(process->pid, &status);
    struct ms_process_label *label = ms_alloc(sizeof(*label));
    *label = (struct ms_process_label){
        .references = 1,
        .serial = ms_label_serial(),
        .pid = process->pid,
        .inner_pid = status.inner_id ?: process->pid,
        .parent = subject->python_ancestor ?: status.parent,
        .started = started,
        .command = ms_process_command(process),
        .free_threaded = version->free_threaded,
        .root = ms_rootfs_open(process),
    };
    memcpy(label->python_version, version->text, sizeof(label->python_version));
    return label;
}

bool ms_subject_find_python(struct ms_subject *subject)
{
    struct ms_process *process = &subject->process;
    struct ms_runtime *runtime = &subject->python.runtime;
    struct ms_maps maps = {0};
    uint64_t start = ms_now();
    uint64_t shortages = ms_shortage_count();
    subject->has_python = ms_maps_read(&maps, process, &subject->absence) == 0 &&
                          ms_runtime_find(process, &maps, runtime, &subject->absence) == 0;
    if (subject->has_python) {
        struct ms_process_origin origin = ms_process_origin(process);
        subject->label = create_label(subject, origin.started);
        subject->evaluator.address = runtime->evaluator;
        subject->main_stack_top = origin.stack_top;
        ms_modules_init(&subject->modules, process, subject->label->root, &maps, subject->unwinds);
    } else if (subject->absence.kind == MS_ERR_NOT_PYTHON ||
               start - subject->first_seen >= MS_SECOND) {
        /* Searching gets half of a new process's time, and a hundredth of an old one's. */
        uint64_t age = start - subject->first_seen;
        uint64_t cost = ms_now() - start;
        subject->next_search = start + MS_MAX(MS_MIN(age / SEARCH_AGE_SHARE, SEARCH_WAIT_MAX),
                                              cost * (age < MS_SECOND ? 2 : 100));
    }
    ms_maps_free(&maps);
    struct ms_error shortage;
    if (ms_shortage_since(shortages, &shortage) < 0) {
        forget_program(subject);
        subject->absence = shortage;
        subject->next_search = start + SHORTAGE_WAIT;
    }
    return subject->has_python;
}

bool ms_subject_is_due_a_search(const struct ms_subject *subject, uint64_t now)
{
    return !subject->ended && !subject->has_python && now >= subject->next_search &&
           !(subject->process.may_share_memory && now < subject->first_seen + VFORK_TIME);
}

void ms_subject_follow_exec(struct ms_subject *subject)
{
    forget_program(subject);
    struct ms_error problem;
    uint64_t shortages = ms_shortage_count();
    if (ms_process_follow_exec(&subject->process, &problem) == 0)
        return;
    /* While a thread takes the leader's place in exec, both can seem gone. */
    subject->ended = problem.kind != MS_ERR_GONE || ms_process_thread_count(&subject->process) <= 1;
    if (ms_shortage_since(shortages, &problem) < 0)
        subject->ended = false;
    if (problem.kind != MS_ERR_GONE)
        subject->absence = problem;
}

void ms_subject_recover(struct ms_subject *subject)
{
    /* Any other thread that was taken to have ended is found again by the next listing. */
    struct ms_watched_thread *leader =
        ms_map_get(&subject->threads, (uint64_t)subject->process.pid);
    if (leader)
        leader->ended = false;
    ms_modules_forget_incomplete(&subject->modules);
}

struct ms_watched_thread *ms_subject_thread(struct ms_subject *subject, pid_t tid, uint64_t now)
{
    struct ms_map_entry *entry = ms_map_put(&subject->threads, (uint64_t)tid);
    if (entry->pointer)
        return entry->pointer;
    struct ms_watched_thread *thread = entry->pointer = ms_alloc(sizeof(*thread));
    thread->subject = subject;
    thread->first_seen = now;
    thread->owner.is_leader = tid == subject->process.pid;
    ms_task_init(&thread->task, &subject->process, tid);
    return thread;
}

static void list_threads(struct ms_subject *subject, uint64_t now)
{
    ms_pid_list ids = {0};
    ms_process_list_threads(&subject->process, &ids);

    /*
     * A listing can skip threads while others end, so a thread goes only once it was seen to end.
     */
    struct ms_map kept = {0};
    ms_map_each(entry, &subject->threads) {
        struct ms_watched_thread *thread = entry->pointer;
        if (thread->ended && !thread->owner.is_leader)
            thread_destroy(thread);
        else
            ms_map_put(&kept, entry->key)->pointer = thread;
    }
    ms_map_free(&subject->threads);
    subject->threads = kept;
    ms_vec_each(id, &ids)
        ms_subject_thread(subject, *id, now);
    subject->thread_ended = false;
    ms_vec_free(&ids);
}

void ms_subject_update(struct ms_subject *subject, uint64_t now)
{
    if (subject->thread_ended ||
        ms_process_thread_count(&subject->process) != subject->threads.count)
        list_threads(subject, now);

    /* The long walk is made here, so that no thread has to wait for it. */
    struct ms_python *python = &subject->python;
    struct ms_error ignored;
    bool changed =
        !python->states.generation || python->states.generation != subject->swept_generation;
    if (changed && now >= subject->next_sweep &&
        ms_states_update(&python->states, &python->runtime, &subject->process.reader, true,
                         &ignored) == 0) {
        subject->swept_generation = python->states.generation;
        subject->next_sweep = now + SWEEP_INTERVAL;
    }
}

struct ms_gauge ms_subject_gauge(struct ms_subject *subject, uint64_t now)
{
    uint64_t before = subject->cpu_time;
    uint64_t used = ms_process_cpu_time(&subject->process);
    bool was_known = subject->cpu_time_is_known;
    subject->cpu_time = MS_MAX(before, used);
    subject->cpu_time_is_known = true;
    return (struct ms_gauge){
        .time = now,
        .resident = ms_process_resident_size(&subject->process),
        .cpu_time = was_known ? subject->cpu_time - before : 0,
        .process = ms_process_label_share(subject->label),
    };
}

void ms_subject_poll_gils(struct ms_subject *subject, struct ms_read_cache *cache)
{
    struct ms_python *python = &subject->python;
    struct ms_objects objects = {&cache->reader, &python->runtime.layout};
    struct ms_error ignored;
    ms_read_cache_take(cache, &subject->process.reader, &subject->gil_guide, (struct ms_range){0});
    ms_states_update(&python->states, &python->runtime, objects.reader, false, &ignored);

    subject->gil_holders.count = 0;
    subject->has_gil = !python->runtime.version.free_threaded;
    ms_vec_each(interpreter, &python->states.interpreters) {
        struct ms_gil gil = ms_gil_read(objects, interpreter);
        subject->has_gil |= gil.exists;
        if (gil.holder)
            ms_vec_push(&subject->gil_holders, gil.holder);
    }
    ms_read_cache_teach(cache, &subject->gil_guide);
}
