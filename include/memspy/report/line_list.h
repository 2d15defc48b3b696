/* Writes lines of code with their bytes, their source and their callers, for the memory reports. */
#pragma once

#include "memspy/base/text.h"
#include "memspy/report/report.h"

/* Writes a row for each of the first @limit holders, with its range and its size of block. */
void ms_write_holders(FILE *out, const struct ms_leak_estimate *estimate, size_t limit);
/* Writes a row for each of the first @limit @lines, under a column of bytes called @heading. */
void ms_write_lines(FILE *out, const struct ms_profile *profile, const ms_lines *lines,
                    const char *heading, size_t limit);
/* Writes the source of @line, then the library and the C function under it, then its callers. */
void ms_write_line_path(FILE *out, int column, const struct ms_profile *profile,
                        struct ms_line_weight line);

/* "Python blocks of 64 bytes". The caller frees this text, and that of the next function. */
char *ms_bucket_text(unsigned bucket);
/* "18.1 MiB to 20.4 MiB" */
char *ms_holder_range_text(const struct ms_holder *holder);
/* Formats the size of an estimate, whatever its sign. */
struct ms_size_text ms_amount_text(double bytes);
