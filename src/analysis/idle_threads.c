#include "memspy/analysis/idle_threads.h"

#include "memspy/analysis/call_tree.h"
#include "memspy/base/alloc.h"

/* An idle thread is on a CPU for at most this share of its time. */
#define CPU_SHARE_MAX 0.02
/* It waits in one place for these shares of its own time, and of the recording. */
#define PLACE_SHARE_MIN 0.9
#define RECORDING_SHARE_MIN 0.5

/* Places are stacks of functions, since lines may have moved between the two recordings. */
struct places {
    struct ms_stack_mapping of_stack;
    struct ms_map idle;
};

/* Whether the first process's main thread was there throughout, and so shows any slowdown. */
static bool is_led_by_first_thread(const struct ms_profile *owner, const uint64_t *totals)
{
    uint64_t total = 0;
    ms_vec_each(thread, &owner->threads)
        total += thread->tid == ms_target_pid(owner) ? totals[thread - owner->threads.items] : 0;
    return (double)total >= (double)ms_observed_time(&owner->recording) * PLACE_SHARE_MIN;
}

/* The waits of a main thread are the program's own, unless its process is another's helper. */
static bool may_be_idle(const struct ms_profile *owner, const struct ms_thread *thread, bool is_led)
{
    bool is_main = thread->tid == owner->processes.items[thread->process].pid;
    return thread->tid != ms_target_pid(owner) && thread->tid < MS_FIRST_TASK_ID &&
           (is_led || !is_main);
}

static void find_idle(struct places *places, const struct ms_profile *owner,
                      const struct ms_tallies *tallies)
{
    struct ms_tallies by_place = {0};
    ms_autofree uint64_t *totals = ms_alloc(owner->threads.count * sizeof(*totals));
    ms_vec_each(tally, tallies) {
        totals[tally->thread] += tally->weight;
        ms_tallies_add(&by_place,
                       (struct ms_tally){.thread = tally->thread,
                                         .stack = ms_stack_map(&places->of_stack, tally->stack),
                                         .weight = tally->weight});
    }
    bool is_led = is_led_by_first_thread(owner, totals);
    double observed = (double)ms_observed_time(&owner->recording);
    ms_vec_each(tally, &by_place) {
        const struct ms_thread *thread = &owner->threads.items[tally->thread];
        double total = (double)totals[tally->thread];
        if (may_be_idle(owner, thread, is_led) &&
            (double)thread->cpu_time <= total * CPU_SHARE_MAX &&
            (double)tally->weight >=
                MS_MAX(total * PLACE_SHARE_MIN, observed * RECORDING_SHARE_MIN))
            ms_map_put(&places->idle, tally->stack);
    }
    ms_tallies_free(&by_place);
}

static bool is_idle(struct places *places, uint32_t stack)
{
    return ms_map_find(&places->idle, ms_stack_map(&places->of_stack, stack));
}

static void remove_from(struct places *places, struct ms_tallies *tallies)
{
    struct ms_tallies kept = {0};
    ms_vec_each(tally, tallies) {
        if (!is_idle(places, tally->stack))
            ms_tallies_add(&kept, *tally);
    }
    ms_tallies_free(tallies);
    *tallies = kept;
}

bool ms_remove_idle_threads(struct ms_profile *profile, const struct ms_profile *base,
                            struct ms_tallies *base_tallies)
{
    struct ms_stack_tree tree = {0};
    ms_autofree uint32_t *functions = ms_group_frames(profile, MS_BY_FUNCTION);
    struct places places = {.of_stack = {.from = &profile->stacks,
                                         .into = &tree,
                                         .map_frame = ms_frame_by_table,
                                         .context = functions}};
    find_idle(&places, profile, &profile->tallies);
    find_idle(&places, base, base_tallies);
    remove_from(&places, &profile->tallies);
    remove_from(&places, base_tallies);
    ms_timed_samples *samples = &profile->timeline.samples;
    size_t kept = 0;
    ms_vec_each(sample, samples) {
        if (!is_idle(&places, sample->stack))
            samples->items[kept++] = *sample;
    }
    samples->count = kept;
    profile->timeline.latest.count = 0;

    bool has_any = places.idle.count;
    ms_map_free(&places.idle);
    ms_stack_mapping_free(&places.of_stack);
    ms_stack_tree_free(&tree);
    return has_any;
}
