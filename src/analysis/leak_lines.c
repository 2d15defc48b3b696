#include "memspy/analysis/leak_lines.h"

#include <fnmatch.h>
#include <string.h>

#include "memspy/analysis/blame.h"
#include "memspy/analysis/likely_lines.h"
#include "memspy/base/alloc.h"
#include "memspy/base/text.h"
#include "memspy/profile/origin.h"

/* Smaller causes get no lines, since each may take a search of all the source. */
#define CAUSES_MAX 16
/* A further line is listed if it has this share of the first one's weight. */
#define FURTHER_SHARE_MIN 0.2
/* What the recording saw of all growth is this cause's if the cause has this share of all. */
#define OWN_SHARE_MIN 0.6
/* A line is offered for a cause if it brought in this share of the cause's bytes. */
#define ALLOCATED_SHARE_MIN 0.2

typedef MS_VEC(struct ms_length_change) length_changes;

static bool has_falls(const struct ms_leak_evidence *evidence, uint64_t address)
{
    ms_vec_each(change, &evidence->changes) {
        if (change->container == address && change->change < 0)
            return true;
    }
    return false;
}

/*
 * Lists the rises that remain if each fall undoes the latest. So a line that adds an item for the
 * length of a request is not blamed beside the one that leaks. A rise just before a gap may have
 * been undone unseen.
 */
static void list_additions(const struct ms_leak_evidence *evidence, uint64_t address,
                           length_changes *ret)
{
    bool can_fall = has_falls(evidence, address);
    size_t before_gap = 0;
    int64_t last = 0;
    ms_vec_each(change, &evidence->changes) {
        if (change->container != address)
            continue;
        if (change->change > 0)
            ms_vec_push(ret, *change);
        for (int64_t left = -change->change; left > 0 && ret->count > before_gap;) {
            int64_t undone = MS_MIN(left, ms_vec_last(ret)->change);
            left -= undone;
            ret->count -= (ms_vec_last(ret)->change -= undone) == 0;
        }
        if (!change->change)
            before_gap = ret->count -= can_fall && last > 0;
        last = change->change;
    }
}

size_t ms_lasting_additions(const struct ms_leak_evidence *evidence, uint64_t address)
{
    length_changes additions = {0};
    list_additions(evidence, address, &additions);
    size_t count = additions.count;
    ms_vec_free(&additions);
    return count;
}

static bool is_event_loop(const struct ms_frame *frame)
{
    static const char *const functions[] = {"run_until_complete", "run_forever", "serve_forever"};
    for (size_t i = 0; frame->kind == MS_FRAME_PYTHON && i < MS_COUNT(functions); i++) {
        if (ms_ends_with(frame->function, functions[i]))
            return true;
    }
    return frame->file && (ms_ends_with(frame->file, "/asyncio/events.py") ||
                           ms_ends_with(frame->file, "/asyncio/runners.py"));
}

/* The line that started an event loop is to blame for nothing that the loop runs. */
static uint32_t inside_event_loop(struct ms_profile *profile, uint32_t stack)
{
    ms_ids frames = {0};
    uint32_t inside = MS_EMPTY_STACK;
    ms_stack_frames(&profile->stacks, stack, &frames);
    for (size_t i = 0; i < frames.count; i++) {
        bool is_cut =
            i + 1 < frames.count && is_event_loop(&profile->frames.items[frames.items[i]]);
        inside = is_cut ? MS_EMPTY_STACK : ms_stack_push(&profile->stacks, inside, frames.items[i]);
    }
    ms_vec_free(&frames);
    return inside;
}

static void add_line(struct ms_cause *cause, struct ms_cause_line line)
{
    const struct ms_frame *frame = &line.profile->frames.items[line.frame];
    for (size_t i = 0; i < cause->line_count; i++) {
        const struct ms_frame *known =
            &cause->lines[i].profile->frames.items[cause->lines[i].frame];
        if (known->line == frame->line && strcmp(known->file ?: "", frame->file ?: "") == 0)
            return;
    }
    if (cause->line_count < MS_CAUSE_LINES_MAX)
        cause->lines[cause->line_count++] = line;
}

/* Adds the main lines of @tallies, as far as they have a weight of @least. */
static void add_lines_of(struct ms_cause *cause, struct ms_profile *profile,
                         const struct ms_tallies *tallies, struct ms_cause_line model, double least)
{
    struct ms_tallies inner = {0};
    ms_lines lines = {0};
    ms_vec_each(tally, tallies)
        ms_tallies_add(&inner, (struct ms_tally){.stack = inside_event_loop(profile, tally->stack),
                                                 .weight = tally->weight});
    ms_lines_sum(profile, &inner, &lines);
    ms_vec_each(line, &lines) {
        if ((double)line->weight < MS_MAX(least, FURTHER_SHARE_MIN * (double)lines.items[0].weight))
            break;
        model.profile = profile;
        model.frame = line->frame;
        model.stack = line->stack;
        add_line(cause, model);
    }
    ms_vec_free(&lines);
    ms_tallies_free(&inner);
}

static void add_writers_of(struct ms_leak_evidence *evidence, struct ms_cause *cause,
                           const struct ms_length_change *changes, size_t count)
{
    struct ms_tallies tallies = {0};
    for (size_t i = 0; i < count; i++) {
        if (changes[i].container == cause->growth.container->address &&
            changes[i].stack != MS_EMPTY_STACK)
            ms_tallies_add(&tallies, (struct ms_tally){.stack = changes[i].stack,
                                                       .weight = (uint64_t)changes[i].change});
    }
    add_lines_of(cause, evidence->live, &tallies, (struct ms_cause_line){.basis = MS_LINE_ADDS}, 0);
    ms_tallies_free(&tallies);
}

/* Where several lines add and some items leave, it is not seen whose items stay. */
static void add_writers(struct ms_leak_evidence *evidence, struct ms_cause *cause)
{
    length_changes additions = {0};
    uint64_t address = cause->growth.container->address;
    list_additions(evidence, address, &additions);
    add_writers_of(evidence, cause, additions.items, additions.count);
    add_writers_of(evidence, cause, evidence->changes.items, evidence->changes.count);
    for (size_t i = 0; cause->line_count > 1 && i < cause->line_count; i++)
        cause->lines[i].is_inferred = has_falls(evidence, address);
    ms_vec_free(&additions);
}

static bool has_own_line(const struct ms_cause *cause)
{
    return cause->line_count &&
           ms_frame_origin(&cause->lines[0].profile->frames.items[cause->lines[0].frame]) ==
               MS_ORIGIN_USER;
}

static void add_likely(struct ms_leak_evidence *evidence, struct ms_cause *cause,
                       enum ms_likeness least)
{
    ms_ids frames = {0};
    ms_likely_lines_find(evidence, cause, least, &frames);
    ms_vec_each(frame, &frames)
        add_line(cause, (struct ms_cause_line){
                            .profile = evidence->live,
                            .frame = *frame,
                            .stack = ms_stack_push(&evidence->live->stacks, MS_EMPTY_STACK, *frame),
                            .basis = MS_LINE_MATCHES,
                            .is_inferred = true});
    ms_vec_free(&frames);
}

/* Whether a larger cause has taken the line of @stack. */
static bool is_taken(const struct ms_profile *profile, uint32_t stack, const ms_causes *causes,
                     const struct ms_cause *cause)
{
    const struct ms_frame *frame = &profile->frames.items[ms_line_to_blame(profile, stack)];
    for (const struct ms_cause *other = causes->items; other < cause; other++) {
        const struct ms_cause_line *line = &other->lines[0];
        if (other->line_count && line->profile == profile &&
            &profile->frames.items[line->frame] == frame && other->kind == cause->kind)
            return true;
    }
    return false;
}

/* The recording knows which lines brought in the growth, but not for which cause. */
static void add_allocators(struct ms_leak_evidence *evidence, const ms_causes *causes,
                           struct ms_cause *cause)
{
    const struct ms_leak_estimate *estimate = &evidence->estimate;
    struct ms_tallies proven = {0};
    double all = 0;
    ms_vec_each(each, causes)
        all += each->kind == MS_CAUSE_FRAGMENTATION ? 0 : each->bytes;
    bool is_shared = cause->bytes < OWN_SHARE_MIN * all;
    ms_vec_each(holder, &estimate->holders) {
        if (!is_taken(&evidence->recorded, holder->stack, causes, cause))
            ms_tallies_add(&proven, (struct ms_tally){.stack = holder->stack,
                                                      .weight = (uint64_t)holder->bytes});
    }
    double least = ALLOCATED_SHARE_MIN * cause->bytes;
    if (proven.weight >= estimate->parts.touched.weight / 2)
        add_lines_of(
            cause, &evidence->recorded, &proven,
            (struct ms_cause_line){.basis = MS_LINE_ALLOCATES,
                                   .is_inferred = is_shared || cause->kind == MS_CAUSE_HOLDER},
            least);
    if (!cause->line_count)
        add_lines_of(
            cause, &evidence->recorded, &estimate->parts.touched,
            (struct ms_cause_line){.basis = MS_LINE_TOUCHES,
                                   .is_inferred = is_shared || cause->kind != MS_CAUSE_NATIVE},
            least);
    if (!cause->line_count)
        add_lines_of(cause, &evidence->recorded, &estimate->parts.touched_any,
                     (struct ms_cause_line){.basis = MS_LINE_TOUCHES, .is_inferred = true}, least);
    ms_tallies_free(&proven);
}

/* A line of the user's own, even an inferred one, says more than a library's that was seen. */
static void find_holder_lines(struct ms_leak_evidence *evidence, const ms_causes *causes,
                              struct ms_cause *cause)
{
    struct ms_cause seen = *cause;
    if (cause->growth.container)
        add_writers(evidence, &seen);
    if (!has_own_line(&seen))
        add_likely(evidence, cause, seen.line_count ? MS_LIKE_SHAPE : MS_LIKE_STORE);
    for (size_t i = 0; i < seen.line_count; i++)
        add_line(cause, seen.lines[i]);
    if (!cause->line_count)
        add_allocators(evidence, causes, cause);
    if (!cause->line_count)
        add_likely(evidence, cause, MS_LIKE_USE);
}

void ms_cause_lines_find(struct ms_leak_evidence *evidence, ms_causes *causes)
{
    const struct ms_growth_parts *parts = &evidence->estimate.parts;
    for (size_t i = 0; i < MS_MIN(causes->count, CAUSES_MAX); i++) {
        struct ms_cause *cause = &causes->items[i];
        switch (cause->kind) {
        case MS_CAUSE_HOLDER:
            find_holder_lines(evidence, causes, cause);
            break;
        case MS_CAUSE_COPY_ON_WRITE:
            add_lines_of(cause, &evidence->recorded, &parts->copiers,
                         (struct ms_cause_line){.basis = MS_LINE_COPIES}, 0);
            break;
        case MS_CAUSE_FRAGMENTATION:
            add_lines_of(cause, &evidence->recorded, &parts->freers,
                         (struct ms_cause_line){.basis = MS_LINE_TOUCHES, .is_inferred = true}, 0);
            break;
        default:
            add_likely(evidence, cause, MS_LIKE_SHAPE);
            if (!cause->line_count && cause->bytes)
                add_allocators(evidence, causes, cause);
            if (!cause->line_count && cause->type)
                add_likely(evidence, cause, MS_LIKE_STORE);
        }
    }
}
