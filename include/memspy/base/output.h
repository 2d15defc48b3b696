/* Where results go. A file is replaced only once its successor is whole. */
#pragma once

#include <stdbool.h>
#include <stdio.h>
#include <sys/types.h>

#include "memspy/base/error.h"

struct ms_output {
    FILE *stream;
    const char *name;
    char *final_path; /* NULL when writing in place, as to a pipe or a device */
    char *draft_path;
};

/* NULL and "-" are. */
bool ms_is_stdout(const char *path);
/* Fails if @path could not be written. Touches nothing. */
int ms_output_check(const char *path, struct ms_error *err);
/* The same, and fails if another memspy has reserved @path. From then on this one has. */
int ms_output_reserve(const char *path, struct ms_error *err);
/* Devices, pipes and /dev/stdout cannot be replaced, only written to. */
bool ms_output_is_in_place(const char *path);
int ms_output_open(struct ms_output *output, const char *path, struct ms_error *err);
/* For a draft that is worth finding if memspy dies. It has the name of ms_output_spare_path. */
int ms_output_open_in_view(struct ms_output *output, const char *path, struct ms_error *err);
int ms_output_close(struct ms_output *output, struct ms_error *err);
/* Closes it, if it is open, without replacing anything. */
void ms_output_abandon(struct ms_output *output, bool keeps_draft);
/* Fills @err from errno. Returns -1. */
int ms_output_fail(const struct ms_output *output, struct ms_error *err);
/* Fails if anything written to standard output was lost. */
int ms_output_flush_stdout(struct ms_error *err);

/* The caller frees these. @path, or if writing that would replace a file, "@path.part". */
char *ms_output_spare_path(const char *path);
/* Reserves "memspy-4242-20260301-030000", such that neither extension makes a name that is taken.
 */
char *ms_output_new_stem(pid_t pid, const char *extension, const char *other_extension);
