/*
 * Opens the files that commands write their results to, for cli/ and record/. Output goes to a
 * temporary file, the draft, which replaces the destination only once it is complete.
 */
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

/* Whether @path means standard output, as NULL and "-" do. */
bool ms_is_stdout(const char *path);
/* Fails if @path could not be written. Leaves any file at @path unchanged. */
int ms_output_check(const char *path, struct ms_error *err);
/* Like ms_output_check, but also locks @path, and fails if another memspy has locked it. */
int ms_output_reserve(const char *path, struct ms_error *err);
/* Whether @path is a device, a pipe or /dev/stdout, which can be written to but not replaced. */
bool ms_output_is_in_place(const char *path);
int ms_output_open(struct ms_output *output, const char *path, struct ms_error *err);
/*
 * Like ms_output_open, but the draft gets a visible name, from ms_output_spare_path, so that the
 * user can find it if memspy dies.
 */
int ms_output_open_visible(struct ms_output *output, const char *path, struct ms_error *err);
/* Closes @output and renames its draft to the destination. If only that fails, the draft stays. */
int ms_output_close(struct ms_output *output, struct ms_error *err);
/* Closes @output, if it is open, without replacing the destination. */
void ms_output_abandon(struct ms_output *output, bool keeps_draft);
/* Fills @err from errno. Returns -1. */
int ms_output_fail(const struct ms_output *output, struct ms_error *err);
/* Fails if anything written to standard output was lost. */
int ms_output_flush_stdout(struct ms_error *err);

/*
 * Returns @path or, if writing that would replace a file, the first free name of "@path.part",
 * "@path.part2" and so on. The caller frees it.
 */
char *ms_output_spare_path(const char *path);
/*
 * Locks and returns a stem such as "memspy-4242-20260301-030000", for which no file exists with
 * either extension. The caller frees it.
 */
char *ms_output_new_stem(pid_t pid, const char *extension, const char *other_extension);
