/*
 * Writes a flame graph as SVG; one of the writers in formats.h. The picture is complete without its
 * script, which only adds zoom and search.
 */
#include <math.h>

#include "memspy/base/alloc.h"
#include "memspy/base/clock.h"
#include "memspy/base/text.h"
#include "memspy/report/diff_text.h"
#include "memspy/report/flame.h"
#include "memspy/report/formats.h"
#include "memspy/report/markup.h"
#include "memspy/report/outcome.h"
#include "memspy/report/table.h"
#include "memspy/report/verdict.h"

/* In pixels. */
#define WIDTH 1200
#define MARGIN 10
#define TOP 76
#define ROW_HEIGHT 18
#define NARROW 20 /* a narrower box shows no label */
#define NARROWEST 0.1
#define LEGEND_STEP 130
/* A change of this share of the whole gets the strongest colour. */
#define LARGE_CHANGE 0.25

struct box {
    uint32_t call;
    uint32_t depth;
    double x;
};

struct picture {
    FILE *out;
    const struct ms_report *report;
    struct ms_flame flame;
    double scale;
    MS_VEC(struct box) boxes;
    uint32_t rows;
};

static void lay_out(struct picture *picture)
{
    const struct ms_call_tree *tree = &picture->flame.tree;
    MS_VEC(double) next_x = {0}; /* by depth */
    ms_vec_push(&next_x, MARGIN);
    for (struct ms_call_walk walk = {0}; ms_call_walk_next(tree, &walk);) {
        if (walk.leaving) {
            next_x.count--;
            continue;
        }
        double x = *ms_vec_last(&next_x);
        double width = (double)tree->calls.items[walk.call].weights.total * picture->scale;
        *ms_vec_last(&next_x) += width;
        if (width < NARROWEST) {
            walk.leaving = true;
            continue;
        }
        ms_vec_push(&picture->boxes, (struct box){walk.call, (uint32_t)next_x.count, x});
        picture->rows = MS_MAX(picture->rows, (uint32_t)next_x.count + 1);
        ms_vec_push(&next_x, x);
    }
    ms_vec_free(&next_x);
}

static void write_change(const struct picture *picture, const struct ms_call *call)
{
    const struct ms_report *report = picture->report;
    struct ms_change change =
        ms_change_of(report->profile, report->baseline, call->base.total, call->weights.total);
    struct ms_change whole =
        ms_change_of(report->profile, report->baseline, report->baseline->tallies.weight,
                     report->profile->tallies.weight);
    double size = fabs(change.after - change.before) / MS_MAX(whole.before, whole.after);
    ms_autofree char *text = ms_change_text(report->baseline, change);
    fprintf(picture->out,
            "\n%s%s</title>"
            "<rect class=\"%s\" fill-opacity=\"%.2f\"",
            text, change.is_noise ? " (within the noise)" : "",
            change.is_noise                ? "none"
            : change.after > change.before ? "slower"
                                           : "faster",
            change.is_noise ? 1 : 0.3 + 0.7 * MS_MIN(size / LARGE_CHANGE, 1));
}

static void write_amount(FILE *out, const struct ms_report *report, uint64_t weight)
{
    uint64_t samples = ms_sample_count(&report->profile->recording, weight);
    if (report->view == MS_VIEW_TIME)
        fprintf(out, "\n%ju sample%s, %s", (uintmax_t)samples, ms_plural(samples),
                ms_duration_text(weight).text);
    else
        fprintf(out, "\n%s %s", ms_size_text(weight).text,
                report->view == MS_VIEW_PEAK ? "at the peak" : ms_view_name(report->view));
    fprintf(out, ", %.1f%%", ms_percent(weight, ms_report_tallies(report)->weight));
}

static void write_box(const struct picture *picture, struct box box, struct ms_flame_label label)
{
    FILE *out = picture->out;
    const struct ms_call *call = &picture->flame.tree.calls.items[box.call];
    double width = (double)call->weights.total * picture->scale;
    fprintf(out, "<svg x=\"%.3f\" y=\"%u\" width=\"%.3f\" height=\"%d\"%s><title>", box.x,
            TOP + box.depth * ROW_HEIGHT, width, ROW_HEIGHT - 1,
            width < NARROW ? " class=\"narrow\"" : "");
    ms_put_markup(out, label.text);
    write_amount(out, picture->report, call->weights.total);
    if (picture->report->baseline)
        write_change(picture, call);
    else
        fprintf(out, "</title><rect class=\"%s\"",
                ms_origin_name(label.frame ? ms_frame_origin(label.frame) : MS_ORIGIN_NONE));
    fputs(" width=\"100%\" height=\"100%\"/><text x=\"4\" y=\"13\">", out);
    ms_put_markup(out, label.text);
    fputs("</text></svg>\n", out);
}

static void write_legend(FILE *out, bool compares)
{
    static const char *const origins[][2] = {{"user", "your code"},
                                             {"library", "libraries"},
                                             {"standard", "standard library"},
                                             {"native", "native"},
                                             {NULL}};
    static const char *const changes[][2] = {
        {"slower", "slower"}, {"faster", "faster"}, {"none", "within the noise"}, {NULL}};
    int x = MARGIN;
    for (const char *const(*key)[2] = compares ? changes : origins; (*key)[0];
         key++, x += LEGEND_STEP)
        fprintf(out,
                "<rect class=\"%s\" x=\"%d\" y=\"56\" width=\"12\" height=\"12\"/>"
                "<text class=\"note\" x=\"%d\" y=\"66\">%s</text>\n",
                (*key)[0], x, x + 17, (*key)[1]);
}

static void write_heading(const struct picture *picture)
{
    FILE *out = picture->out;
    const struct ms_report *report = picture->report;
    ms_autofree char *title = ms_profile_title(report->profile);
    ms_autofree char *quality = ms_report_quality_line(report);
    ms_autofree char *remark = report->baseline ? ms_baseline_line(report->baseline)

                               : report->view == MS_VIEW_PEAK ? ms_peak_text(report->estimate)
                               : report->view != MS_VIEW_TIME
                                   ? ms_view_caption(report->view, report->estimate)
                                   : NULL;
    unsigned height = TOP + picture->rows * ROW_HEIGHT + MARGIN;
    fprintf(out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
            "viewBox=\"0 0 %d %u\">\n<style>%s</style>\n"
            "<rect id=\"paper\" width=\"100%%\" height=\"100%%\"/>\n"
            "<text id=\"title\" x=\"%d\" y=\"24\">",
            WIDTH, height, WIDTH, height, ms_svg_style, MARGIN);
    ms_put_markup(out, title);
    fprintf(out, "</text>\n<text class=\"note\" x=\"%d\" y=\"44\">%s%s", MARGIN, quality,
            remark ? ". " : "");
    ms_put_markup(out, remark ?: "");
    fprintf(out, "</text>\n<text id=\"search\" class=\"note\" x=\"%d\" y=\"66\"/>\n",
            WIDTH - MARGIN);
    write_legend(out, report->baseline);
}

void ms_write_svg(FILE *out, const struct ms_report *report)
{
    uint64_t weight = ms_report_tallies(report)->weight;
    struct picture picture = {
        .out = out,
        .report = report,
        .flame = ms_flame_build(report, MS_BY_FUNCTION),
        .scale = weight ? (WIDTH - 2.0 * MARGIN) / (double)weight : 0,
        .rows = 1,
    };
    ms_call_tree_sort(&picture.flame.tree);
    lay_out(&picture);
    write_heading(&picture);
    fputs("<g id=\"frames\">\n", out);
    if (weight)
        write_box(&picture, (struct box){.x = MARGIN}, (struct ms_flame_label){.text = "all"});
    ms_vec_each(box, &picture.boxes)
        write_box(
            &picture, *box,
            picture.flame.labels.items[picture.flame.tree.stacks.nodes.items[box->call].frame]);
    fprintf(out, "</g>\n<script><![CDATA[\n%s]]></script>\n</svg>\n", ms_svg_script);
    ms_vec_free(&picture.boxes);
    ms_flame_free(&picture.flame);
}
