#include "memspy/report/outcome.h"

#include <signal.h>
#include <string.h>

#include "memspy/base/alloc.h"
#include "memspy/report/label.h"
#include "memspy/report/line_list.h"

/* Lines that raised so many bytes, and this share of the peak, are listed without being asked for.
 */
#define NOTABLE_RISE (UINT64_C(32) << 20)
#define NOTABLE_RISE_FOR_MEMORY (UINT64_C(4) << 20)
#define NOTABLE_SHARE 0.05

char *ms_peak_text(const struct ms_leak_estimate *estimate)
{
    const struct ms_recording *recording = &estimate->profile->recording;
    struct ms_peak_size peak = estimate->peak.size;
    if (!peak.bytes)
        return ms_strdup("No size was recorded, so the peak is unknown");
    return ms_format("Peak %s at %.1f s (%s)%s", ms_size_text(peak.bytes).text,
                     ms_seconds(peak.date - MS_MIN(peak.date, recording->start)),
                     ms_date_text(peak.date, "%T").text,
                     estimate->account.count > 1 ? ", of all processes together" : "");
}

bool ms_peak_is_notable(const struct ms_leak_estimate *estimate)
{
    const struct ms_peak *peak = &estimate->peak;
    uint64_t least = estimate->profile->recording.memory ? NOTABLE_RISE_FOR_MEMORY : NOTABLE_RISE;
    return peak->raised.weight >= least &&
           (double)peak->raised.weight >= NOTABLE_SHARE * (double)peak->size.bytes;
}

void ms_write_peak(FILE *out, const struct ms_leak_estimate *estimate, size_t limit)
{
    const struct ms_peak *peak = &estimate->peak;
    ms_autofree char *text = ms_peak_text(estimate);
    if (!limit || !peak->lines.count) {
        fprintf(out, "%s.%s\n", text,
                limit && peak->size.bytes ? " No line was seen to raise memory to it." : "");
        return;
    }
    fprintf(out, "%s. %s raised memory by %s%s:\n\n", text,
            peak->lines.count == 1 ? "This line" : "These lines", peak->is_coarse ? "about " : "",
            ms_size_text(peak->raised.weight).text);
    ms_write_lines(out, estimate->profile, &peak->lines, "RAISED", limit);
    fprintf(out, "\nThe other %s was there before, or its line was not seen.%s\n",
            ms_size_text(peak->size.bytes - MS_MIN(peak->size.bytes, peak->raised.weight)).text,
            peak->is_coarse && !estimate->profile->recording.memory
                ? " These sizes are coarse; --memory samples page faults."
                : "");
}

char *ms_end_signal_name(const struct ms_end *end)
{
    const char *name = sigabbrev_np(end->facts.code);
    if (end->facts.cause != MS_END_SIGNAL)
        return NULL;
    return name ? ms_format("SIG%s", name) : ms_format("signal %d", end->facts.code);
}

static char *cause_text(const struct ms_end *end)
{
    ms_autofree char *signal = ms_end_signal_name(end);
    if (signal)
        return ms_format("was killed by %s%s", end->facts.by_oom_killer ? "the OOM killer's " : "",
                         signal);
    if (end->facts.cause == MS_END_EXIT)
        return ms_format("exited with status %d", end->facts.code);
    return ms_strdup(end->facts.by_oom_killer
                         ? "ended, just as the OOM killer struck in its cgroup,"
                         : "ended, for an unknown cause,");
}

char *ms_end_text(const struct ms_profile *profile, const struct ms_end *end)
{
    pid_t pid = profile->processes.items[end->process].pid;
    ms_autofree char *cause = cause_text(end);
    ms_autofree char *label =
        end->stack == MS_EMPTY_STACK || end->facts.cause == MS_END_EXIT
            ? NULL
            : ms_short_label(&profile->frames.items[ms_line_to_blame(profile, end->stack)], true);
    return ms_format("%s %d %s at %s%s%s%s%s.",
                     pid == ms_target_pid(profile) ? "Process" : "Worker", pid, cause,
                     ms_date_text(end->date, "%T").text, end->facts.resident ? ", at " : "",
                     end->facts.resident ? ms_size_text(end->facts.resident).text : "",
                     label ? ", in " : "", label ?: "");
}

/* Ends are listed in this order, since a limit may leave some out. */
static unsigned rank_of(const struct ms_end *end)
{
    return end->facts.by_oom_killer            ? 0
           : end->facts.cause == MS_END_SIGNAL ? 1
           : ms_end_is_unclean(end)            ? 2
                                               : 3;
}

void ms_write_ends(FILE *out, const struct ms_profile *profile, size_t limit)
{
    size_t shown = 0;
    size_t unclean = 0;
    for (unsigned rank = 0; rank <= 3; rank++) {
        ms_vec_each(end, &profile->timeline.ends) {
            if (rank_of(end) != rank)
                continue;
            unclean += shown == limit && ms_end_is_unclean(end);
            if (shown == limit)
                continue;
            ms_autofree char *text = ms_end_text(profile, end);
            fprintf(out, "%s\n", text);
            shown++;
        }
    }
    size_t rest = profile->timeline.ends.count - shown;
    if (rest)
        fprintf(out, "%zu more ended, %zu of them with status 0; -f json lists them all.\n", rest,
                rest - unclean);
}

/* A leak's peak is its end, and the lines that first touched its pages may only churn. */
static bool is_told_by_verdict(const struct ms_leak_estimate *estimate)
{
    const struct ms_growth *growth = &estimate->account.growth;
    return estimate->verdict == MS_VERDICT_GROWING && !estimate->profile->timeline.ends.count &&
           (double)estimate->peak.size.bytes <= (double)growth->first + growth->bytes * 1.25;
}

void ms_write_outcome(FILE *out, const struct ms_report *report, size_t limit)
{
    const struct ms_leak_estimate *estimate = report->estimate;
    bool has_memory = report->profile->recording.memory;
    bool has_lines =
        report->view == MS_VIEW_PEAK ||
        (ms_peak_is_notable(estimate) && !(has_memory && is_told_by_verdict(estimate)));
    /* Beside a report of time, the peak is a side issue. */
    size_t lines = report->view == MS_VIEW_TIME ? limit - limit * 2 / 5 : limit;
    if (has_lines || (has_memory && estimate->peak.size.bytes))
        ms_write_peak(out, estimate, has_lines ? lines : 0);
    ms_write_ends(out, report->profile, 2 * limit);
}
