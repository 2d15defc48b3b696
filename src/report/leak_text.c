/* Writes the answer of `memspy leak` as text. See leak.h. */
#include <math.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/report/label.h"
#include "memspy/report/leak.h"
#include "memspy/report/line_list.h"

#define DETAIL_COLUMN 17
#define ROWS_MAX 8
/* A rest of under this share of the growth gets no row. */
#define REST_SHARE_MIN 0.005

static double sum_of(const ms_causes *causes)
{
    double sum = 0;
    ms_vec_each(cause, causes)
        sum += cause->bytes;
    return sum;
}

static void write_growth(FILE *out, const struct ms_leak_answer *answer)
{
    const struct ms_account *account = &answer->evidence->estimate.account;
    double held = sum_of(&answer->causes);
    double seconds = MS_MAX(answer->seconds, 1e-3);
    double rate = (held > 2 * answer->grew ? held : answer->grew) / seconds;
    if (rate < 1 && answer->causes.count)
        fprintf(out, "Growing in %s", answer->causes.items[0].name);
    else
        fprintf(out, "Growing by %s/s", ms_amount_text(rate).text);
    /* Pages that are copied or swapped out, and a swing, leave the two sizes saying little. */
    if (fabs((double)answer->last_size - (double)answer->first_size - answer->grew) >
        MS_MAX(answer->grew / 2, 1 << 20))
        fprintf(out, ": by %s in %.0f s, and now at %s.", ms_amount_text(answer->grew).text,
                answer->seconds, ms_size_text(answer->last_size).text);
    else
        fprintf(out, ": %s to %s in %.0f s.", ms_size_text(answer->first_size).text,
                ms_size_text(answer->last_size).text, answer->seconds);
    if (account->limit.reached_at && rate >= 1)
        fprintf(out, " At this rate it reaches its limit of %s in %s.",
                ms_size_text(account->limit.bytes).text,
                ms_duration_text(
                    (uint64_t)MS_MIN((double)account->limit.room / rate * MS_SECOND, 0x1p62))
                    .text);
}

char *ms_leak_headline(const struct ms_leak_answer *answer)
{
    struct ms_text_stream stream;
    FILE *out = ms_text_stream_open(&stream);
    if (answer->verdict == MS_VERDICT_GROWING)
        write_growth(out, answer);
    else
        fprintf(out, "%s: %s to %s in %.0f s.",
                answer->verdict == MS_VERDICT_STEADY ? "Steady" : "Too soon to tell",
                ms_size_text(answer->first_size).text, ms_size_text(answer->last_size).text,
                answer->seconds);
    if (answer->verdict == MS_VERDICT_STEADY)
        fputs(" Nothing grew as a leak does.", out);
    if (answer->watch_for)
        fprintf(out, " Watch for longer, with -d %.0fs.", answer->watch_for);
    return ms_text_stream_close(&stream);
}

const char *ms_pattern_text(enum ms_growth_pattern pattern)
{
    static const char *const texts[] = {
        [MS_GROWTH_SMALL] = "grew little",
        [MS_GROWTH_STOPPED] = "stopped growing",
        [MS_GROWTH_BOUNDED] = "has a maximum length",
        [MS_GROWTH_IRREGULAR] = "did not grow throughout",
        [MS_GROWTH_SLOWING] = "grows ever more slowly",
        [MS_GROWTH_STEPWISE] = "grew only at times",
        [MS_GROWTH_THROUGHOUT] = "grew between the only two snapshots",
    };
    return texts[pattern];
}

char *ms_cause_text(const struct ms_cause *cause, int column)
{
    static const char *const verbs[] = {
        [MS_LINE_ADDS] = "added to by",         [MS_LINE_ALLOCATES] = "allocated by",
        [MS_LINE_TOUCHES] = "first touched by", [MS_LINE_COPIES] = "copied by",
        [MS_LINE_MATCHES] = "likely from",
    };
    struct ms_text_stream stream;
    FILE *out = ms_text_stream_open(&stream);
    for (const struct ms_cause_line *line = cause->lines; line < cause->lines + cause->line_count;
         line++) {
        ms_autofree char *label = ms_short_label(&line->profile->frames.items[line->frame], true);
        fprintf(out, "%*s%s %s%s\n", column, "", verbs[line->basis], label,
                line->is_inferred ? ", inferred" : "");
        ms_write_line_path(out, column, line->profile,
                           (struct ms_line_weight){.frame = line->frame, .stack = line->stack});
    }
    if (!cause->line_count)
        fprintf(out, "%*sits line is unknown\n", column, "");
    if (cause->advice)
        fprintf(out, "%*s%s\n", column, "", cause->advice);
    return ms_text_stream_close(&stream);
}

static void write_amount(FILE *out, double bytes, double whole)
{
    fprintf(out, "%10s %3.0f%%  ", ms_amount_text(bytes).text, whole > 0 ? 100 * bytes / whole : 0);
}

static void write_cause(FILE *out, const struct ms_cause *cause, double whole)
{
    write_amount(out, cause->bytes, whole);
    fprintf(out, "%s%s%s", cause->name, cause->detail ? "  " : "", cause->detail ?: "");
}

static void write_rows(FILE *out, const struct ms_leak_answer *answer)
{
    double listed = sum_of(&answer->causes) + sum_of(&answer->others);
    double whole = MS_MAX(answer->grew, listed);
    for (size_t i = 0; i < MS_MIN(answer->causes.count, ROWS_MAX); i++) {
        ms_autofree char *text = ms_cause_text(&answer->causes.items[i], DETAIL_COLUMN);
        write_cause(out, &answer->causes.items[i], whole);
        fprintf(out, "\n%s", text);
    }
    for (size_t i = 0; i < MS_MIN(answer->others.count, ROWS_MAX / 2); i++) {
        write_cause(out, &answer->others.items[i], whole);
        fprintf(out, ": it %s\n", ms_pattern_text(answer->others.items[i].growth.pattern));
    }
    size_t unlisted = answer->causes.count - MS_MIN(answer->causes.count, ROWS_MAX) +
                      answer->others.count - MS_MIN(answer->others.count, ROWS_MAX / 2);
    if (unlisted)
        fprintf(out, "%*sand %zu more, which --json has\n", DETAIL_COLUMN, "", unlisted);
    if (answer->grew - listed > REST_SHARE_MIN * whole) {
        write_amount(out, answer->grew - listed, whole);
        fputs("unexplained\n", out);
    } else if (answer->causes.count && listed - answer->grew > whole / 10) {
        fprintf(out, "\n%s of that took the place of memory that was free, or was given back.\n",
                ms_amount_text(listed - answer->grew).text);
    }
}

void ms_write_leak_text(FILE *out, const struct ms_leak_answer *answer)
{
    const struct ms_heap_snapshot *last = ms_series_last(&answer->evidence->series);
    ms_autofree char *headline = ms_leak_headline(answer);
    fprintf(out, "%s\n\n", headline);
    if (answer->causes.count || answer->others.count || answer->verdict == MS_VERDICT_GROWING) {
        write_rows(out, answer);
        fputc('\n', out);
    }
    fprintf(out, "Process %d, Python %s: %s\n", last->pid, last->python_version, last->command);
    ms_vec_each(note, &answer->notes)
        fprintf(out, "%s\n", *note);
}
