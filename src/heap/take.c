#include "memspy/heap/take.h"

#include "memspy/alloc/blobs.h"
#include "memspy/base/clock.h"
#include "memspy/heap/memory_plan.h"
#include "memspy/heap/pause_plan.h"
#include "memspy/python/states.h"
#include "memspy/target/core.h"
#include "memspy/target/freeze.h"
#include "memspy/target/kernel_file.h"
#include "memspy/target/musl_threads.h"
#include "memspy/target/own_cpus.h"

/* How long to wait for a garbage collection to end, and how often to check. */
#define COLLECTION_TIMEOUT (3 * MS_SECOND)
#define COLLECTION_POLL (2 * MS_MILLISECOND)
/* Attempts to size the copy of a process that keeps outgrowing it. */
#define PLANS_MAX 4
/*
 * The copy restarts when a sleeping thread wakes and may have run Python code. After the first
 * number of restarts, every sleeper that can be stopped is. After the second, an inexact copy is
 * accepted.
 */
#define RESTARTS_TO_DEEPEN 2
#define RESTARTS_MAX 8
/* Checking the sleeping threads takes at most 1/CHECKING_SHARE of the pause. */
#define CHECKING_SHARE 10
/* The process is released at this share of the longest pause, which leaves time for releasing it.
 */
#define PAUSE_SHARE 0.9

enum outcome {
    COPIED,
    COLLECTING,
    OUTGROWN,
    FAILED,
};

struct gil_state {
    uint64_t address; /* 0 unless there is exactly one GIL */
    uint64_t switches;
    uint64_t last_pthread;
};

struct job {
    struct ms_process *process;
    const struct ms_take_options *options;
    struct ms_heap_input *input;
    struct ms_objects objects;
    struct ms_freeze freeze;
    struct ms_states states;
    ms_ranges blobs;
    ms_pid_list woken;
    struct gil_state gil;
    uint64_t collection_deadline;
    uint64_t plan_time;
    bool is_unfinished; /* the pause has ended before the copy */
    enum outcome outcome;
    struct ms_error *err;
};

static bool is_collecting(struct job *job)
{
    struct ms_error ignored;
    ms_states_update(&job->states, &job->input->runtime, job->objects.reader, false, &ignored);
    ms_vec_each(interpreter, &job->states.interpreters) {
        if ((int32_t)ms_object_word(job->objects,
                                    interpreter->gc + job->objects.layout->gc_collecting))
            return true;
    }
    return false;
}

static struct gil_state read_gil_state(const struct job *job)
{
    const struct ms_layout *layout = job->objects.layout;
    if (job->states.interpreters.count != 1 || job->input->runtime.version.free_threaded)
        return (struct gil_state){0};
    uint64_t gil = job->states.interpreters.items[0].gil;
    uint64_t state = ms_object_word(job->objects, gil + layout->gil_holder);
    return (struct gil_state){.address = gil,
                              .switches = ms_gil_switches(job->objects, gil),
                              .last_pthread =
                                  ms_object_word(job->objects, state + layout->state_pthread)};
}

static bool may_be_last_holder(const struct job *job, pid_t tid)
{
    struct ms_status status;
    uint64_t hint = ms_pthread_hint(tid);
    if (hint)
        return ms_hint_fits_pthread(hint, job->gil.last_pthread);
    pid_t holder = ms_musl_thread_id(job->objects.reader, job->gil.last_pthread);
    return !holder || ms_status_read(tid, &status) < 0 || status.inner_id == holder;
}

/*
 * Whether Python code may have run during the copy. A thread that woke has touched no object unless
 * it took the GIL, which shows as a switch unless it was the last holder.
 */
static bool has_python_run(struct job *job)
{
    ms_freeze_check(&job->freeze, &job->woken);
    if (!job->woken.count)
        return false;
    job->input->was_all_asleep = false;
    if (!job->gil.address || read_gil_state(job).switches != job->gil.switches)
        return true;
    ms_vec_each(tid, &job->woken) {
        if (may_be_last_holder(job, *tid))
            return true;
    }
    return false;
}

static int plan(struct job *job)
{
    struct ms_heap_input *input = job->input;
    uint64_t start = ms_now();
    if (ms_copy_plan(&input->copy, job->process, input->runtime.data, job->err) < 0)
        return -1;
    ms_blobs_leave_out(&job->process->bulk_reader, &job->blobs, &input->copy);
    job->plan_time = ms_now() - start;
    return 0;
}

static int check_quit(struct job *job)
{
    return job->options->should_quit()
               ? ms_fail(job->err, MS_ERR_SYSTEM, "interrupted before the heap was copied")
               : 0;
}

static bool is_out_of_time(const struct job *job)
{
    uint64_t held_since = job->freeze.held_since;
    return held_since && (double)(job->input->pause + ms_now() - held_since) >=
                             PAUSE_SHARE * (double)job->options->pause_max;
}

/*
 * Copies the planned pages. Stops early if the process changes, unless @must_finish. No thread is
 * kept stopped for the postponed pages, or for too long.
 */
static enum outcome fill(struct job *job, bool must_finish)
{
    struct ms_heap_input *input = job->input;
    uint64_t next_check = 0;
    input->has_changed = job->is_unfinished = false;
    for (bool goes_on = true;
         goes_on && !job->is_unfinished && (must_finish || !input->has_changed);) {
        goes_on = ms_copy_fill(&input->copy, job->process);
        if (check_quit(job) < 0)
            return FAILED;
        job->is_unfinished = goes_on && (is_out_of_time(job) ||
                                         (input->copy.is_at_postponed && job->freeze.held_since));
        uint64_t now = ms_now();
        if (goes_on && !job->is_unfinished && now < next_check)
            continue;
        input->has_changed |= has_python_run(job);
        next_check = now + (ms_now() - now) * CHECKING_SHARE;
    }
    return COPIED;
}

static enum outcome copy_once(struct job *job, bool must_finish)
{
    struct ms_heap_input *input = job->input;
    input->is_collecting = is_collecting(job);
    if (input->is_collecting && ms_now() < job->collection_deadline)
        return COLLECTING;
    job->gil = read_gil_state(job);
    input->date = ms_clock_read(CLOCK_REALTIME);
    if (plan(job) < 0)
        return FAILED;
    return ms_copy_has_room(&input->copy) ? fill(job, must_finish) : OUTGROWN;
}

static void copy_while_frozen(void *context)
{
    struct job *job = context;
    struct ms_heap_input *input = job->input;
    uint64_t start = ms_now();
    input->was_all_asleep = !job->freeze.held_count;
    for (int restarts = 0;; restarts++) {
        bool is_last = restarts == RESTARTS_MAX || job->freeze.only_watches || is_out_of_time(job);
        if (restarts == RESTARTS_TO_DEEPEN)
            ms_freeze_stop_sleepers(&job->freeze);
        job->outcome = copy_once(job, is_last);
        if (job->outcome != COPIED || !input->has_changed || is_last)
            break;
    }
    input->copy_time = ms_now() - start;
    input->registers.count = 0;
    ms_vec_each(thread, &job->freeze.threads)
        ms_vec_push(&input->registers, thread->view.regs);
}

static int prepare(struct job *job)
{
    struct ms_heap_input *input = job->input;
    struct ms_reader *reader = &job->process->bulk_reader;
    ms_space_free(input->copy.words);
    job->blobs.count = input->copy.postponed.count = 0;
    if (plan(job) < 0)
        return -1;
    ms_blobs_find(reader, &input->copy, &job->blobs);
    ms_blobs_leave_out(reader, &job->blobs, &input->copy);
    if (ms_memory_plan_choose(input, job->process, job->options, job->err) < 0)
        return -1;
    ms_copy_make_room(&input->copy, job->process, &input->space);
    return 0;
}

static int copy_between_collections(struct job *job)
{
    job->collection_deadline = ms_now() + COLLECTION_TIMEOUT;
    do {
        while (is_collecting(job) && ms_now() < job->collection_deadline &&
               !job->options->should_quit())
            ms_sleep(COLLECTION_POLL);
        if (check_quit(job) < 0 ||
            ms_freeze_run(&job->freeze, copy_while_frozen, job, job->err) < 0)
            return -1;
        job->input->pause += job->freeze.pause;
        job->input->stopped_threads = job->freeze.held_count;
    } while (job->outcome == COLLECTING);
    return job->outcome == FAILED ? -1 : 0;
}

/* Copies what the pause had no time for. */
static int finish(struct job *job)
{
    struct ms_heap_input *input = job->input;
    uint64_t start = ms_now();
    if (job->freeze.only_watches && !job->options->nonblocking && input->has_changed)
        input->copied_late = input->copy.filled;
    if (!job->is_unfinished)
        return 0;
    input->has_changed |= !input->copy.is_at_postponed;
    input->copied_late = ms_copy_size(&input->copy) - input->copy.filled;
    while (ms_copy_fill(&input->copy, job->process)) {
        if (check_quit(job) < 0)
            return -1;
    }
    input->copy_time += ms_now() - start;
    return 0;
}

static struct ms_kernel_sharing read_sharing(const struct ms_process *process)
{
    ms_autofree char *text = ms_process_read_file(process, "smaps_rollup", NULL);
    return (struct ms_kernel_sharing){
        .clean = ms_kernel_text_number(text, "Shared_Clean:", 0) << 10,
        .dirty = ms_kernel_text_number(text, "Shared_Dirty:", 0) << 10,
        .proportional = ms_kernel_text_number(text, "Pss:", 0) << 10};
}

static int take(struct job *job)
{
    struct ms_process *process = job->process;
    job->outcome = OUTGROWN;
    for (int plans = 0; plans < PLANS_MAX && job->outcome == OUTGROWN; plans++) {
        if (prepare(job) < 0)
            return -1;
        /* A pause that cannot give an exact copy is not worth the harm. */
        job->freeze.only_watches =
            job->options->nonblocking ||
            !ms_pause_plan_fits(&job->input->copy, process, job->options, job->plan_time);
        if (copy_between_collections(job) < 0)
            return -1;
    }
    if (job->outcome == COPIED && finish(job) < 0)
        return -1;
    job->input->sharing = read_sharing(process);
    if (!ms_process_runs_same_program(process) ||
        ms_runtime_is_ending(&process->reader, &job->input->runtime))
        return ms_fail(job->err, MS_ERR_GONE,
                       "process %d has ended, or no longer runs the same Python", process->pid);
    if (job->outcome == OUTGROWN)
        return ms_fail(job->err, MS_ERR_TORN,
                       "process %d grows faster than room for its copy can be made", process->pid);
    ms_copy_seal(&job->input->copy, &process->bulk_reader);
    return 0;
}

static int load_core(struct job *job)
{
    struct ms_process *process = job->process;
    struct ms_heap_input *input = job->input;
    if (prepare(job) < 0)
        return -1;
    while (ms_copy_fill(&input->copy, process)) {
        if (check_quit(job) < 0)
            return -1;
    }
    input->is_collecting = is_collecting(job);
    input->date = (uint64_t)process->core->written * MS_SECOND;
    input->was_all_asleep = true;
    ms_vec_each(thread, &process->core->threads) {
        ms_vec_push(&input->registers, thread->regs);
        input->was_all_asleep &= ms_syscall_was_blocked(&thread->call);
    }
    input->copy.resident.anonymous = ms_page_runs_size(&input->copy.written, MS_PAGE_OWN);
    ms_copy_seal(&input->copy, &process->reader);
    return 0;
}

int ms_heap_input_take(struct ms_process *process, const struct ms_runtime *runtime,
                       const struct ms_take_options *options, struct ms_heap_input *ret,
                       struct ms_error *err)
{
    *ret = (struct ms_heap_input){
        .runtime = *runtime,
        .helpers = ms_helpers_new(options->threads ?: ms_own_cpus(), options->threads != 0)};
    ret->copy.helpers = ret->helpers;
    struct job job = {.process = process,
                      .options = options,
                      .input = ret,
                      .objects = {.reader = &process->reader, .layout = &ret->runtime.layout},
                      .freeze = {.process = process},
                      .err = err};
    uint64_t start = ms_now();
    int result = process->core ? load_core(&job) : take(&job);
    ret->copy_time = process->core ? ms_now() - start : ret->copy_time;
    ms_freeze_free(&job.freeze);
    ms_states_free(&job.states);
    ms_vec_free(&job.blobs);
    ms_vec_free(&job.woken);
    return result;
}

void ms_heap_input_free(struct ms_heap_input *input)
{
    ms_copy_free(&input->copy);
    ms_vec_free(&input->registers);
    ms_helpers_free(ms_steal(input->helpers));
}
