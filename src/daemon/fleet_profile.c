#include "memspy/daemon/fleet_profile.h"

#include <ctype.h>

#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/report/formats.h"
#include "memspy/report/pprof_fit.h"

/*
 * By default Pyroscope refuses a profile of over 16,000 samples, and its rate limit never lets one
 * of over 2 MiB through. These are half of that, so that an interval's two profiles fit one burst,
 * and so does Alloy's delta when another scraper has come in between.
 */
static const struct ms_pprof_limits limits = {.samples = 8000, .bytes = 1 << 20};
/*
 * Pyroscope allows 5,000 series for a whole tenant. Past the first count of labels a new name
 * loses its numbers, and past the second it is not kept apart.
 */
#define EXACT_LABELS_MAX 100
#define LABELS_MAX 200

static const struct ms_frame truncated = {.kind = MS_FRAME_TRUNCATED, .function = "[truncated]"};

static uint64_t hash_of(const char *text)
{
    return ms_hash_bytes(text, strlen(text));
}

static bool give_label(struct ms_thread_labels *labels, const char *text, size_t limit)
{
    if (labels->given.count < limit)
        ms_map_put(&labels->given, hash_of(text));
    return ms_map_find(&labels->given, hash_of(text));
}

/* Makes "Thread-N (run)" of "Thread-127 (run)". */
static void replace_numbers(char *text)
{
    char *end = text;
    for (const char *at = text; *at; at++) {
        if (!isdigit((unsigned char)at[0]))
            *end++ = at[0];
        else if (!isdigit((unsigned char)at[1]))
            *end++ = 'N';
    }
    *end = '\0';
}

/* Returns the thread of @profile that stands for @thread and all others with its label. */
static uint32_t labelled_thread(struct ms_profile *profile, const struct ms_thread *thread,
                                struct ms_thread_labels *labels)
{
    if (!labels->are_wanted)
        return ms_profile_thread(profile, (struct ms_thread){0});
    ms_autofree char *name =
        ms_strndup(thread->name ?: thread->kernel_name ?: "", MS_PPROF_LABEL_MAX);
    const char *label = name;
    if (!give_label(labels, name, EXACT_LABELS_MAX)) {
        replace_numbers(name);
        label = give_label(labels, name, LABELS_MAX) ? name : "[other threads]";
    }
    return ms_profile_thread(profile, (struct ms_thread){.serial = hash_of(label), .name = label});
}

/* One call of ms_fleet_profile_add. Its tallies have the stacks of @from and the threads of @into.
 */
struct addition {
    const struct ms_profile *from;
    struct ms_profile *into;
    struct ms_thread_labels *labels;
    uint32_t *threads; /* by thread of @from: that of @into, plus one */
    struct ms_tallies weights;
    struct ms_tallies held;
};

static void sum_by_label(struct addition *addition, const struct ms_tallies *tallies,
                         struct ms_tallies *sums)
{
    ms_vec_each(tally, tallies) {
        if (!tally->weight)
            continue;
        uint32_t *thread = &addition->threads[tally->thread];
        if (!*thread)
            *thread =
                1 + labelled_thread(addition->into, &addition->from->threads.items[tally->thread],
                                    addition->labels);
        ms_tallies_add(sums, (struct ms_tally){*thread - 1, tally->stack, tally->weight});
    }
}

static double share_of(const struct ms_tallies *tallies, const struct ms_tally *key)
{
    return (double)ms_tallies_find(tallies, key->thread, key->stack) /
           (double)MS_MAX(tallies->weight, 1);
}

/* Stacks rank by their shares of both totals, since far more is allocated than held. */
static void choose_cuts(const struct addition *addition, ms_ids *ret)
{
    struct ms_pprof_contents contents = {.profile = addition->from,
                                         .label_count = MS_MAX(addition->into->threads.count, 1)};
    ms_vec_each(tally, &addition->weights) {
        double shares = share_of(&addition->weights, tally) + share_of(&addition->held, tally);
        ms_vec_push(&contents.rows, (struct ms_pprof_row){tally->stack, shares});
    }
    ms_pprof_fit(&contents, limits, ret);
    ms_vec_free(&contents.rows);
}

static uint32_t copy_frame(void *context, uint32_t frame)
{
    struct addition *addition = context;
    return ms_profile_frame(addition->into, addition->from->frames.items[frame]);
}

void ms_fleet_profile_add(struct ms_fleet_profile *fleet, const struct ms_profile *source,
                          const struct ms_tallies *weights, const struct ms_tallies *held,
                          struct ms_thread_labels *labels)
{
    struct ms_profile *profile = &fleet->profile;
    ms_autofree uint32_t *threads = ms_alloc(source->threads.count * sizeof(*threads));
    struct addition addition = {
        .from = source, .into = profile, .labels = labels, .threads = threads};
    sum_by_label(&addition, weights, &addition.weights);
    if (held)
        sum_by_label(&addition, held, &addition.held);
    /* The rows of a file are those of the weights. */
    ms_vec_each(tally, &addition.held)
        ms_tallies_add(&addition.weights, (struct ms_tally){tally->thread, tally->stack, 0});

    ms_ids kept = {0};
    choose_cuts(&addition, &kept);
    struct ms_stack_mapping mapping = {.from = &source->stacks,
                                       .into = &profile->stacks,
                                       .map_frame = copy_frame,
                                       .context = &addition};
    ms_tallies_clear(&fleet->held);
    ms_vec_each(tally, &addition.weights) {
        struct ms_tally copy = *tally;
        copy.stack = ms_stack_map(&mapping, kept.items[tally->stack]);
        if (kept.items[tally->stack] != tally->stack)
            copy.stack =
                ms_stack_push(&profile->stacks, copy.stack, ms_profile_frame(profile, truncated));
        ms_tallies_add(&profile->tallies, copy);
        copy.weight = ms_tallies_find(&addition.held, tally->thread, tally->stack);
        if (copy.weight)
            ms_tallies_add(&fleet->held, copy);
    }
    ms_stack_mapping_free(&mapping);
    ms_vec_free(&kept);
    ms_tallies_free(&addition.weights);
    ms_tallies_free(&addition.held);
}

void ms_fleet_profile_write(struct ms_fleet_profile *fleet, struct ms_recording recording,
                            ms_buffer *ret)
{
    fleet->profile.recording = recording;
    struct ms_leak_estimate bytes = {.allocated = fleet->profile.tallies, .held = fleet->held};
    struct ms_text_stream stream;
    ms_write_pprof(ms_text_stream_open(&stream),
                   &(struct ms_report){.profile = &fleet->profile,
                                       .estimate = &bytes,
                                       .view = recording.memory ? MS_VIEW_HELD : MS_VIEW_TIME,
                                       .is_for_fleet = true});
    ms_autofree char *file = ms_text_stream_close(&stream);
    ret->count = 0;
    ms_buffer_add(ret, file, stream.size);
}

void ms_fleet_profile_free(struct ms_fleet_profile *fleet)
{
    ms_profile_free(&fleet->profile);
    ms_tallies_free(&fleet->held);
    *fleet = (struct ms_fleet_profile){0};
}

/* In bytes: how far a process's estimate is above what was counted. */
struct rise {
    double net;
    double gross; /* in the stacks that rose */
};

void ms_keep_new_allocations(const struct ms_profile *profile, struct ms_tallies *allocated,
                             struct ms_tallies *counted)
{
    const struct ms_thread *threads = profile->threads.items;
    ms_autofree struct rise *rises = ms_alloc(profile->processes.count * sizeof(*rises));
    ms_vec_each(tally, counted)
        rises[threads[tally->thread].process].net -= (double)tally->weight;
    ms_vec_each(tally, allocated) {
        struct rise *rise = &rises[threads[tally->thread].process];
        rise->net += (double)tally->weight;
        tally->weight -=
            MS_MIN(tally->weight, ms_tallies_find(counted, tally->thread, tally->stack));
        rise->gross += (double)tally->weight;
    }
    allocated->weight = 0;
    ms_vec_each(tally, allocated) {
        const struct rise *rise = &rises[threads[tally->thread].process];
        tally->weight = rise->net > 0 ? ms_scale(tally->weight, rise->net / rise->gross) : 0;
        allocated->weight += tally->weight;
        ms_tallies_add(counted, *tally);
    }
}
