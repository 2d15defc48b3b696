#include "memspy/report/time_findings.h"

#include <inttypes.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/report/label.h"
#include "memspy/report/line_list.h"
#include "memspy/report/table.h"

/* Garbage collection and imports are mentioned from these percentages of the time. */
#define GC_PERCENT_MIN 10
#define IMPORTS_PERCENT_MIN 2
/*
 * A wait for a CPU is mentioned from these percentages of the CPU time and of the recording. Any
 * service waits a little after each wake-up.
 */
#define CPU_WAIT_PERCENT_MIN 25
#define CPU_WAIT_RECORDING_PERCENT_MIN 20
/* A package or a line with less than this percentage is not listed. */
#define LISTED_PERCENT_MIN 0.5
/* Where the labels start in the table of the user's lines. */
#define LINE_COLUMN 18

static char *length_text(uint64_t length)
{
    return length < MS_SECOND ? ms_format("%" PRIu64 " ms", length / MS_MILLISECOND)
                              : ms_strdup(ms_duration_text(length).text);
}

static char *pause_text(const struct ms_profile *profile, const struct ms_placed_pause *placed)
{
    const struct ms_pause *pause = placed->pause;
    const char *bound = placed->is_partial ? "at least " : "";
    ms_autofree char *length = length_text(pause->length);
    ms_autofree char *line = ms_short_label(&profile->frames.items[placed->frame], true);
    if (pause->kind == MS_PAUSE_LOOP)
        return ms_format("The event loop was blocked for %s%s in %s", bound, length, line);
    if (pause->kind == MS_PAUSE_GIL)
        return ms_format("A call kept the GIL from other threads for %s%s in %s", bound, length,
                         line);
    ms_autofree char *generation =
        pause->generation < 0 ? NULL : ms_format(" of generation %d", pause->generation);
    return ms_format("A garbage collection%s took %s%s, set off in %s", generation ?: "", bound,
                     length, line);
}

char *ms_pause_group_text(const struct ms_profile *profile, const struct ms_pause_group *group)
{
    const struct ms_pause *pause = group->longest.pause;
    uint32_t process = profile->threads.items[pause->thread].process;
    ms_autofree char *what = pause_text(profile, &group->longest);
    ms_autofree char *whose =
        profile->processes.count > 1
            ? ms_format(", in process %d", profile->processes.items[process].pid)
            : NULL;
    ms_autofree char *all = length_text(group->length);
    ms_autofree char *others =
        group->count > 1 ? ms_format(" It is the longest of %zu, which took %s.", group->count, all)
                         : NULL;
    return ms_format("%s, at %.2f s (%s)%s.%s", what,
                     ms_seconds(pause->start - MS_MIN(pause->start, profile->recording.start)),
                     ms_date_text(pause->start, "%T").text, whose ?: "", others ?: "");
}

char *ms_time_warnings(const struct ms_profile *profile, const struct ms_time_shares *shares)
{
    const struct ms_stats *stats = &profile->recording.stats;
    struct ms_text_stream stream;
    FILE *out = ms_text_stream_open(&stream);
    double gc_percent = ms_percent(shares->in_gc, profile->tallies.weight);
    if (gc_percent >= GC_PERCENT_MIN)
        fprintf(out, "Garbage collection took %s, %.0f%% of the time.\n",
                ms_duration_text(shares->in_gc).text, gc_percent);
    if (ms_percent(stats->cpu_wait, stats->cpu_time) >= CPU_WAIT_PERCENT_MIN &&
        ms_percent(stats->cpu_wait, stats->time) >= CPU_WAIT_RECORDING_PERCENT_MIN)
        fprintf(out, "Threads waited %s for a CPU, beside %s on one.\n",
                ms_duration_text(stats->cpu_wait).text, ms_duration_text(stats->cpu_time).text);
    if (stats->throttled_periods)
        fprintf(out,
                "The process was throttled: its cgroup reached the limit of %g CPU%s in %" PRIu64
                " of %" PRIu64 " periods.\n",
                (double)stats->cpu_limit / 1000, stats->cpu_limit > 1000 ? "s" : "",
                stats->throttled_periods, stats->quota_periods);
    return ms_text_stream_close(&stream);
}

static void write_packages(FILE *out, const ms_package_times *packages, uint64_t whole,
                           size_t limit, bool as_shares)
{
    for (size_t i = 0; i < MS_MIN(packages->count, limit); i++) {
        const struct ms_package_time *package = &packages->items[i];
        double percent = ms_percent(package->weights.total, whole);
        if (i && percent < LISTED_PERCENT_MIN)
            break;
        fputs(i ? ", " : " ", out);
        ms_put_escaped(out, package->name, "");
        ms_autofree char *amount =
            as_shares ? ms_format("%.0f%%", percent) : length_text(package->weights.total);
        fprintf(out, " %s", amount);
    }
    fputs(".\n", out);
}

char *ms_packages_text(const struct ms_profile *profile, const struct ms_time_shares *shares,
                       size_t limit)
{
    uint64_t whole = profile->tallies.weight;
    struct ms_text_stream stream;
    FILE *out = ms_text_stream_open(&stream);
    if (shares->packages.count > 1) {
        fputs("By package:", out);
        write_packages(out, &shares->packages, whole, limit, true);
    }
    if (shares->imports.count && ms_percent(shares->in_imports, whole) >= IMPORTS_PERCENT_MIN) {
        ms_autofree char *length = length_text(shares->in_imports);
        fprintf(out, "Imports took %s. The slowest, with what they import:", length);
        write_packages(out, &shares->imports, whole, limit, false);
    }
    return ms_text_stream_close(&stream);
}

/* Each pause takes several lines, so fewer of them are shown than of anything else. */
static void write_pauses(FILE *out, const struct ms_profile *profile, size_t limit)
{
    struct ms_pauses pauses = ms_pauses_find(profile);
    size_t shown = MS_MIN(pauses.groups.count, limit - limit * 2 / 5);
    size_t rest = pauses.each.count;
    for (size_t i = 0; i < shown; i++) {
        const struct ms_pause_group *group = &pauses.groups.items[i];
        ms_autofree char *text = ms_pause_group_text(profile, group);
        fprintf(out, "%s%s\n", i ? "" : "\n", text);
        if (group->longest.pause->kind != MS_PAUSE_GC)
            ms_write_line_path(out, 2, profile,
                               (struct ms_line_weight){.frame = group->longest.frame,
                                                       .stack = group->longest.stack});
        rest -= group->count;
    }
    if (rest)
        fprintf(out, "... and %zu more pause%s, none of them longer.\n", rest, ms_plural(rest));
    ms_pauses_free(&pauses);
}

static void write_own_lines(FILE *out, const struct ms_profile *profile, const ms_lines *lines,
                            size_t limit)
{
    for (size_t i = 0; i < MS_MIN(lines->count, limit); i++) {
        const struct ms_frame *frame = &profile->frames.items[lines->items[i].frame];
        double percent = ms_percent(lines->items[i].weight, profile->tallies.weight);
        if (percent < LISTED_PERCENT_MIN)
            break;
        if (!i)
            fputs("\n SHARE      TIME  YOUR LINE, WITH THE LIBRARIES THAT IT CALLS\n", out);
        ms_autofree char *label = ms_short_label(frame, true);
        fprintf(out, "%5.1f%% %8.2fs  %s\n", percent, ms_seconds(lines->items[i].weight), label);
        ms_write_source(out, LINE_COLUMN, frame);
    }
}

/* Writes @text after an empty line, unless it is empty, and frees it. */
static void write_paragraph(FILE *out, char *text)
{
    if (*text)
        fprintf(out, "\n%s", text);
    free(text);
}

void ms_write_time_findings(FILE *out, const struct ms_profile *profile, size_t limit)
{
    struct ms_time_shares shares = ms_time_shares_find(profile);
    write_pauses(out, profile, limit);
    write_paragraph(out, ms_time_warnings(profile, &shares));
    write_own_lines(out, profile, &shares.own_lines, limit);
    write_paragraph(out, ms_packages_text(profile, &shares, limit));
    ms_time_shares_free(&shares);
}
