#include "memspy/report/summary.h"

#include <inttypes.h>

#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/report/table.h"

/* Time that has no stack is mentioned from this percentage of all. */
#define UNSAMPLED_PERCENT_MIN 5

static void write_losses(FILE *out, const struct ms_stats *stats, const char *problem)
{
    static const char *const reasons[MS_DROP_REASON_COUNT] = {
        [MS_DROP_TORN] = "the stack was changing on every attempt",
        [MS_DROP_NO_STOP] = "the thread did not stop in time",
        [MS_DROP_REFUSED] = "the thread could not be traced",
        [MS_DROP_BACKLOG] = "naming or output fell behind",
    };
    uint64_t dropped = ms_dropped_samples(stats);
    fprintf(out, "Dropped %" PRIu64 " sample%s", dropped, ms_plural(dropped));
    for (size_t i = 0; i < MS_DROP_REASON_COUNT; i++) {
        if (stats->dropped[i])
            fprintf(out, "; %" PRIu64 " because %s", stats->dropped[i], reasons[i]);
    }
    fputc('.', out);
    if (stats->retaken)
        fprintf(out, " Sampled again after %" PRIu64 " torn read%s.", stats->retaken,
                ms_plural(stats->retaken));
    if (stats->missed_ticks)
        fprintf(out, " Missed %" PRIu64 " tick%s because memspy could not keep up%s.",
                stats->missed_ticks, ms_plural(stats->missed_ticks),
                stats->merged_ticks == stats->missed_ticks ? "; later samples stand for that time"
                                                           : "");
    fputc('\n', out);
    if (problem && dropped > stats->dropped[MS_DROP_BACKLOG]) {
        fputs("The last one dropped: ", out);
        ms_put_escaped(out, problem, "");
        fputs(".\n", out);
    }
}

static void write_pause(FILE *out, const struct ms_stats *stats)
{
    if (!stats->stops) {
        fputs("The target was never paused.\n", out);
        return;
    }
    fprintf(out,
            "The target was paused for %s (%.2f%% of a running thread's time): %s a stop, %s at "
            "most, in %" PRIu64 " stop%s.\n",
            ms_duration_text(stats->paused).text, ms_overhead_percent(stats),
            ms_duration_text(stats->paused / stats->stops).text,
            ms_duration_text(stats->longest_pause).text, stats->stops, ms_plural(stats->stops));
}

const char *ms_explain_empty(const struct ms_recording *recording)
{
    const struct ms_stats *stats = &recording->stats;
    if (!stats->ticks)
        return "Python was not running for long enough to be sampled.";
    if (ms_dropped_samples(stats))
        return "the samples were dropped.";
    if (stats->outside_python)
        return "no thread was in a Python function. Use --native to see what ran instead.";
    if (recording->mode == MS_MODE_GIL && stats->active_ticks)
        return "no thread held the GIL. Use --mode cpu or --mode wall to see what they did.";
    if (stats->has_python_children)
        return "the target was asleep, while its children may have done the work.";
    if (stats->unread_processes)
        return "the processes that could be read were asleep. Use --mode wall to see where they "
               "wait.";
    return "the target was asleep. Use --mode wall to see where it waits.";
}

void ms_write_quality(FILE *out, const struct ms_profile *profile)
{
    const struct ms_recording *recording = &profile->recording;
    const struct ms_stats *stats = &recording->stats;
    fprintf(out, "Took %" PRIu64 " sample%s in %s, at a rate of %.1f Hz (%g Hz asked).\n",
            stats->samples, ms_plural(stats->samples), ms_duration_text(stats->time).text,
            ms_rate_reached(stats), (double)MS_SECOND / (double)recording->period);
    write_losses(out, stats, recording->problem);
    write_pause(out, stats);
    if (recording->memory)
        fprintf(out,
                "Sampled %" PRIu64 " allocation%s and %" PRIu64
                " page fault%s. In all, the target was slowed by about %.1f%%.\n",
                stats->allocations, ms_plural(stats->allocations), stats->page_faults,
                ms_plural(stats->page_faults), ms_slowdown_percent(stats));
}

static void write_unsampled_time(FILE *out, const struct ms_recording *recording)
{
    const struct ms_stats *stats = &recording->stats;
    uint64_t missed = stats->ticks ? stats->time - ms_observed_time(recording) : 0;
    bool was_held_up = missed && ms_percent(missed, stats->time) >= UNSAMPLED_PERCENT_MIN;
    if (was_held_up)
        fprintf(out, "memspy was held up, and has no samples for %s of the %s.\n",
                ms_duration_text(missed).text, ms_duration_text(stats->time).text);
    if (recording->mode == MS_MODE_CPU && stats->unsampled_cpu >= 2 * recording->period &&
        ms_percent(stats->unsampled_cpu, stats->cpu_time) >= UNSAMPLED_PERCENT_MIN)
        fprintf(out, "Left out %s of CPU time%s.\n", ms_duration_text(stats->unsampled_cpu).text,
                was_held_up ? ", which no sample saw"
                            : ": its threads ran too briefly to be sampled. A higher --rate "
                              "catches more of them");
}

void ms_write_caveats(FILE *out, const struct ms_profile *profile)
{
    const struct ms_recording *recording = &profile->recording;
    const struct ms_stats *stats = &recording->stats;
    uint64_t gaps = ms_timeline_gaps(&profile->timeline);
    if (recording->cut)
        fprintf(out,
                "The capture was cut short at %s: memspy was killed, ran out of disk, or is still "
                "recording. All before that is whole.\n",
                ms_date_text(recording->end, MS_DATE_FORMAT).text);
    if (gaps)
        fprintf(out,
                "The recording has gaps: for %s in all, memspy had detached from the target.\n",
                ms_duration_text(gaps).text);
    if (ms_mean_period(recording) > recording->period)
        fprintf(out,
                "To stay within --max-overhead the rate was lowered, to %.1f Hz on average. "
                "Shares and times hold; counts are scaled to the rate that was asked.\n",
                (double)MS_SECOND / (double)ms_mean_period(recording));
    if (stats->approximate * 100 >= stats->samples && stats->approximate)
        fprintf(out,
                "%" PRIu64 " of the samples are approximate: a stop could have broken a system "
                "call, so the thread was read while it ran.\n",
                stats->approximate);
    write_unsampled_time(out, recording);
    if (stats->lost_memory_events)
        fprintf(out,
                "Lost %" PRIu64 " event%s of --memory because naming or output fell behind, so its "
                "estimates rest on fewer samples.\n",
                stats->lost_memory_events, ms_plural(stats->lost_memory_events));
    if (stats->unread_processes) {
        fprintf(out, "Left out %" PRIu64 " process%s that could not be read; the last was ",
                stats->unread_processes, stats->unread_processes == 1 ? "" : "es");
        ms_put_escaped(out, recording->refusal ?: "unknown", "");
        fputs(".\n", out);
    }
    if (stats->has_python_children && profile->processes.count)
        fprintf(out,
                "Process %d has a Python child, which was not recorded; -s includes children.\n",
                ms_target_pid(profile));
    if (stats->without_gil && recording->mode == MS_MODE_GIL)
        fputs(
            "This Python runs without a GIL, so every thread that could run Python was counted.\n",
            out);
    if (recording->overflowed)
        fputs("The profile reached its size limit: after that, new stacks were cut short at "
              "[truncated], and threads may not be kept apart.\n",
              out);
    if (!stats->samples && !recording->memory)
        fprintf(out, "The profile is empty: %s\n", ms_explain_empty(recording));
    else if (stats->samples && stats->outside_python * 20 > stats->samples)
        fprintf(out, "Left out %" PRIu64 " sample%s with no Python frame; --native shows those.\n",
                stats->outside_python, ms_plural(stats->outside_python));
}
