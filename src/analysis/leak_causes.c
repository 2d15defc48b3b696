#include "memspy/analysis/leak_causes.h"

#include <math.h>
#include <string.h>

#include "memspy/analysis/growth_parts.h"
#include "memspy/analysis/leak_lines.h"
#include "memspy/analysis/leak_shapes.h"
#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/base/text.h"

/* A part that is no holder is a cause from this share of the growth. */
#define PART_SHARE_MIN 0.1
/* So is the rest, from this share, if lines were seen to bring it in. */
#define REST_SHARE_MIN 0.3
/* Causes and other holders are listed from this share of the largest. */
#define LISTED_SHARE_MIN 0.01
/* The most by which allocators' rounding, or capacity that is not resident, changes a size. */
#define ROUNDING_MAX 1.35
/* In bytes. Less growth of a holder that is slowing leaves the verdict steady. */
#define DOUBTFUL_BYTES_MIN (512 << 10)
/* Under this many seconds, or snapshots, nothing is called steady. */
#define STEADY_SECONDS_MIN 3
#define STEADY_SNAPSHOTS_MIN 3
/* Growth of a size that swings counts from this share of the swing. */
#define SWING_SHARE_MIN 0.5
#define WATCH_FACTOR 4
#define WATCH_SECONDS_MIN 30
#define MAPPINGS_OF_THREAD 3

struct builder {
    struct ms_leak_answer *answer;
    const struct ms_snapshot_series *series;
    const struct ms_leak_estimate *estimate;
    const struct ms_heap_snapshot *last;
    bool is_kernel_growing;
    double other; /* the growth outside allocators that no cause has yet */
    double rest;  /* all such growth */
};

#define CHANGE_OF(builder, part) \
    ((double)(builder)->last->resident.part - (double)(builder)->series->items[0].resident.part)

/* Returns the resident bytes that one byte of the holders' growth stands for. */
static double rounding_of(const struct builder *builder)
{
    const struct ms_heap_snapshot *first = &builder->series->items[0];
    double held =
        (double)builder->last->retainers.items[0].bytes - (double)first->retainers.items[0].bytes;
    double ratio = (CHANGE_OF(builder, python_objects) + CHANGE_OF(builder, native_heap)) / held;
    return held > 0 && ratio <= ROUNDING_MAX && ratio >= 1 / ROUNDING_MAX ? ratio : 1;
}

static enum ms_cause_kind kind_of_path(const char *path, const struct ms_holder_growth *growth,
                                       const struct ms_chain *chain)
{
    static const struct {
        const char *start;
        enum ms_cause_kind kind;
    } roots[] = {
        {"(no owner found)", MS_CAUSE_EXTENSION},
        {"(uncollectable cycles)", MS_CAUSE_EXTENSION},
        {"(cycles that await collection)", MS_CAUSE_GARBAGE},
        {"(garbage that gc.freeze() keeps)", MS_CAUSE_GARBAGE},
        {"(native blocks, no owner found)", MS_CAUSE_NATIVE},
    };
    for (size_t i = 0; i < MS_COUNT(roots); i++) {
        if (ms_starts_with(path, roots[i].start))
            return roots[i].kind;
    }
    bool is_native_root = strcmp(chain->type, "root") == 0 && !growth->items && !growth->container;
    return is_native_root ? MS_CAUSE_NATIVE : MS_CAUSE_HOLDER;
}

static char *detail_of(const struct ms_heap_snapshot *last, const struct ms_holder_growth *growth)
{
    const struct ms_chain *chain = &last->chains.items[growth->chain];
    bool names_type = chain->parent && growth->item_chain != growth->chain;
    if (!growth->items)
        return names_type ? ms_strdup(chain->type) : NULL;
    return ms_format("%s%s+%s × %s", names_type ? chain->type : "", names_type ? ", " : "",
                     ms_count_text((uint64_t)growth->items).text,
                     last->chains.items[growth->item_chain].type);
}

static struct ms_cause cause_of_holder(struct builder *builder, struct ms_holder_growth growth,
                                       double rounding)
{
    const struct ms_chain *chain = &builder->last->chains.items[growth.chain];
    const char *path =
        ms_leak_answer_keep(builder->answer, ms_chain_text(builder->last, growth.chain, 0));
    for (size_t i = 0; i < MS_SNAPSHOTS_MAX; i++)
        growth.sizes[i] *= rounding;
    struct ms_cause cause = {
        .kind = kind_of_path(path, &growth, chain),
        .bytes = growth.bytes * rounding,
        .name = path,
        .path = path,
        .type = chain->parent       ? chain->type
                : growth.item_chain ? builder->last->chains.items[growth.item_chain].type
                                    : NULL,
        .detail = ms_leak_answer_keep(builder->answer, detail_of(builder->last, &growth)),
        .growth = growth};
    ms_leak_shape_recognize(builder->last, &cause);
    return cause;
}

static void add_cause(struct builder *builder, struct ms_cause cause)
{
    ms_vec_push(&builder->answer->causes, cause);
    builder->rest -= cause.bytes;
}

/* Returns the growth of a count, if it rose in each third of the time and by at least @least. */
static double piling(const struct builder *builder, enum ms_level level, double least)
{
    const struct ms_trend *trend = &builder->estimate->trends[level];
    bool has_risen_throughout =
        trend->thirds[0] > 0 && trend->thirds[1] > 0 && trend->thirds[2] > 0;
    return has_risen_throughout && trend->growth >= least ? trend->growth : 0;
}

static struct ms_cause resource_cause(struct builder *builder, enum ms_level level,
                                      const char *name)
{
    const struct ms_trend *trend = &builder->estimate->trends[level];
    struct ms_cause cause = {
        .kind = MS_CAUSE_RESOURCE,
        .name = name,
        .detail = ms_leak_answer_keep(builder->answer,
                                      ms_format("%s to %s", ms_count_text(trend->first).text,
                                                ms_count_text(trend->last).text))};
    ms_leak_shape_recognize(builder->last, &cause);
    return cause;
}

/* Whether the size swings by so much more than it grew that its low points prove nothing. */
static bool is_chance(const struct builder *builder)
{
    const struct ms_leak_answer *answer = builder->answer;
    uint64_t peak = ms_size_table_peak(&answer->evidence->recorded.size_table).bytes;
    return builder->estimate->account.growth.swings &&
           answer->grew < ((double)peak - (double)answer->first_size) * SWING_SHARE_MIN;
}

static bool is_leak(const struct builder *builder, const struct ms_cause *cause)
{
    enum ms_growth_pattern pattern = cause->growth.pattern;
    /* Two snapshots, or a few steps, can be chance unless the kernel's figures agree. */
    if (pattern == MS_GROWTH_THROUGHOUT && builder->series->count > 2)
        return true;
    return builder->is_kernel_growing &&
           ((pattern >= MS_GROWTH_STEPWISE && !is_chance(builder)) ||
            (cause->kind == MS_CAUSE_GARBAGE && cause->bytes >= builder->answer->grew / 2));
}

static bool is_of_threads(const struct builder *builder, const struct ms_cause *cause)
{
    return ms_starts_with(cause->path, "threading.") || strcmp(cause->path, "threading") == 0 ||
           ms_starts_with(cause->path, "(C stacks)") ||
           ms_starts_with(cause->path, "(the interpreter)") ||
           (ms_starts_with(cause->path, "thread \"") && !is_leak(builder, cause));
}

/* What piling threads hold is spread thinly, so they get all that no other holder has. */
static void add_holders_and_threads(struct builder *builder)
{
    struct ms_cause threads = resource_cause(builder, MS_LEVEL_THREADS, MS_PILING_THREADS);
    bool threads_pile = piling(builder, MS_LEVEL_THREADS, MS_THREADS_GROWTH_MIN) > 0;
    double rounding = rounding_of(builder);
    ms_holder_growths growths = {0};
    double held = CHANGE_OF(builder, python_objects) + CHANGE_OF(builder, native_heap);
    ms_holder_growths_find(builder->series, &growths);
    ms_vec_each(growth, &growths) {
        struct ms_cause cause = cause_of_holder(builder, *growth, rounding);
        if (threads_pile && is_of_threads(builder, &cause))
            continue;
        held -= growth->pattern == MS_GROWTH_SMALL ? 0 : cause.bytes;
        if (is_leak(builder, &cause)) {
            add_cause(builder, cause);
        } else if (growth->pattern != MS_GROWTH_SMALL) {
            ms_vec_push(&builder->answer->others, cause);
            builder->rest -= cause.bytes;
        }
    }
    ms_vec_free(&growths);
    if (!threads_pile)
        return;
    threads.bytes = MS_MAX(held, 0) + builder->other;
    builder->other = 0;
    add_cause(builder, threads);
}

static void add_mappings_and_descriptors(struct builder *builder)
{
    const struct ms_leak_estimate *estimate = builder->estimate;
    double of_threads = MAPPINGS_OF_THREAD * MS_MAX(estimate->trends[MS_LEVEL_THREADS].growth, 0);
    double mapped = builder->other + estimate->parts.files;
    /* Allocators make mappings too, for what another cause holds. */
    if (piling(builder, MS_LEVEL_MAPPINGS, MS_MAPPINGS_GROWTH_MIN + of_threads) &&
        (!builder->answer->causes.count || mapped >= PART_SHARE_MIN * builder->answer->grew)) {
        struct ms_cause cause = resource_cause(builder, MS_LEVEL_MAPPINGS, MS_PILING_MAPPINGS);
        cause.bytes = MS_MAX(MS_MIN(mapped, builder->rest), 0);
        add_cause(builder, cause);
    } else if (builder->is_kernel_growing &&
               estimate->parts.files >= PART_SHARE_MIN * builder->answer->grew) {
        add_cause(builder, (struct ms_cause){.kind = MS_CAUSE_RESOURCE,
                                             .bytes = estimate->parts.files,
                                             .name = "pages of files and shared memory",
                                             .advice = MS_FILE_PAGES_ADVICE});
    }
    if (piling(builder, MS_LEVEL_DESCRIPTORS, MS_DESCRIPTORS_GROWTH_MIN))
        add_cause(builder, resource_cause(builder, MS_LEVEL_DESCRIPTORS, MS_PILING_DESCRIPTORS));
}

static void add_part(struct builder *builder, struct ms_cause cause)
{
    cause.bytes = MS_MIN(cause.bytes, builder->rest);
    if (cause.bytes >= PART_SHARE_MIN * builder->answer->grew)
        add_cause(builder, cause);
}

static bool has_musl(const struct builder *builder)
{
    ms_vec_each(arena, &builder->last->arenas) {
        if (arena->kind == MS_ARENA_MUSL)
            return true;
    }
    return false;
}

/* Free space swings with the work in flight, so it must have risen in most intervals. */
static void add_free_space(struct builder *builder)
{
    const struct ms_snapshot_series *series = builder->series;
    struct ms_cause cause = {.kind = MS_CAUSE_FRAGMENTATION};
    for (size_t i = 0; i < series->count; i++)
        cause.growth.sizes[i] = (double)series->items[i].resident.allocator_free -
                                (double)series->items[0].resident.allocator_free;
    const struct ms_growth_parts *parts = &builder->estimate->parts;
    double in_python = CHANGE_OF(builder, python_allocator_free);
    cause.bytes = CHANGE_OF(builder, allocator_free);
    enum ms_growth_pattern pattern = ms_growth_pattern_of(series, cause.growth.sizes);
    if (pattern != MS_GROWTH_THROUGHOUT && is_chance(builder))
        return;
    if (pattern < MS_GROWTH_SLOWING) {
        cause = (struct ms_cause){.kind = cause.kind,
                                  .bytes = parts->free_in_malloc + parts->free_in_python};
        in_python = parts->free_in_python;
    }
    bool is_pythons = in_python > cause.bytes / 2;
    cause.name = is_pythons ? "free space in Python's allocator" : "free space in malloc";
    cause.advice = is_pythons          ? MS_PYTHON_FREE_SPACE_ADVICE
                   : has_musl(builder) ? MS_MUSL_FREE_SPACE_ADVICE
                                       : MS_MALLOC_FREE_SPACE_ADVICE;
    add_part(builder, cause);
}

static void add_parts(struct builder *builder)
{
    const struct ms_leak_estimate *estimate = builder->estimate;
    double copied = 0;
    double at_once = 0;
    ms_vec_each(process, &estimate->account.processes) {
        copied += process->copied;
        at_once += process->has_copied_at_once ? process->copied : 0;
    }
    add_part(builder, (struct ms_cause){.kind = MS_CAUSE_COPY_ON_WRITE,
                                        .bytes = copied,
                                        .came_at_once = at_once > copied / 2,
                                        .name = "copies of shared pages",
                                        .advice = MS_COPIED_PAGES_ADVICE});
    add_free_space(builder);
    bool has_no_holders = builder->series->count < 2;
    bool has_lines = estimate->holders.count || estimate->parts.touched.count;
    if (has_lines && builder->rest >= REST_SHARE_MIN * builder->answer->grew &&
        (has_no_holders || builder->other >= builder->rest / 2))
        add_part(builder,
                 (struct ms_cause){.kind = MS_CAUSE_NATIVE,
                                   .bytes = builder->rest,
                                   .name = has_no_holders ? "memory whose holder is not known"
                                                          : "memory outside the known allocators"});
}

static int by_rank(const void *left, const void *right)
{
    const struct ms_cause *a = left;
    const struct ms_cause *b = right;
    /* A count of descriptors has no bytes, and explains no growth. */
    int by_kind = MS_COMPARE(!a->bytes, !b->bytes) ?: MS_COMPARE(a->came_at_once, b->came_at_once);
    return by_kind ?: MS_COMPARE(b->bytes, a->bytes) ?: strcmp(a->name, b->name);
}

static double drop_small(ms_causes *causes, double largest)
{
    size_t kept = 0;
    double sum = 0;
    ms_vec_each(cause, causes) {
        if (cause->bytes < LISTED_SHARE_MIN * largest && cause->kind != MS_CAUSE_RESOURCE)
            continue;
        causes->items[kept++] = *cause;
        sum += cause->bytes;
    }
    causes->count = kept;
    return sum;
}

/* Drops the holders of work in flight that the kernel's account has left out as a swing. */
static void drop_swings(struct ms_leak_answer *answer)
{
    size_t kept = 0;
    ms_vec_each(other, &answer->others) {
        if (other->growth.pattern != MS_GROWTH_IRREGULAR ||
            other->bytes <= ROUNDING_MAX * answer->unexplained)
            answer->others.items[kept++] = *other;
    }
    answer->others.count = kept;
}

static bool is_doubtful(const struct builder *builder)
{
    const struct ms_leak_answer *answer = builder->answer;
    double ending = 0;
    ms_vec_each(other, &answer->others) {
        if (other->growth.pattern >= MS_GROWTH_SLOWING && other->bytes >= DOUBTFUL_BYTES_MIN)
            return true;
        ending += other->growth.pattern <= MS_GROWTH_BOUNDED ? other->bytes : 0;
    }
    return builder->estimate->account.growth.course >= MS_COURSE_LEVELLED &&
           ending < answer->grew / 2 && !is_chance(builder);
}

static void judge(struct builder *builder)
{
    struct ms_leak_answer *answer = builder->answer;
    if (answer->causes.count || (builder->is_kernel_growing && builder->rest >= answer->grew / 2 &&
                                 !builder->estimate->account.growth.swings))
        answer->verdict = MS_VERDICT_GROWING;
    else if (answer->seconds >= STEADY_SECONDS_MIN &&
             builder->series->count >= STEADY_SNAPSHOTS_MIN && !is_doubtful(builder))
        answer->verdict = MS_VERDICT_STEADY;
    else
        answer->watch_for =
            ceil(answer->seconds * WATCH_FACTOR / WATCH_SECONDS_MIN + 1e-9) * WATCH_SECONDS_MIN;
}

/* Whether the kernel's figure still rises for some other reason than holders that will stop. */
static bool has_lasting_rest(const struct builder *builder)
{
    double others = 0;
    ms_vec_each(other, &builder->answer->others)
        others += other->bytes;
    return builder->is_kernel_growing && (builder->answer->causes.count || builder->rest > others);
}

void ms_leak_answer_build(struct ms_leak_answer *answer, struct ms_leak_evidence *evidence)
{
    const struct ms_account *account = &evidence->estimate.account;
    struct builder builder = {.answer = answer,
                              .series = &evidence->series,
                              .estimate = &evidence->estimate,
                              .last = ms_series_last(&evidence->series),
                              .is_kernel_growing = account->growth.course == MS_COURSE_GROWING};
    answer->evidence = evidence;
    answer->seconds = evidence->series.count > 1
                          ? ms_series_seconds(builder.series, builder.series->count - 1)
                          : ms_seconds(account->duration);
    answer->first_size = account->growth.first;
    answer->last_size = account->growth.last;
    answer->grew = builder.rest = account->growth.bytes;
    builder.other = MS_MAX(CHANGE_OF(&builder, other), 0);

    add_holders_and_threads(&builder);
    /* The account calls a rise of under a few megabytes flat. */
    if (answer->causes.count && !answer->grew)
        answer->grew = MS_MAX(CHANGE_OF(&builder, total) - CHANGE_OF(&builder, files), 0);
    add_mappings_and_descriptors(&builder);
    if (has_lasting_rest(&builder))
        add_parts(&builder);

    ms_vec_sort(&answer->causes, by_rank);
    double largest = MS_MAX(answer->causes.count ? answer->causes.items[0].bytes : 0,
                            answer->others.count ? answer->others.items[0].bytes : 0);
    answer->unexplained =
        answer->grew -
        drop_small(&answer->causes, answer->causes.count ? answer->causes.items[0].bytes : 0);
    drop_small(&answer->others, largest);
    judge(&builder);
    drop_swings(answer);
    ms_cause_lines_find(evidence, &answer->causes);
}
