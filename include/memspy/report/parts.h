/* Puts the parts of the growth into words, for verdict.c. */
#pragma once

#include "memspy/report/report.h"

/*
 * Writes a paragraph for each part, largest first, with its usual cure and a table of up to @limit
 * lines. With a @limit of 0 it leaves out the holders too.
 */
void ms_write_parts(FILE *out, const struct ms_leak_estimate *estimate, size_t limit);
/* Writes a row for each of up to @limit processes, if there are several. */
void ms_write_processes(FILE *out, const struct ms_leak_estimate *estimate, size_t limit);
/* Lists the processes that have sizes, with those that grew most first. */
void ms_list_processes_by_growth(const struct ms_leak_estimate *estimate, ms_ids *ret);
