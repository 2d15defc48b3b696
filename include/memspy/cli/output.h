/* Where results go. A file is replaced only once its successor is whole. */
#pragma once

#include <stdio.h>

#include "memspy/base/error.h"

struct ms_output {
    FILE *stream;
    const char *name;
    char *final_path; /* NULL when writing in place, as to a pipe or a device */
    char *draft_path;
};

/* Fails if @path could not be written. Touches nothing. NULL and "-" are standard output. */
int ms_output_check(const char *path, struct ms_error *err);
int ms_output_open(struct ms_output *output, const char *path, struct ms_error *err);
int ms_output_close(struct ms_output *output, struct ms_error *err);
/* Fails if anything written to standard output was lost. */
int ms_output_flush_stdout(struct ms_error *err);
