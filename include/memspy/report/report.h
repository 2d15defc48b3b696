/* The formats that a profile can be written in. */
#pragma once

#include <stdio.h>

#include "memspy/profile/ranking.h"

struct ms_report {
    const struct ms_profile *profile;
    pid_t pid;
    pid_t inner_pid;
    const char *command;
    const struct ms_figures *figures;
    size_t row_limit; /* for text; 0 for none */
};

struct ms_format {
    const char *name;
    const char *extensions[2];
    void (*write)(FILE *out, const struct ms_report *report); /* NULL if not built yet */
};

/* These return NULL for an unknown format. */
const struct ms_format *ms_format_named(const char *name);
const struct ms_format *ms_format_of_path(const char *path);

void ms_write_collapsed(FILE *out, const struct ms_report *report);
void ms_write_text(FILE *out, const struct ms_report *report);
