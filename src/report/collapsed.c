/* Writes collapsed stacks, as flamegraph.pl reads them. One of the writers in formats.h. */
#include <inttypes.h>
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

/* Writes a stack's count, after the baseline's if any: flamegraph.pl's format for a difference. */
static void write_counts(FILE *out, const struct ms_report *report, const struct ms_call *call)
{
    const struct ms_profile *profile = report->profile;
    if (report->baseline) {
        double rate = ms_change_of(profile, report->baseline, call->base.own, 0).before;
        fprintf(out, " %.0f",
                rate * (double)ms_observed_time(&profile->recording) /
                    (double)profile->recording.period);
    }
    fprintf(out, " %" PRIu64 "\n",
            report->view == MS_VIEW_TIME ? ms_sample_count(&profile->recording, call->weights.own)
                                         : call->weights.own);
}

void ms_write_collapsed(FILE *out, const struct ms_report *report)
{
    struct ms_flame flame = ms_flame_build(report, MS_BY_LINE);
    struct line line = {0};
    for (struct ms_call_walk walk = {0}; ms_call_walk_next(&flame.tree, &walk) && !ferror(out);) {
        const struct ms_call *call = &flame.tree.calls.items[walk.call];
        const char *label = flame.labels.items[flame.tree.stacks.nodes.items[walk.call].frame].text;
        if (walk.leaving) {
            pop_label(&line, label);
            continue;
        }
        push_label(&line, label);
        if (call->weights.own || call->base.own) {
            write_labels(out, &line);
            write_counts(out, report, call);
        }
    }
    ms_vec_free(&line.joined);
    ms_vec_free(&line.rest);
    ms_flame_free(&flame);
}
