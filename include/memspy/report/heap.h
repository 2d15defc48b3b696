/* The formats that a heap snapshot can be written in, for cli/heap.c. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "memspy/analysis/heap_findings.h"

struct ms_heap_report {
    const struct ms_findings *findings;
    const struct ms_type_total *explained; /* for --why, or NULL */
    ms_chain_list chains;                  /* the chains that lead to @explained */
    size_t rows;                           /* the most rows in each list, in text and graphs */
};

struct ms_heap_format {
    const char *name;
    const char *extensions[2];
    void (*write)(FILE *out, const struct ms_heap_report *report);
};

#define MS_HEAP_FORMAT_NAMES "snapshot, text, json, html or dot"

/* Returns NULL for an unknown format. */
const struct ms_heap_format *ms_heap_format_named(const char *name);
/*
 * Chooses a format by @path's extension. Returns NULL for a known kind of file that `memspy heap`
 * does not write, and the snapshot format for an unknown extension.
 */
const struct ms_heap_format *ms_heap_format_of_path(const char *path);

void ms_write_heap_text(FILE *out, const struct ms_heap_report *report);
void ms_write_heap_json(FILE *out, const struct ms_heap_report *report);
void ms_write_heap_html(FILE *out, const struct ms_heap_report *report);
void ms_write_heap_dot(FILE *out, const struct ms_heap_report *report);

/* Returns the document that --json prints. */
json_t *ms_heap_json(const struct ms_heap_report *report);

const char *ms_arena_name(enum ms_arena_kind kind);
/* Whether enough of a retained size rests on doubtful pointers for it to be called an estimate. */
bool ms_is_estimate(const struct ms_retainer *retainer);

#define MS_WHOLE_TREE_TEXT \
    "In the whole, a shared page counts once, but an object counts in each process that has it."

/* Sentences that several formats have. The caller frees them. */
char *ms_heap_cost_text(const struct ms_heap_snapshot *snapshot);
char *ms_heap_comparison_text(const struct ms_findings *findings);
/* Returns NULL unless the allocators hold much free space. */
char *ms_fragmentation_text(const struct ms_heap_snapshot *snapshot);
char *ms_suspect_text(const struct ms_suspect *suspect);
/* Returns the text of @chain, with a remark if it also stands for longer ones, or is a guess. */
char *ms_path_text(const struct ms_heap_snapshot *snapshot, uint32_t chain);
