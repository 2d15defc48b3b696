/* Puts a comparison into words, for text.c, the page, the SVG and cli/report.c. */
#pragma once

#include "memspy/analysis/comparison.h"
#include "memspy/report/report.h"

/* "parse (app.py) got slower: 0.31 s before, 1.24 s after." The caller frees these three. */
char *ms_diff_headline(const struct ms_report *report, const struct ms_comparison *comparison);
/* Gives the whole time before and after, and says in what way the two are compared. */
char *ms_diff_totals(const struct ms_report *report, const struct ms_comparison *comparison);
/* "0.31 s before, 1.24 s after", or "10.0% of the time before, 50.0% after". */
char *ms_change_text(const struct ms_baseline *baseline, struct ms_change change);

void ms_write_diff_text(FILE *out, const struct ms_report *report);
