/* The formats that a heap's census can be written in. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "memspy/analysis/heap_findings.h"

struct ms_heap_report {
    const struct ms_findings *findings;
    const struct ms_type_total *explained; /* for --why, or NULL */
    ms_chain_list chains;                  /* that lead to it */
    size_t rows;                           /* of each list, in text and graphs */
};

struct ms_heap_format {
    const char *name;
    const char *extensions[2];
    void (*write)(FILE *out, const struct ms_heap_report *report);
};

#define MS_HEAP_FORMAT_NAMES "snapshot, text, json, html or dot"

/* NULL if there is none. */
const struct ms_heap_format *ms_heap_format_named(const char *name);
/* By the extension: NULL for a format that heap does not write, and a snapshot for an unknown one.
 */
const struct ms_heap_format *ms_heap_format_of_path(const char *path);

void ms_write_heap_text(FILE *out, const struct ms_heap_report *report);
void ms_write_heap_json(FILE *out, const struct ms_heap_report *report);
void ms_write_heap_html(FILE *out, const struct ms_heap_report *report);
void ms_write_heap_dot(FILE *out, const struct ms_heap_report *report);

/* What --json prints. */
json_t *ms_heap_json(const struct ms_heap_report *report);

/* Sentences that several formats have. The caller frees them. */
char *ms_heap_cost_text(const struct ms_heap_snapshot *snapshot);
char *ms_heap_comparison_text(const struct ms_findings *findings);
/* NULL unless there is much free space. */
char *ms_fragmentation_text(const struct ms_resident *resident);
char *ms_suspect_text(const struct ms_suspect *suspect);
/* With a mark if it also stands for longer chains. */
char *ms_path_text(const struct ms_heap_snapshot *snapshot, uint32_t chain);
