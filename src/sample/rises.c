#include "memspy/sample/rises.h"

#include "memspy/sample/calling_thread.h"
#include "memspy/sample/companion.h"

/*
 * In bytes: the least rise that gets a sample, with --memory and without. Without, it is also at
 * least one part in RISE_SHARE of the resident size. Smaller values enlarge every capture.
 */
#define RISE_MIN_FOR_MEMORY (UINT64_C(256) << 10)
#define RISE_MIN (UINT64_C(1) << 20)
#define RISE_SHARE 500
/*
 * Steps of at least STEP_MIN bytes between two polls are one piece of work, until there is none for
 * WORK_GAP. If that raised SINGLE_RISE_MIN bytes and was never caught, its stack is unknown.
 * Smaller rises add up, for the next stack that is caught faulting.
 */
#define STEP_MIN (UINT64_C(128) << 10)
#define WORK_GAP (25 * MS_MILLISECOND)
#define SINGLE_RISE_MIN (UINT64_C(2) << 20)
/* The sum that one stack can be charged is at most this many times what it was seen to raise. */
#define CATCH_FACTOR_MAX 100
/* How long a thread has to fault again, and how often. Clearing a huge page takes 0.1 to 0.5 ms. */
#define FAULT_WAIT (60 * MS_MICROSECOND)
#define FAULT_WAITS 4
/* A thread that has run this recently may have caused a rise, beyond the sampling period. */
#define ACTIVE_TIME (20 * MS_MILLISECOND)
/* The most threads whose faults are counted in one poll. */
#define THREADS_MAX 64

struct faulter {
    struct ms_sampled_thread *thread;
    struct ms_task_usage usage; /* since it was last counted */
};

static uint64_t weight_of(const struct faulter *faulter, bool has_huge_pages)
{
    return has_huge_pages ? faulter->usage.kernel_ticks * THREADS_MAX * 1000 + 1
                          : faulter->usage.faults;
}

/*
 * Picks a running thread at random, by its share of the faults. If they are too few for the @rise,
 * some were of huge pages, and then time in the kernel tells more.
 */
static struct faulter pick_faulter(struct ms_sampled_process *sampled, uint64_t active_since,
                                   uint64_t rise)
{
    struct faulter faulters[THREADS_MAX];
    size_t count = 0;
    size_t counted = 0;
    uint64_t faults = 0;
    ms_map_each(entry, &sampled->threads) {
        struct ms_sampled_thread *thread = entry->pointer;
        bool is_active = thread->last_ran_at >= active_since || sampled->threads.count == 1;
        if (thread->ended || !is_active || counted++ >= THREADS_MAX)
            continue;
        struct ms_task_view view;
        struct ms_task_usage before = thread->usage;
        thread->usage = ms_task_usage(&thread->task);
        if (thread->usage.faults <= before.faults)
            continue;
        faults += thread->usage.faults - before.faults;
        ms_task_read_state(&thread->task, &view);
        if (view.state == MS_TASK_RUNNING)
            faulters[count++] = (struct faulter){
                .thread = thread,
                .usage = {.faults = thread->usage.faults - before.faults,
                          .kernel_ticks = thread->usage.kernel_ticks - before.kernel_ticks}};
    }
    struct faulter picked = {0};
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t weight = weight_of(&faulters[i], faults * ms_kernel_page_size() < rise / 2);
        sum += weight;
        picked = ms_hash_pair(ms_now(), i) % sum < weight ? faulters[i] : picked;
    }
    return picked;
}

static uint64_t innermost_code(const struct ms_stack_copy *copy)
{
    return copy->python.frames.count ? copy->python.frames.items[0].code_address : 0;
}

/* Leaves a copy of the thread's stack from a moment at which it faulted. False if it did not. */
static bool catch_faulting(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread)
{
    const struct ms_stack_copy *copy = &tick_context->python_copy;
    bool has_copy = ms_copy_python_stack(tick_context, thread);
    uint64_t faults = ms_task_usage(&thread->task).faults;
    for (int i = 0; i < FAULT_WAITS; i++) {
        bool had_copy = has_copy;
        uint64_t code = innermost_code(copy);
        /* This sleeps rather than spins, since the thread may be waiting for memspy's CPU. */
        ms_sleep(FAULT_WAIT);
        uint64_t later = ms_task_usage(&thread->task).faults;
        has_copy = ms_copy_python_stack(tick_context, thread);
        struct ms_task_view view;
        ms_task_read_state(&thread->task, &view);
        if (view.state != MS_TASK_RUNNING)
            return false;
        if (later > faults && had_copy && has_copy && innermost_code(copy) == code)
            return true;
        faults = later;
    }
    return false;
}

static bool take_sample(struct ms_tick_context *tick_context, struct ms_sampled_thread *thread,
                        struct ms_page_sample *sample)
{
    struct ms_companion *companion = tick_context->companion;
    if (!catch_faulting(tick_context, thread))
        return false;
    sample->address = companion ? companion->faulted_address(companion, thread) : 0;
    if (tick_context->python_copy.python.frames.count)
        return ms_charge_copied_thread(&tick_context->python_copy, thread, sample);
    return ms_charge_calling_thread(tick_context, thread, 0, sample);
}

static uint64_t least_rise(const struct ms_tick_context *tick_context,
                           const struct ms_sampled_process *sampled)
{
    return tick_context->options->memory
               ? RISE_MIN_FOR_MEMORY
               : MS_MAX(RISE_MIN, sampled->pages.resident.all / RISE_SHARE);
}

/* Returns the bytes of the present piece of work that no sample has claimed. */
static uint64_t open_bytes(struct ms_sampled_process *sampled)
{
    sampled->rises.older = MS_MIN(sampled->rises.older, sampled->pages.unclaimed);
    return sampled->pages.unclaimed - sampled->rises.older;
}

/* @step is by how much the resident size has risen since the last poll. */
static void charge_rise(struct ms_tick_context *tick_context, struct ms_sampled_process *sampled,
                        uint64_t active_since, uint64_t step)
{
    struct ms_page_samples *pages = &sampled->pages;
    struct ms_rises *rises = &sampled->rises;
    struct faulter faulter = pick_faulter(sampled, active_since, step);
    struct ms_page_sample sample = {.kind = MS_PAGES_COARSE, .bytes = open_bytes(sampled)};
    bool had_caught = rises->has_caught;
    rises->has_caught = faulter.thread && take_sample(tick_context, faulter.thread, &sample);
    if (rises->has_caught) {
        sample.bytes += rises->reserved ? 0 : MS_MIN(rises->older, step * CATCH_FACTOR_MAX);
        rises->place = sample.place;
        ms_page_samples_add(pages, sample);
    } else if (had_caught) {
        /* The end of a piece of work belongs with its start. */
        ms_page_samples_extend(pages, rises->place, sample.bytes);
    }
}

static void end_work(struct ms_sampled_process *sampled)
{
    struct ms_rises *rises = &sampled->rises;
    uint64_t bytes = open_bytes(sampled);
    if (bytes >= rises->reserved + SINGLE_RISE_MIN &&
        !(rises->place && ms_page_samples_extend(&sampled->pages, rises->place, bytes)))
        ms_page_samples_add(&sampled->pages,
                            (struct ms_page_sample){.bytes = bytes, .kind = MS_PAGES_COARSE});
    rises->older = sampled->pages.unclaimed;
    rises->place = 0;
    rises->has_caught = rises->is_left = false;
}

static void charge_copies(struct ms_tick_context *tick_context, struct ms_sampled_process *sampled,
                          uint64_t active_since)
{
    struct ms_rises *rises = &sampled->rises;
    struct faulter faulter = pick_faulter(sampled, active_since, 0);
    struct ms_page_sample sample = {.kind = MS_PAGES_COPIED,
                                    .bytes = sampled->details.copied - rises->charged_copies};
    if (!faulter.thread || !take_sample(tick_context, faulter.thread, &sample))
        return;
    /* Each catch takes a part, so that one unlucky catch does not decide. */
    sample.bytes = MS_MAX(sample.bytes / 4, RISE_MIN_FOR_MEMORY);
    rises->charged_copies += sample.bytes;
    ms_page_samples_add(&sampled->pages, sample);
}

void ms_rises_poll(struct ms_tick_context *tick_context, struct ms_sampled_process *sampled)
{
    struct ms_page_samples *pages = &sampled->pages;
    struct ms_rises *rises = &sampled->rises;
    uint64_t now = ms_now();
    uint64_t active_since = now - MS_MIN(now, tick_context->options->period + ACTIVE_TIME);
    if (sampled->last_ran_at >= active_since || rises->stepped_at >= active_since)
        ms_page_samples_update(pages, &sampled->process);
    uint64_t least = least_rise(tick_context, sampled);
    uint64_t step =
        pages->resident.all - MS_MIN(pages->resident.all, rises->resident ?: UINT64_MAX);
    bool has_fallen = pages->resident.all + least < rises->resident;
    rises->resident = pages->resident.all;
    rises->stepped_at = step >= STEP_MIN ? now : rises->stepped_at;
    if (has_fallen || now - rises->stepped_at >= WORK_GAP)
        end_work(sampled);

    /* Samples of page faults come first, and get one more poll in which to claim a rise. */
    bool was_left = rises->is_left;
    rises->is_left = open_bytes(sampled) >= rises->reserved + least;
    bool is_due = rises->reserved ? rises->is_left && (was_left || rises->has_caught)
                                  : pages->unclaimed >= least;
    rises->charged_copies = MS_MIN(rises->charged_copies, sampled->details.copied);
    if (step && is_due)
        charge_rise(tick_context, sampled, active_since, step);
    else if (!rises->reserved && tick_context->options->memory &&
             sampled->last_ran_at >= active_since &&
             sampled->details.copied - rises->charged_copies >= least)
        charge_copies(tick_context, sampled, active_since);
    if (step < STEP_MIN && !rises->is_left)
        rises->older = pages->unclaimed;
}
