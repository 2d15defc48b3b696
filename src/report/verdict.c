#include "memspy/report/verdict.h"

#include <inttypes.h>
#include <math.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/report/label.h"

/* Less growth, in bytes, is ignored: reading a process itself brings in some file pages. */
#define RESIDENT_GROWTH_MIN (2 << 20)
/* Growth has levelled off if the last third of the time had less than this share of it. */
#define LEVELLED_SHARE 0.03
/* A line with less than this share of the held bytes is not listed. */
#define HOLDER_SHARE_MIN 0.005
/* An unexplained part gets a remark from this share of the growth. */
#define REMARK_SHARE_MIN 0.05
#define CALLERS_SHOWN 2
#define LABEL_COLUMN 35
#define UNSEEN_ALLOCATORS                                                    \
    (MS_BLIND_FREE_THREADED | MS_BLIND_OTHER_MALLOC | MS_BLIND_UNREAD_HEAP | \
     MS_BLIND_SUBINTERPRETERS)

static struct ms_size_text size_text(double bytes)
{
    return ms_size_text((uint64_t)MS_MIN(fabs(bytes), 0x1p62));
}

char *ms_leak_estimate_text(void (*write)(FILE *, const struct ms_leak_estimate *),
                            const struct ms_leak_estimate *estimate)
{
    struct ms_text_stream stream;
    write(ms_text_stream_open(&stream), estimate);
    return ms_text_stream_close(&stream);
}

char *ms_bucket_text(unsigned bucket)
{
    if (bucket == MS_BUCKET_MAPPED)
        return ms_strdup("mappings, and blocks that malloc maps");
    if (bucket == MS_BUCKET_MAPPED - 1)
        return ms_format("malloc blocks over %s", ms_size_text(ms_bucket_limit(bucket - 1)).text);
    if (bucket < MS_BUCKET_FIRST_BIN)
        return ms_format("Python blocks of %" PRIu64 " bytes", ms_bucket_limit(bucket));
    return ms_format("malloc blocks of up to %s", ms_size_text(ms_bucket_limit(bucket)).text);
}

char *ms_view_caption(enum ms_view view, const struct ms_leak_estimate *estimate)
{
    return ms_format("Bytes %s%s", view == MS_VIEW_HELD ? "still held" : "allocated",
                     view == MS_VIEW_ALLOCATED && estimate->allocated_is_low
                         ? ", at the least: some calls came too fast to count"
                         : "");
}

char *ms_holder_range_text(const struct ms_holder *holder)
{
    return ms_format("%s to %s", size_text(holder->low).text, size_text(holder->high).text);
}

static double resident_change(const struct ms_leak_estimate *estimate)
{
    const struct ms_trend *resident = &estimate->trends[MS_LEVEL_RESIDENT];
    return (double)resident->last - (double)resident->first;
}

static bool resident_grew(const struct ms_leak_estimate *estimate)
{
    return estimate->in_use ? resident_change(estimate) >= estimate->in_use / 4
                            : estimate->trends[MS_LEVEL_RESIDENT].growth >= RESIDENT_GROWTH_MIN;
}

static const struct count {
    enum ms_level level;
    const char *name;
    double growth_min;
} counts[] = {
    {.level = MS_LEVEL_MAPPINGS, .name = "Mappings", .growth_min = 32},
    {.level = MS_LEVEL_THREADS, .name = "Threads", .growth_min = 4},
    {.level = MS_LEVEL_DESCRIPTORS, .name = "Open descriptors", .growth_min = 8},
};

static bool count_grew(const struct ms_leak_estimate *estimate, const struct count *count)
{
    return estimate->trends[count->level].growth >= count->growth_min;
}

static char *no_leak_headline(const struct ms_leak_estimate *estimate)
{
    const struct ms_trend *resident = &estimate->trends[MS_LEVEL_RESIDENT];
    bool others_grew = false;
    for (size_t i = 0; i < MS_COUNT(counts); i++)
        others_grew |= count_grew(estimate, &counts[i]);
    return ms_format(
        "%s in %s: resident size went from %s to %s, and memory in use did not grow%s.",
        others_grew ? "No memory was lost" : "No leak seen",
        ms_duration_text(estimate->duration).text, ms_size_text(resident->first).text,
        ms_size_text(resident->last).text,
        estimate->blind_spots & UNSEEN_ALLOCATORS ? " where it can be seen" : "");
}

char *ms_verdict_headline(const struct ms_leak_estimate *estimate)
{
    const struct ms_trend *resident = &estimate->trends[MS_LEVEL_RESIDENT];
    struct ms_duration_text duration = ms_duration_text(estimate->duration);
    double seconds = ms_seconds(estimate->duration);
    if (estimate->duration < 2 * estimate->young)
        return ms_strdup("Too soon to tell: growth is judged over a second or more.");
    if (resident_grew(estimate))
        return ms_format("Resident size grew by %s in %s, from %s to %s: %s/s.",
                         size_text(resident_change(estimate)).text, duration.text,
                         ms_size_text(resident->first).text, ms_size_text(resident->last).text,
                         size_text(resident_change(estimate) / seconds).text);
    if (!estimate->in_use)
        return no_leak_headline(estimate);
    return ms_format("Memory in use grew by %s in %s: %s/s. Resident size went only from %s to %s, "
                     "as that memory was free space before, or has not been touched.",
                     size_text(estimate->in_use).text, duration.text,
                     size_text(estimate->in_use / seconds).text, ms_size_text(resident->first).text,
                     ms_size_text(resident->last).text);
}

/* Writes an indented line under a holder. Frees @text, which must be escaped already. */
static void write_detail(FILE *out, const char *prefix, char *text)
{
    fprintf(out, "%*s  %s%s\n", LABEL_COLUMN, "", prefix, text);
    free(text);
}

static void write_path(FILE *out, const struct ms_profile *profile, const struct ms_holder *holder)
{
    const struct ms_stack_node *nodes = profile->stacks.nodes.items;
    const struct ms_frame *frames = profile->frames.items;
    uint32_t at = holder->stack;
    if (nodes[at].frame != holder->frame)
        write_detail(out, "in ", ms_short_label(&frames[nodes[at].frame], true));
    while (at != MS_EMPTY_STACK && nodes[at].frame != holder->frame)
        at = nodes[at].caller;
    for (size_t shown = 0; at != MS_EMPTY_STACK && shown < CALLERS_SHOWN;) {
        at = nodes[at].caller;
        const struct ms_frame *caller = at == MS_EMPTY_STACK ? NULL : &frames[nodes[at].frame];
        if (caller && caller->kind == frames[holder->frame].kind) {
            write_detail(out, "from ", ms_short_label(caller, true));
            shown++;
        }
    }
}

void ms_write_holders(FILE *out, const struct ms_profile *profile,
                      const struct ms_leak_estimate *estimate, size_t limit)
{
    size_t shown = 0;
    fprintf(out, "%10s  %-21s  LINE\n", "HELD", "LIKELY RANGE");
    ms_vec_each(holder, &estimate->holders) {
        if (shown == limit || holder->bytes < HOLDER_SHARE_MIN * (double)estimate->held.weight)
            break;
        const struct ms_frame *frame = &profile->frames.items[holder->frame];
        ms_autofree char *range = ms_holder_range_text(holder);
        ms_autofree char *label = ms_short_label(frame, true);
        ms_autofree char *blocks = ms_bucket_text(holder->bucket);
        fprintf(out, "%10s  %-21s  %s\n", size_text(holder->bytes).text, range, label);
        if (frame->source)
            write_detail(out, frame->source_changed ? "(changed) " : "",
                         ms_escape(frame->source, ""));
        write_path(out, profile, holder);
        write_detail(out, "",
                     ms_format("%.0f sample%s; most bytes are in %s", holder->samples,
                               ms_plural((uint64_t)holder->samples), blocks));
        shown++;
    }
    if (shown < estimate->holders.count)
        fprintf(out, "%*s... and %zu more\n", LABEL_COLUMN, "", estimate->holders.count - shown);
}

static void write_unexplained(FILE *out, const struct ms_leak_estimate *estimate)
{
    double growth =
        MS_MAX(resident_grew(estimate) ? resident_change(estimate) : 0, estimate->in_use);
    double rest = growth - (double)estimate->held.weight - estimate->in_other_threads;
    if (!growth)
        return;
    if (estimate->in_other_threads)
        fprintf(out, "Other threads hold %s.\n", size_text(estimate->in_other_threads).text);
    fprintf(out, "Unexplained: %s.", size_text(MS_MAX(rest, 0)).text);

    unsigned largest = 0;
    double unclaimed = 0;
    for (unsigned bucket = 0; bucket < MS_BUCKET_COUNT; bucket++) {
        unclaimed += estimate->unclaimed[bucket];
        largest = estimate->unclaimed[bucket] > estimate->unclaimed[largest] ? bucket : largest;
    }
    ms_autofree char *blocks = ms_bucket_text(largest);
    if (unclaimed >= REMARK_SHARE_MIN * growth)
        fprintf(out,
                " %s is in use, most in %s, but no line was seen to keep it; a longer recording "
                "may tell.",
                size_text(unclaimed).text, blocks);
    double young = growth * ms_seconds(estimate->young) / ms_seconds(estimate->duration);
    if (rest - unclaimed - young >= 2 * REMARK_SHARE_MIN * growth)
        fprintf(out,
                " %s may be %sfree space that allocators keep, older blocks being filled, pages "
                "of files, or blocks that came too suddenly to be counted.",
                size_text(rest - unclaimed - young).text,
                estimate->blind_spots & UNSEEN_ALLOCATORS ? "in an allocator that is not seen, "
                                                          : "");
    fprintf(out, " Blocks from the last %s are too young to judge.\n",
            ms_duration_text(estimate->young).text);
    double lately =
        estimate->in_use ? estimate->in_use_lately : estimate->trends[MS_LEVEL_RESIDENT].thirds[2];
    if (lately < LEVELLED_SHARE * growth)
        fputs("Nothing grew in the last third of the time, so this may be a start-up, or a cache "
              "that is full now.\n",
              out);
}

void ms_write_remarks(FILE *out, const struct ms_leak_estimate *estimate)
{
    if (estimate->duration < 2 * estimate->young)
        return;
    write_unexplained(out, estimate);
    for (const struct count *count = counts; count < counts + MS_COUNT(counts); count++) {
        const struct ms_trend *trend = &estimate->trends[count->level];
        const struct ms_trend *repeats = &estimate->trends[MS_LEVEL_REPEATS];
        if (!count_grew(estimate, count))
            continue;
        fprintf(out, "%s grew from %" PRIu64 " to %" PRIu64, count->name, trend->first,
                trend->last);
        if (count->level == MS_LEVEL_MAPPINGS && estimate->repeated_file &&
            repeats->growth >= trend->growth / 4) {
            fprintf(out, "; %" PRIu64 " are of ", repeats->last);
            ms_put_escaped(out, estimate->repeated_file, "");
        }
        fputs(".\n", out);
    }
}

void ms_write_verdict(FILE *out, const struct ms_profile *profile,
                      const struct ms_leak_estimate *estimate, size_t limit)
{
    ms_autofree char *headline = ms_verdict_headline(estimate);
    fprintf(out, "%s\n", headline);
    if (estimate->holders.count) {
        fprintf(out, "%s %s:\n\n",
                estimate->holders.count == 1 ? "This line holds" : "These lines hold",
                ms_size_text(estimate->held.weight).text);
        ms_write_holders(out, profile, estimate, limit);
        fputc('\n', out);
    }
    ms_write_remarks(out, estimate);
}

void ms_write_blind_spots(FILE *out, const struct ms_leak_estimate *estimate)
{
    static const struct {
        enum ms_blind_spot spot;
        const char *text;
    } spots[] = {
        {MS_BLIND_FREE_THREADED,
         "Python objects, which a free-threaded build keeps in mimalloc. Only what extensions get "
         "from malloc or mmap is traced"},
        {MS_BLIND_NO_POOLS,
         "Python's own allocator, which is not in use. Objects count as malloc's blocks, and a "
         "list, dict, tuple or float may be charged to the line that used its block before"},
        {MS_BLIND_UNREAD_HEAP, "malloc's heaps, which were inconsistent when they were read"},
        {MS_BLIND_NO_SIGNAL, "threads that block or handle both SIGURG and SIGWINCH"},
        {MS_BLIND_NO_BREAKPOINT,
         "threads whose hardware breakpoints are in use, as by a debugger or perf"},
        {MS_BLIND_FRAGILE_WAIT,
         "threads that wait with a timeout in unknown C code, which tracing could disturb"},
        {MS_BLIND_MANY_THREADS,
         "some work of some threads: more were active than can be traced at once"},
        {MS_BLIND_SUBINTERPRETERS,
         "small objects of subinterpreters that have their own allocator"},
        {MS_BLIND_BURSTS,
         "allocations during much of the time. Breakpoints slow this process even when they are "
         "not hit, so they were on only in bursts; record for longer, or raise --max-overhead"},
    };
    if (estimate->blind_spots & MS_BLIND_OTHER_MALLOC) {
        fputs("Not seen: blocks from the malloc of ", out);
        ms_put_escaped(out, estimate->other_malloc ?: "a C library other than glibc", "");
        fputs(", which include Python objects over 512 bytes. Their growth shows as unexplained.\n",
              out);
    }
    for (size_t i = 0; i < MS_COUNT(spots); i++) {
        if (estimate->blind_spots & spots[i].spot)
            fprintf(out, "Not seen: %s.\n", spots[i].text);
    }
}
