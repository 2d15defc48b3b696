/*
 * Rankings and headings as text, for reports and for top. The caller frees results that are not
 * const.
 */
#pragma once

#include "memspy/report/report.h"

/* "2998 samples over 30.00 s, mode cpu, 100 Hz, 0 dropped, target paused 0.41%" */
char *ms_quality_line(const struct ms_recording *recording, uint64_t weight);
/* "2871 allocations sampled over 10.00 s, target slowed by about 3.4%" */
char *ms_memory_quality_line(const struct ms_recording *recording);
/* ms_quality_line or ms_memory_quality_line, depending on the report's view. */
char *ms_report_quality_line(const struct ms_report *report);
/* "Compared with old.mspy: 2998 samples over 30.00 s" */
char *ms_baseline_line(const struct ms_baseline *baseline);

/* "CPU time" */
const char *ms_mode_time_name(enum ms_mode mode);
const char *ms_grouping_name(enum ms_grouping grouping);
char *ms_rank_label(const struct ms_profile *profile, enum ms_grouping grouping, uint32_t id);
/* The columns before the label. @whole is the weight that counts as 100%. */
#define MS_COLUMNS_HEADER "  OWN%  TOTAL%       OWN     TOTAL  "
char *ms_rank_columns(const struct ms_rank *rank, uint64_t whole, enum ms_view view);

/* Writes the text of a line, if it is known, under a label that starts at @column. */
void ms_write_source(FILE *out, int column, const struct ms_frame *frame);
/* Prints the header and up to @limit rows. */
void ms_table_print(FILE *out, struct ms_rank_query query, enum ms_view view, size_t limit);

double ms_percent(uint64_t part, uint64_t whole);
/* The percentage of a running thread's time lost to pauses and to --memory. */
double ms_slowdown_percent(const struct ms_stats *stats);
/* Ticks a second, over the time in which there was an interpreter to sample. */
double ms_rate_reached(const struct ms_stats *stats);
