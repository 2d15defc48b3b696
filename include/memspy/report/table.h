/* The rows of a ranking as text, for reports and for top. */
#pragma once

#include "memspy/report/report.h"

/* The caller frees these. */
char *ms_table_title(const struct ms_report *report);
char *ms_table_header(enum ms_grouping grouping);
char *ms_table_row(const struct ms_profile *profile, enum ms_grouping grouping,
                   const struct ms_rank *rank);

/* Prints the header and up to @limit rows, or all of them for 0. */
void ms_table_print(FILE *out, const struct ms_profile *profile, enum ms_grouping grouping,
                    size_t limit);

double ms_percent(uint64_t part, uint64_t whole);
/* Ticks a second, over the time in which there was an interpreter to sample. */
double ms_rate_reached(const struct ms_figures *figures);
uint64_t ms_dropped_samples(const struct ms_figures *figures);
