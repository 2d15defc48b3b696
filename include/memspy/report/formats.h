/* The table of formats that a profile can be written in, for the commands and the daemon. */
#pragma once

#include "memspy/report/report.h"

enum ms_format_trait {
    MS_FORMAT_NEEDS_TIMELINE = 1,
    MS_FORMAT_COMPARES = 2,
    MS_FORMAT_BINARY = 4,
    MS_FORMAT_PRINTED = 8,    /* goes to standard output unless told otherwise */
    MS_FORMAT_TIME_ONLY = 16, /* cannot show the bytes held or allocated */
};

struct ms_format {
    const char *name;
    const char *extensions[2]; /* memspy uses the first in the names that it chooses */
    unsigned traits;
    void (*write)(FILE *out, const struct ms_report *report);
};

#define MS_FORMAT_NAMES "capture, html, svg, collapsed, speedscope, pprof, chrome, text or json"

/* These return NULL for an unknown format. */
const struct ms_format *ms_format_named(const char *name);
const struct ms_format *ms_format_of_path(const char *path);

void ms_write_capture(FILE *out, const struct ms_report *report);
void ms_write_chrome(FILE *out, const struct ms_report *report);
void ms_write_collapsed(FILE *out, const struct ms_report *report);
void ms_write_html(FILE *out, const struct ms_report *report);
void ms_write_json(FILE *out, const struct ms_report *report);
void ms_write_pprof(FILE *out, const struct ms_report *report);
void ms_write_speedscope(FILE *out, const struct ms_report *report);
void ms_write_svg(FILE *out, const struct ms_report *report);
void ms_write_text(FILE *out, const struct ms_report *report);
/* The part of ms_write_text for a memory view: the tables and the verdict. */
void ms_write_memory_text(FILE *out, const struct ms_report *report);
