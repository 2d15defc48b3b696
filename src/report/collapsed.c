/* Writes collapsed stacks, as flamegraph.pl reads them. One of the writers in formats.h. */
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "memspy/base/buffer.h"
#include "memspy/report/flame.h"
#include "memspy/report/formats.h"

/* A deep stack of long names can take gigabytes, so only this many bytes of a line are joined. */
#define JOINED_SIZE_MAX ((size_t)1 << 20)

struct line {
    ms_buffer joined; /* each label with a semicolon after it */
    MS_VEC(const char *) rest;
};

static void push_label(struct line *line, const char *label)
{
    if (line->joined.count >= JOINED_SIZE_MAX) {
        ms_vec_push(&line->rest, label);
        return;
    }
    ms_buffer_add_text(&line->joined, label);
    ms_vec_push(&line->joined, ';');
}

static void pop_label(struct line *line, const char *label)
{
    if (line->rest.count)
        line->rest.count--;
    else
        line->joined.count -= strlen(label) + 1;
}

static void write_labels(FILE *out, const struct line *line)
{
    fwrite(line->joined.items, 1, line->joined.count - 1, out);
    ms_vec_each(label, &line->rest) {
        fputc(';', out);
        fputs(*label, out);
    }
}

/*
 * Returns @weight in whole samples, and carries the rest in *@sum. CPU time comes in fractions of a
 * period, and rounding each stack alone would add or lose much of it.
 */
static uint64_t take_count(double *sum, double weight, uint64_t period)
{
    double before = round(*sum);
    *sum += weight / (double)period;
    return (uint64_t)(round(*sum) - before);
}

struct sums {
    double now;
    double base;
};

/* Writes a stack and its count, after the baseline's if any: flamegraph.pl's form of a difference.
 */
static void write_stack(FILE *out, const struct ms_report *report, const struct line *line,
                        const struct ms_call *call, struct sums *sums)
{
    const struct ms_recording *recording = &report->profile->recording;
    uint64_t count = report->view == MS_VIEW_TIME
                         ? take_count(&sums->now, (double)call->weights.own, recording->period)
                         : call->weights.own;
    uint64_t base_count = report->baseline
                              ? take_count(&sums->base,
                                           (double)call->base.own *
                                               ms_baseline_scale(report->profile, report->baseline),
                                           recording->period)
                              : 0;
    if (!count && !base_count)
        return;
    write_labels(out, line);
    if (report->baseline)
        fprintf(out, " %" PRIu64, base_count);
    fprintf(out, " %" PRIu64 "\n", count);
}

void ms_write_collapsed(FILE *out, const struct ms_report *report)
{
    struct ms_flame flame = ms_flame_build(report, MS_BY_LINE);
    struct line line = {0};
    struct sums sums = {0};
    for (struct ms_call_walk walk = {0}; ms_call_walk_next(&flame.tree, &walk) && !ferror(out);) {
        const struct ms_call *call = &flame.tree.calls.items[walk.call];
        const char *label = flame.labels.items[flame.tree.stacks.nodes.items[walk.call].frame].text;
        if (walk.leaving) {
            pop_label(&line, label);
            continue;
        }
        push_label(&line, label);
        if (call->weights.own || call->base.own)
            write_stack(out, report, &line, call, &sums);
    }
    ms_vec_free(&line.joined);
    ms_vec_free(&line.rest);
    ms_flame_free(&flame);
}
