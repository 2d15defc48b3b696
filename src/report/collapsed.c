#include <inttypes.h>
#include <string.h>

#include "memspy/base/buffer.h"
#include "memspy/report/flame.h"

/* Two columns are what flamegraph.pl draws a difference from. */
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
    ms_buffer line = {0};
    for (struct ms_call_walk walk = {0}; ms_call_walk_next(&flame.tree, &walk) && !ferror(out);) {
        const struct ms_call *call = &flame.tree.calls.items[walk.call];
        const char *label = flame.labels.items[flame.tree.stacks.nodes.items[walk.call].frame].text;
        if (walk.leaving) {
            line.count -= strlen(label) + 1;
            continue;
        }
        ms_buffer_add_text(&line, label);
        ms_vec_push(&line, ';');
        if (call->weights.own || call->base.own) {
            fwrite(line.items, 1, line.count - 1, out);
            write_counts(out, report, call);
        }
    }
    ms_vec_free(&line);
    ms_flame_free(&flame);
}
