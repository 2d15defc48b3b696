/* The formats that a profile can be written in. */
#pragma once

#include <stdio.h>

#include "memspy/analysis/baseline.h"
#include "memspy/analysis/holdings.h"
#include "memspy/analysis/ranking.h"

/* What a stack's weight is. */
enum ms_view {
    MS_VIEW_TIME,
    MS_VIEW_HELD,
    MS_VIEW_ALLOCATED,
    MS_VIEW_COUNT,
};

const char *ms_view_name(enum ms_view view);

struct ms_report {
    const struct ms_profile *profile;
    const struct ms_baseline *baseline; /* or NULL */
    const struct ms_holdings *holdings; /* NULL if memory was not recorded */
    enum ms_view view;
    bool by_thread;
    bool by_process;
    bool is_for_fleet; /* for pprof: no ids and no command line, which differ between machines */
    size_t row_limit;  /* for text; 0 for none */
};

/* Those of its view. */
const struct ms_tallies *ms_report_tallies(const struct ms_report *report);

enum ms_format_trait {
    MS_FORMAT_TIMED = 1, /* needs the profile's timeline */
    MS_FORMAT_COMPARES = 2,
    MS_FORMAT_BINARY = 4,
    MS_FORMAT_PRINTED = 8, /* goes to standard output unless told otherwise */
    MS_FORMAT_TIME_ONLY = 16,
};

struct ms_format {
    const char *name;
    const char *extensions[2]; /* the first is the one that memspy gives */
    unsigned traits;
    void (*write)(FILE *out, const struct ms_report *report);
};

#define MS_FORMAT_NAMES "capture, html, svg, collapsed, speedscope, pprof, chrome or text"

/* These return NULL for an unknown format. */
const struct ms_format *ms_format_named(const char *name);
const struct ms_format *ms_format_of_path(const char *path);

void ms_write_capture(FILE *out, const struct ms_report *report);
void ms_write_chrome(FILE *out, const struct ms_report *report);
void ms_write_collapsed(FILE *out, const struct ms_report *report);
void ms_write_html(FILE *out, const struct ms_report *report);
void ms_write_pprof(FILE *out, const struct ms_report *report);
void ms_write_speedscope(FILE *out, const struct ms_report *report);
void ms_write_svg(FILE *out, const struct ms_report *report);
void ms_write_text(FILE *out, const struct ms_report *report);
/* Its part for a view of memory: the tables and the verdict. */
void ms_write_memory_text(FILE *out, const struct ms_report *report);
