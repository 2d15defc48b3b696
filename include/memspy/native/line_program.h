/*
 * Runs DWARF line programs, versions 2 to 5, for dwarf.c. libdw stores and sorts every row of a
 * unit before it answers, and a link-time-optimised Python is one unit with a million rows. This
 * keeps only checkpoints, from which it runs a short part of the program again.
 */
#pragma once

#include <stdbool.h>

#include "memspy/base/buffer.h"

struct ms_line_sections {
    struct ms_bytes line;
    struct ms_bytes line_str;
    struct ms_bytes str;
};

struct ms_line_program;

/* NULL if the header at @offset is damaged. The sections must outlive the result. */
struct ms_line_program *ms_line_program_open(const struct ms_line_sections *sections,
                                             uint64_t offset);
void ms_line_program_close(struct ms_line_program *program);

bool ms_line_program_find(struct ms_line_program *program, uint64_t address, uint64_t *file,
                          uint64_t *line);
/* The path of file number @file, perhaps relative to where it was compiled, or NULL. Free it. */
char *ms_line_program_file(const struct ms_line_program *program, uint64_t file);
