/* Writes the answer of `memspy leak`, for cli/leak.c. */
#pragma once

#include "memspy/analysis/leak_answer.h"
#include "memspy/report/json.h"

void ms_write_leak_text(FILE *out, const struct ms_leak_answer *answer);
void ms_write_leak_json(FILE *out, const struct ms_leak_answer *answer);
void ms_write_leak_html(FILE *out, const struct ms_leak_answer *answer);

/* The rest is shared by those three. The caller frees each text. */

json_t *ms_leak_json(const struct ms_leak_answer *answer);
char *ms_leak_headline(const struct ms_leak_answer *answer);
/* Returns the lines of text under the row of @cause, each indented by @column. */
char *ms_cause_text(const struct ms_cause *cause, int column);
/* Returns why a holder that grew is not called a leak. */
const char *ms_pattern_text(enum ms_growth_pattern pattern);
