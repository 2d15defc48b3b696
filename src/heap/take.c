#include "memspy/heap/take.h"

#include "memspy/alloc/blobs.h"
#include "memspy/base/clock.h"
#include "memspy/heap/memory_plan.h"
#include "memspy/python/states.h"
#include "memspy/target/core.h"
#include "memspy/target/freeze.h"

#define COLLECTION_PATIENCE (3 * MS_SECOND)
#define COLLECTION_POLL (2 * MS_MILLISECOND)
#define PLANS_MAX 4
/* After this many wakings every sleeper that can be stopped is, and after these it is given up. */
#define RESTARTS_TO_DEEPEN 2
#define RESTARTS_MAX 8
/* Looking at the sleepers takes at most one part in this many of the pause. */
#define CHECKING_SHARE 10

enum outcome {
    COPIED,
    COLLECTING,
    OUTGROWN,
    FAILED,
};

struct gil_mark {
    uint64_t address; /* 0 unless there is exactly one GIL */
    uint64_t switches;
    uint64_t last_pthread;
};

struct taking {
    struct ms_process *process;
    const struct ms_take_options *options;
    struct ms_heap_input *input;
    struct ms_objects objects;
    struct ms_freeze freeze;
    struct ms_states states;
    ms_ranges blobs;
    ms_pid_list woken;
    struct gil_mark gil;
    uint64_t collection_deadline;
    enum outcome outcome;
    struct ms_error *err;
};

static bool is_collecting(struct taking *taking)
{
    struct ms_error ignored;
    ms_states_update(&taking->states, &taking->input->runtime, taking->objects.reader, false,
                     &ignored);
    ms_vec_each(interpreter, &taking->states.interpreters) {
        if ((int32_t)ms_object_word(taking->objects,
                                    interpreter->gc + taking->objects.layout->gc_collecting))
            return true;
    }
    return false;
}

static struct gil_mark mark_gil(const struct taking *taking)
{
    const struct ms_layout *layout = taking->objects.layout;
    if (taking->states.interpreters.count != 1 || taking->input->runtime.version.free_threaded)
        return (struct gil_mark){0};
    uint64_t gil = taking->states.interpreters.items[0].gil;
    uint64_t state = ms_object_word(taking->objects, gil + layout->gil_holder);
    return (struct gil_mark){.address = gil,
                             .switches = ms_gil_switches(taking->objects, gil),
                             .last_pthread =
                                 ms_object_word(taking->objects, state + layout->state_pthread)};
}

/* A thread that woke has touched no object unless it got the GIL: anew, or as its last holder. */
static bool has_python_run(struct taking *taking)
{
    ms_freeze_check(&taking->freeze, &taking->woken);
    if (!taking->woken.count)
        return false;
    taking->input->was_all_asleep = false;
    if (!taking->gil.address || mark_gil(taking).switches != taking->gil.switches)
        return true;
    ms_vec_each(tid, &taking->woken) {
        uint64_t hint = ms_pthread_hint(*tid);
        if (!hint || ms_hint_fits_pthread(hint, taking->gil.last_pthread))
            return true;
    }
    return false;
}

static int plan(struct taking *taking)
{
    struct ms_heap_input *input = taking->input;
    if (ms_copy_plan(&input->copy, taking->process, input->runtime.data, taking->err) < 0)
        return -1;
    ms_blobs_leave_out(&taking->process->gentle_reader, &taking->blobs, &input->copy);
    return 0;
}

static int check_quit(struct taking *taking)
{
    return taking->options->should_quit()
               ? ms_fail(taking->err, MS_ERR_SYSTEM, "interrupted before the heap was copied")
               : 0;
}

/* Stops early if the process changes, unless it @must_finish. */
static enum outcome fill(struct taking *taking, bool must_finish)
{
    struct ms_heap_input *input = taking->input;
    uint64_t next_check = 0;
    input->has_changed = false;
    for (bool goes_on = true; goes_on && (must_finish || !input->has_changed);) {
        goes_on = ms_copy_fill(&input->copy, taking->process);
        if (check_quit(taking) < 0)
            return FAILED;
        uint64_t now = ms_now();
        if (goes_on && now < next_check)
            continue;
        input->has_changed |= has_python_run(taking);
        next_check = now + (ms_now() - now) * CHECKING_SHARE;
    }
    return COPIED;
}

static enum outcome copy_once(struct taking *taking, bool must_finish)
{
    struct ms_heap_input *input = taking->input;
    input->is_collecting = is_collecting(taking);
    if (input->is_collecting && ms_now() < taking->collection_deadline)
        return COLLECTING;
    taking->gil = mark_gil(taking);
    input->date = ms_clock_read(CLOCK_REALTIME);
    if (plan(taking) < 0)
        return FAILED;
    return ms_copy_has_room(&input->copy) ? fill(taking, must_finish) : OUTGROWN;
}

static void copy_while_frozen(void *context)
{
    struct taking *taking = context;
    struct ms_heap_input *input = taking->input;
    uint64_t start = ms_now();
    input->was_all_asleep = !taking->freeze.held_count;
    for (int restarts = 0;; restarts++) {
        bool is_last = restarts == RESTARTS_MAX || taking->options->nonblocking;
        if (restarts == RESTARTS_TO_DEEPEN)
            ms_freeze_deepen(&taking->freeze);
        taking->outcome = copy_once(taking, is_last);
        if (taking->outcome != COPIED || !input->has_changed || is_last)
            break;
    }
    input->copy_time = ms_now() - start;
    input->registers.count = 0;
    ms_vec_each(thread, &taking->freeze.threads)
        ms_vec_push(&input->registers, thread->view.regs);
}

static int prepare(struct taking *taking)
{
    struct ms_heap_input *input = taking->input;
    struct ms_reader *reader = &taking->process->gentle_reader;
    ms_space_free(input->copy.words);
    taking->blobs.count = 0;
    if (plan(taking) < 0)
        return -1;
    ms_blobs_find(reader, &input->copy, &taking->blobs);
    ms_blobs_leave_out(reader, &taking->blobs, &input->copy);
    if (ms_memory_plan_choose(input, taking->process, taking->options, taking->err) < 0)
        return -1;
    ms_copy_make_room(&input->copy, taking->process, &input->space);
    return 0;
}

static int copy_between_collections(struct taking *taking)
{
    taking->collection_deadline = ms_now() + COLLECTION_PATIENCE;
    do {
        while (is_collecting(taking) && ms_now() < taking->collection_deadline &&
               !taking->options->should_quit())
            ms_sleep(COLLECTION_POLL);
        if (check_quit(taking) < 0 ||
            ms_freeze_run(&taking->freeze, copy_while_frozen, taking, taking->err) < 0)
            return -1;
        taking->input->pause += taking->freeze.pause;
        taking->input->stopped_threads = taking->freeze.held_count;
    } while (taking->outcome == COLLECTING);
    return taking->outcome == FAILED ? -1 : 0;
}

static int take(struct taking *taking)
{
    struct ms_process *process = taking->process;
    taking->outcome = OUTGROWN;
    for (int plans = 0; plans < PLANS_MAX && taking->outcome == OUTGROWN; plans++) {
        if (prepare(taking) < 0 || copy_between_collections(taking) < 0)
            return -1;
    }
    if (!ms_process_runs_same_program(process) ||
        ms_runtime_is_ending(&process->reader, &taking->input->runtime))
        return ms_fail(taking->err, MS_ERR_GONE,
                       "process %d has ended, or no longer runs the same Python", process->pid);
    if (taking->outcome == OUTGROWN)
        return ms_fail(taking->err, MS_ERR_TORN,
                       "process %d grows faster than room for its copy can be made", process->pid);
    ms_copy_seal(&taking->input->copy, &process->gentle_reader);
    return 0;
}

static int load(struct taking *taking)
{
    struct ms_process *process = taking->process;
    struct ms_heap_input *input = taking->input;
    if (prepare(taking) < 0)
        return -1;
    while (ms_copy_fill(&input->copy, process)) {
        if (check_quit(taking) < 0)
            return -1;
    }
    input->is_collecting = is_collecting(taking);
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
    *ret = (struct ms_heap_input){.runtime = *runtime};
    struct taking taking = {.process = process,
                            .options = options,
                            .input = ret,
                            .objects = {.reader = &process->reader, .layout = &ret->runtime.layout},
                            .freeze = {.process = process, .only_watches = options->nonblocking},
                            .err = err};
    uint64_t start = ms_now();
    int result = process->core ? load(&taking) : take(&taking);
    ret->copy_time = process->core ? ms_now() - start : ret->copy_time;
    ms_freeze_free(&taking.freeze);
    ms_states_free(&taking.states);
    ms_vec_free(&taking.blobs);
    ms_vec_free(&taking.woken);
    return result;
}

void ms_heap_input_free(struct ms_heap_input *input)
{
    ms_copy_free(&input->copy);
    ms_vec_free(&input->registers);
}
