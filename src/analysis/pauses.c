#include "memspy/analysis/pauses.h"

#include "memspy/analysis/blame.h"
#include "memspy/base/alloc.h"

static int longest_first(const void *left, const void *right)
{
    const struct ms_pause *a = ((const struct ms_placed_pause *)left)->pause;
    const struct ms_pause *b = ((const struct ms_placed_pause *)right)->pause;
    return MS_COMPARE(b->length, a->length) ?: MS_COMPARE(a->start, b->start)
                                            ?: MS_COMPARE(a->kind, b->kind);
}

static bool is_partial(const struct ms_recording *recording, const struct ms_pause *pause)
{
    uint64_t slack = 2 * ms_mean_period(recording);
    return pause->start < recording->start + slack / 2 ||
           pause->start + pause->length + slack > recording->end;
}

static void add_to_group(struct ms_pauses *pauses, struct ms_map *by_cause,
                         const struct ms_placed_pause *placed)
{
    const struct ms_pause *pause = placed->pause;
    uint64_t cause = pause->kind == MS_PAUSE_GC ? (uint64_t)pause->generation : placed->frame;
    struct ms_map_entry *entry = ms_map_put(by_cause, ms_hash_pair(pause->kind, cause));
    if (!entry->number) {
        ms_vec_push(&pauses->groups, (struct ms_pause_group){.longest = *placed});
        entry->number = pauses->groups.count;
    }
    pauses->groups.items[entry->number - 1].count++;
    pauses->groups.items[entry->number - 1].length += pause->length;
}

/* Returns the line of each stack that is in a pause. A stack can be in very many. */
static uint32_t *blame_stacks(const struct ms_profile *profile)
{
    size_t count = profile->stacks.nodes.count + 1;
    uint32_t *blamed = ms_alloc(count * sizeof(*blamed));
    ms_autofree bool *is_known = ms_alloc(count * sizeof(*is_known));
    ms_vec_each(pause, &profile->pause_table.pauses) {
        ms_vec_each(tally, &(*pause)->stacks) {
            if (!is_known[tally->stack])
                blamed[tally->stack] = ms_line_to_blame(profile, tally->stack);
            is_known[tally->stack] = true;
        }
    }
    return blamed;
}

struct ms_pauses ms_pauses_find(const struct ms_profile *profile)
{
    struct ms_pauses pauses = {0};
    ms_lines lines = {0};
    ms_autofree uint32_t *blamed = blame_stacks(profile);
    ms_vec_each(pause, &profile->pause_table.pauses) {
        ms_lines_sum_credited(profile, &(*pause)->stacks, blamed, &lines);
        ms_vec_push(&pauses.each, (struct ms_placed_pause){
                                      .pause = *pause,
                                      .frame = lines.items[0].frame,
                                      .stack = lines.items[0].stack,
                                      .is_partial = is_partial(&profile->recording, *pause)});
    }
    ms_vec_free(&lines);
    ms_vec_sort(&pauses.each, longest_first);

    struct ms_map by_cause = {0};
    ms_vec_each(placed, &pauses.each)
        add_to_group(&pauses, &by_cause, placed);
    ms_map_free(&by_cause);
    return pauses;
}

void ms_pauses_free(struct ms_pauses *pauses)
{
    ms_vec_free(&pauses->each);
    ms_vec_free(&pauses->groups);
}

const char *ms_pause_kind_name(enum ms_pause_kind kind)
{
    static const char *const names[] = {
        [MS_PAUSE_LOOP] = "loop", [MS_PAUSE_GC] = "gc", [MS_PAUSE_GIL] = "gil"};
    return names[kind];
}
