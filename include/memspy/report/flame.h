/* Builds a report's tree of labelled calls, for collapsed.c and svg.c. */
#pragma once

#include "memspy/report/label.h"
#include "memspy/report/report.h"

struct ms_flame_label {
    const char *text;
    const struct ms_frame *frame; /* NULL for a thread or a process */
};

struct ms_flame {
    struct ms_call_tree tree; /* each node's frame is an index into @labels */
    MS_VEC(struct ms_flame_label) labels;
    struct ms_strings strings;
    struct ms_map by_text;
};

/* MS_BY_LINE merges frames with the same full label. MS_BY_FUNCTION uses short labels. */
struct ms_flame ms_flame_build(const struct ms_report *report, enum ms_grouping grouping);
void ms_flame_free(struct ms_flame *flame);
