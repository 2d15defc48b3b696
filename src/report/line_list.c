#include "memspy/report/line_list.h"

#include <inttypes.h>
#include <math.h>

#include "memspy/base/alloc.h"
#include "memspy/report/label.h"

/* A line with less than this share of the bytes is not listed. */
#define SHARE_MIN 0.005
#define CALLERS_SHOWN 2
/* Where the labels start: in the table of holders, and in that of other lines. */
#define HOLDER_COLUMN 35
#define LINE_COLUMN 12

struct ms_size_text ms_amount_text(double bytes)
{
    return ms_size_text((uint64_t)MS_MIN(fabs(bytes), 0x1p62));
}

char *ms_bucket_text(unsigned bucket)
{
    if (bucket == MS_BUCKET_MAPPED)
        return ms_strdup("mappings, and blocks that malloc maps");
    if (bucket == MS_BUCKET_LARGE)
        return ms_format("malloc blocks over %s", ms_size_text(ms_bucket_limit(bucket - 1)).text);
    if (bucket < MS_BUCKET_FIRST_BIN)
        return ms_format("Python blocks of %" PRIu64 " bytes", ms_bucket_limit(bucket));
    return ms_format("malloc blocks of up to %s", ms_size_text(ms_bucket_limit(bucket)).text);
}

char *ms_holder_range_text(const struct ms_holder *holder)
{
    return ms_format("%s to %s", ms_amount_text(holder->low).text,
                     ms_amount_text(holder->high).text);
}

/* Writes an indented line under a row. Frees @text, which must be escaped already. */
static void write_detail(FILE *out, int column, const char *prefix, char *text)
{
    fprintf(out, "%*s  %s%s\n", column, "", prefix, text);
    free(text);
}

void ms_write_line_path(FILE *out, int column, const struct ms_profile *profile,
                        struct ms_line_weight line)
{
    const struct ms_stack_node *nodes = profile->stacks.nodes.items;
    const struct ms_frame *frames = profile->frames.items;
    const struct ms_frame *frame = &frames[line.frame];
    const struct ms_frame *top = &frames[nodes[line.stack].frame];
    const struct ms_frame *library = NULL;
    uint32_t at = line.stack;
    for (; at != MS_EMPTY_STACK && nodes[at].frame != line.frame; at = nodes[at].caller) {
        const struct ms_frame *callee = &frames[nodes[at].frame];
        if (callee->kind == MS_FRAME_PYTHON &&
            (!library || ms_frame_origin(callee) == MS_ORIGIN_LIBRARY) &&
            (!library || ms_frame_origin(library) != MS_ORIGIN_LIBRARY))
            library = callee;
    }
    if (frame->source)
        write_detail(out, column, frame->source_changed ? "(changed) " : "",
                     ms_escape(frame->source, ""));
    if (library)
        write_detail(out, column, "in ", ms_short_label(library, true));
    if (top != frame && top->kind == MS_FRAME_NATIVE)
        write_detail(out, column, "in ", ms_short_label(top, true));
    for (size_t shown = 0; at != MS_EMPTY_STACK && shown < CALLERS_SHOWN;) {
        at = nodes[at].caller;
        const struct ms_frame *caller = at == MS_EMPTY_STACK ? NULL : &frames[nodes[at].frame];
        if (caller && caller->kind == frame->kind) {
            write_detail(out, column, "from ", ms_short_label(caller, true));
            shown++;
        }
    }
}

static void write_rest(FILE *out, int column, size_t count)
{
    if (count)
        fprintf(out, "%*s... and %zu more\n", column, "", count);
}

void ms_write_holders(FILE *out, const struct ms_leak_estimate *estimate, size_t limit)
{
    const struct ms_profile *profile = estimate->profile;
    size_t shown = 0;
    fprintf(out, "%10s  %-21s  LINE\n", "HELD", "LIKELY RANGE");
    ms_vec_each(holder, &estimate->holders) {
        if (shown == limit || holder->bytes < SHARE_MIN * (double)estimate->held_by_holders)
            break;
        ms_autofree char *range = ms_holder_range_text(holder);
        ms_autofree char *label = ms_short_label(&profile->frames.items[holder->frame], true);
        ms_autofree char *blocks = ms_bucket_text(holder->bucket);
        fprintf(out, "%10s  %-21s  %s\n", ms_amount_text(holder->bytes).text, range, label);
        ms_write_line_path(out, HOLDER_COLUMN, profile,
                           (struct ms_line_weight){.frame = holder->frame, .stack = holder->stack});
        write_detail(out, HOLDER_COLUMN, "",
                     ms_format("%.0f sample%s; most bytes are in %s", holder->samples,
                               ms_plural((uint64_t)holder->samples), blocks));
        shown++;
    }
    write_rest(out, HOLDER_COLUMN, estimate->holders.count - shown);
}

void ms_write_lines(FILE *out, const struct ms_profile *profile, const ms_lines *lines,
                    const char *heading, size_t limit)
{
    size_t shown = 0;
    fprintf(out, "%10s  LINE\n", heading);
    ms_vec_each(line, lines) {
        if (shown == limit || (double)line->weight < 4 * SHARE_MIN * (double)lines->items[0].weight)
            break;
        ms_autofree char *label = ms_short_label(&profile->frames.items[line->frame], true);
        fprintf(out, "%10s  %s\n", ms_size_text(line->weight).text, label);
        ms_write_line_path(out, LINE_COLUMN, profile, *line);
        shown++;
    }
    write_rest(out, LINE_COLUMN, lines->count - shown);
}
