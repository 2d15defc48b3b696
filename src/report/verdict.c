#include "memspy/report/verdict.h"

#include <inttypes.h>
#include <math.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/report/line_list.h"
#include "memspy/report/parts.h"

/* The most processes that a short report lists, for each line that it may list. */
#define PROCESSES_PER_LINE 3

const char *ms_verdict_name(enum ms_verdict verdict)
{
    static const char *const names[] = {[MS_VERDICT_UNKNOWN] = "unknown",
                                        [MS_VERDICT_STEADY] = "steady",
                                        [MS_VERDICT_GROWING] = "growing"};
    return names[verdict];
}

double ms_verdict_growth(const struct ms_leak_estimate *estimate)
{
    const struct ms_account *account = &estimate->account;
    return account->growth.bytes + estimate->divided - account->of_present;
}

char *ms_leak_estimate_text(void (*write)(FILE *, const struct ms_leak_estimate *),
                            const struct ms_leak_estimate *estimate)
{
    struct ms_text_stream stream;
    write(ms_text_stream_open(&stream), estimate);
    return ms_text_stream_close(&stream);
}

char *ms_view_caption(enum ms_view view, const struct ms_leak_estimate *estimate)
{
    if (view == MS_VIEW_PEAK)
        return ms_strdup("Bytes that were raised, and resident at the peak");
    return ms_format("Bytes %s%s", view == MS_VIEW_HELD ? "still held" : "allocated",
                     view == MS_VIEW_ALLOCATED && estimate->allocated_is_low
                         ? ", at the least: some calls came too fast to count"
                         : "");
}

static const struct count {
    enum ms_level level;
    const char *name;
    double growth_min;
} counts[] = {
    {.level = MS_LEVEL_MAPPINGS, .name = "Mappings", .growth_min = MS_MAPPINGS_GROWTH_MIN},
    {.level = MS_LEVEL_THREADS, .name = "Threads", .growth_min = MS_THREADS_GROWTH_MIN},
    {.level = MS_LEVEL_DESCRIPTORS,
     .name = "Open descriptors",
     .growth_min = MS_DESCRIPTORS_GROWTH_MIN},
};

static bool count_grew(const struct ms_leak_estimate *estimate, const struct count *count)
{
    return estimate->trends[count->level].growth >= count->growth_min;
}

static size_t count_growers(const struct ms_account *all, double *most)
{
    size_t count = 0;
    ms_vec_each(account, &all->processes) {
        count += account->growth.bytes > 0;
        *most = MS_MAX(*most, account->growth.bytes);
    }
    return count;
}

static char *flat_headline(const struct ms_leak_estimate *estimate)
{
    const struct ms_account *account = &estimate->account;
    const struct ms_stats *stats = &estimate->profile->recording.stats;
    struct ms_duration_text duration = ms_duration_text(account->duration);
    struct ms_size_text first = ms_size_text(account->growth.first);
    struct ms_size_text last = ms_size_text(account->growth.last);
    double most = 0;
    size_t growers = count_growers(account, &most);
    if (stats->has_python_children)
        return ms_format("Process %d did not grow in %s, but it has a Python child, which was not "
                         "recorded. Add -s.",
                         ms_target_pid(estimate->profile), duration.text);
    if (stats->unread_processes)
        return ms_format(
            "The processes that could be read did not grow in %s. Of the others nothing "
            "is known.",
            duration.text);
    if (growers)
        return ms_format("Together, the processes did not grow in %s: they went from %s to %s. But "
                         "%zu of them grew, by up to %s, while processes started and ended.",
                         duration.text, first.text, last.text, growers, ms_amount_text(most).text);
    bool others_grew = false;
    for (size_t i = 0; i < MS_COUNT(counts); i++)
        others_grew |= count_grew(estimate, &counts[i]);
    const char *lead = others_grew ? "No memory was lost" : "No leak seen";
    if (account->count > 1)
        return ms_format(
            "%s in %s: none of the %zu processes grew. Together they went from %s to %s.", lead,
            duration.text, account->count, first.text, last.text);
    return ms_format("%s in %s: resident size went from %s to %s, with no lasting growth.", lead,
                     duration.text, first.text, last.text);
}

char *ms_verdict_headline(const struct ms_leak_estimate *estimate)
{
    const struct ms_account *account = &estimate->account;
    const struct ms_growth *growth = &account->growth;
    struct ms_duration_text duration = ms_duration_text(account->duration);
    struct ms_size_text first = ms_size_text(growth->first);
    struct ms_size_text last = ms_size_text(growth->last);
    if (account->duration < 2 * estimate->young || !account->count)
        return ms_strdup("Too soon to tell: growth is judged over a second or more.");
    if (estimate->course == MS_COURSE_FLAT)
        return flat_headline(estimate);
    if (!estimate->is_hidden && growth->course == MS_COURSE_FLAT && estimate->lasting_in_use.bytes)
        return ms_format("Memory in use grew by %s in %s, in the processes that ran throughout. "
                         "Others started and ended, and together they went from %s to %s.",
                         ms_amount_text(estimate->lasting_in_use.bytes).text, duration.text,
                         first.text, last.text);
    double bytes = estimate->is_hidden ? estimate->in_use.bytes : growth->bytes;
    struct ms_size_text amount = ms_amount_text(bytes);
    struct ms_size_text rate = ms_amount_text(bytes / ms_seconds(account->duration));
    if (estimate->is_hidden)
        return ms_format("Memory in use grew by %s in %s: %s/s. Resident size went only from %s to "
                         "%s, as that memory was free space before, or has not been touched.",
                         amount.text, duration.text, rate.text, first.text, last.text);
    ms_autofree char *pace =
        estimate->course == MS_COURSE_GROWING ? ms_format(": %s/s", rate.text) : ms_strdup("");
    if (account->count > 1)
        return ms_format("Together, the %zu processes grew by %s in %s%s. Their size is %s, with "
                         "shared pages counted once.",
                         account->count, amount.text, duration.text, pace, last.text);
    if (fabs((double)growth->last - (double)growth->first - bytes) < bytes / 10)
        return ms_format("Resident size grew by %s in %s, from %s to %s%s.", amount.text,
                         duration.text, first.text, last.text, pace);
    return ms_format("Memory grew by %s in %s%s. Resident size went from %s to %s, but %s.",
                     amount.text, duration.text, pace, first.text, last.text,
                     growth->swings ? "it swings, so its low points are compared"
                                    : "swap and copies of shared pages do not show in it");
}

static void write_course(FILE *out, const struct ms_leak_estimate *estimate)
{
    struct ms_limit limit = estimate->account.limit;
    uint64_t end = estimate->profile->recording.end;
    if (estimate->course == MS_COURSE_LEVELLED)
        fputs("Nothing grew in the last third of the time, so this may be a start-up, or a cache "
              "that is full now. A longer recording can tell.\n",
              out);
    if (estimate->course == MS_COURSE_SETTLED)
        fputs("It has been steady since the first third of the time, as after a start-up.\n", out);
    if (!limit.bytes)
        return;
    fprintf(out, "The cgroup's limit is %s", ms_size_text(limit.bytes).text);
    if (estimate->verdict == MS_VERDICT_GROWING && limit.reached_at)
        fprintf(out, ", with %s left. At this rate it is reached in %s, at %s",
                ms_size_text(limit.room).text,
                ms_duration_text(limit.reached_at - MS_MIN(limit.reached_at, end)).text,
                ms_date_text(limit.reached_at, MS_DATE_FORMAT).text);
    fputs(".\n", out);
}

static void write_counts(FILE *out, const struct ms_leak_estimate *estimate)
{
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

static void write_remarks(FILE *out, const struct ms_leak_estimate *estimate, size_t limit)
{
    if (estimate->account.duration < 2 * estimate->young)
        return;
    ms_write_parts(out, estimate, limit);
    write_course(out, estimate);
    write_counts(out, estimate);
}

void ms_write_remarks(FILE *out, const struct ms_leak_estimate *estimate)
{
    write_remarks(out, estimate, 0);
}

void ms_write_verdict(FILE *out, const struct ms_leak_estimate *estimate, size_t limit)
{
    ms_autofree char *headline = ms_verdict_headline(estimate);
    fprintf(out, "%s\n", headline);
    write_remarks(out, estimate, limit);
    ms_write_processes(out, estimate, MS_MAX(limit, limit * PROCESSES_PER_LINE));
}

void ms_write_blind_spots(FILE *out, const struct ms_leak_estimate *estimate)
{
    static const struct {
        enum ms_blind_spot spot;
        const char *text;
    } spots[] = {
        {MS_BLIND_NO_FAULTS,
         "single allocations and page faults, since perf events are barred. Lines come from /proc "
         "alone, so only large or fast growth has one, and its size is coarse. `memspy doctor` "
         "names the remedy"},
        {MS_BLIND_NO_BREAKPOINTS, "single allocations, for want of hardware breakpoints. Lines are "
                                  "known at best by the pages "
                                  "that they touch first. `memspy doctor PID` names the remedy"},
        {MS_BLIND_FREE_THREADED, "Python objects, which a free-threaded build keeps in mimalloc. "
                                 "Their lines are known only "
                                 "by the pages that they touch first"},
        {MS_BLIND_NO_POOLS,
         "Python's own allocator, which is not in use. Objects count as malloc's blocks, and a "
         "list, dict, tuple or float may be charged to the line that used its block before"},
        {MS_BLIND_UNREAD_HEAP, "malloc's heaps, which could not be found or read"},
        {MS_BLIND_NO_SIGNAL, "threads that block or handle both SIGURG and SIGWINCH"},
        {MS_BLIND_BUSY_BREAKPOINTS,
         "threads whose hardware breakpoints are in use, as by a debugger or perf"},
        {MS_BLIND_FRAGILE_WAIT,
         "threads that wait in unknown C code, or the main thread beside "
         "them or under frequent ignored signals, as tracing could disturb a wait"},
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
        ms_put_escaped(out, estimate->other_malloc ?: "an unknown C library", "");
        fputs(", which include Python objects over 512 bytes. Their lines are known only by the "
              "pages that they touch first.\n",
              out);
    }
    for (size_t i = 0; i < MS_COUNT(spots); i++) {
        if (estimate->blind_spots & spots[i].spot)
            fprintf(out, "Not seen: %s.\n", spots[i].text);
    }
}
